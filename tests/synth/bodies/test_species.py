import pytest

from synth.bodies.species import load_species
from synth.errors import InputError


def test_geese_share_one_category_with_flip_indices_and_skeleton():
    category = load_species("landes_goose").category
    assert load_species("wild_goose").category == category
    assert category.name == "goose"
    names = category.keypoints
    flipped = {name: names[flip_index] for name, flip_index in zip(names, category.flip_idx, strict=True)}
    assert (flipped["bill"], flipped["foot_left"], flipped["wingtip_right"]) == (
        "bill",
        "foot_right",
        "wingtip_left",
    )
    assert (names.index("bill"), names.index("head")) in category.skeleton


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bones: {tail: {parent: trnk}}", "bones.tail.parent names trnk, .* Did you mean trunk?"),
        ("bones: {tail: {parent: tail}}", "not a bone listed above"),
        ("bones: {tail: {parent: null}}", "needs a parent"),
        ("flesh: {rump: {bone: tial}}", "Did you mean tail?"),
        ("parts: {bill: {bones: [beak]}}", "beak, which is not a bone"),
        ("parts: {bill: {tube: {radii_m: [0.01]}}}", "6 points but 1 radii"),
        ("parts: {bill: {tube: null}}", "exactly one of"),
        ("parts: {tail: {feathers: {count: 100000}}}", "48"),
        ("keypoints: {bill: {joins: haed}}", "Did you mean head?"),
        ("build: {a: {trunk.widht: 1}}", "Did you mean width?"),
        ("build: {a: {horn*.width: 1}}", "not a bone"),
        ("build: {a: {trunk.width: [0, 1]}}", "a scale factor, which must lie between"),
        ("postures: {alert: {hide: [opn_wing]}}", "Did you mean open_wing?"),
        ("postures: {alert: {hide: ['*']}}", "hides all the flesh"),
        ("postures: {alert: {variants: 2}}", "greater than or equal to 3"),
        ("postures: {foraging: {reach: {keypoint: beak}}}", "not a keypoint"),
        ("coats: {grey: {markings: [barrng]}}", "Did you mean barring?"),
        ("coats: {grey: {colours: {body: brown}}}", "must be a colour"),
        ("coats: {grey: {down_m: {bill: 0.01}}}", "bill, which is not a part made of flesh"),
        ("markings.dirt: [{colour: drit}]", "Did you mean dirt?"),
        ("name: White Goose", "must be a name like white_goose2"),
        ("cell_m: 0.001", "Raise it"),
        ("cell_m: 1", "Lower it"),
        ("coat_px: 100000", "2048"),
    ],
)
def test_validation_error_reports_file_and_line(load_species_text, line, message):
    with pytest.raises(InputError, match=rf"custom\.yaml:2: .*{message}"):
        load_species_text(f"extends: landes_goose\n{line}\n")


def test_posture_without_coat_is_rejected(load_species_text):
    with pytest.raises(InputError, match=r"postures\.lying has no usable coat"):
        load_species_text(
            "extends: landes_goose\ncoats: {grey: {never: lying}, pale: null, pied: {share: 0}}"
        )
