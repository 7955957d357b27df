import pytest

from synth import InputError, check


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("pig_pen", ["video.flow=dense"], "video.flow has no effect on video in a pen"),
        ("pig_pen", ["video.route=lane", "animals.count=5"], "animals.count has no effect on video"),
        (
            "cattle_pasture",
            ["video.fps=10", "animals.postures=lying", "behaviours={lie: lying}"],
            "walking, which has no class",
        ),
        ("landes_passage", ["video=null"], "set video.clip_frames to 1"),
        ("landes_passage", ["video.fps=0"], "video.fps"),
        ("landes_passage", ["video.flow=packed"], "dense"),
    ],
)
def test_invalid_video_recipe_is_rejected(recipe, settings, message):
    with pytest.raises(InputError, match=message):
        check(recipe, settings)


def test_species_without_gait_is_rejected(tmp_path):
    species = tmp_path / "statue.yaml"
    species.write_text("extends: broiler\nname: statue\ngait: null\n")
    with pytest.raises(InputError, match="statue has no `gait`"):
        check("broiler_house", [f"animals.species={species}", "video.fps=10"])


def test_overriding_a_video_setting_keeps_the_targets_of_a_video_recipe():
    assert not check("cattle_chute", ["video.clip_frames=600"]).switched_off


def test_gait_with_removed_posture_is_rejected_only_for_video(tmp_path):
    species = tmp_path / "calm_goose.yaml"
    species.write_text("extends: landes_goose\nname: calm_goose\npostures: {wing_spreading: null}\n")
    settings = [f"animals.species={species}", "animals.postures=alert", "coverage=[]"]
    check("landes_dense", settings)
    with pytest.raises(InputError, match="gait names wing_spreading, which is not a posture"):
        check("landes_dense", [*settings, "video.fps=10"])


def test_video_disables_coverage_targets_for_still_images():
    checked = check("saanen_barn", ["video.fps=10"])
    assert [target.name for target in checked.recipe.coverage] == ["lamplight"]
    assert any("it is for stills" in message for message in checked.switched_off)
