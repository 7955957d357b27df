import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.usefixtures("reuse_workers")

RECIPE = "extends: landes_dense\nimage: {width: 160, height: 128}\ncoverage: []\nanimals: {count: 6}\n"


@pytest.fixture
def recipe_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "farm.yaml").write_text(RECIPE)
    return tmp_path / "farm.yaml"


def test_sweep_shows_same_frames_in_each_column_beside_a_real_frame(synth, recipe_path):
    Image.new("RGB", (800, 640), "white").save("real.png")
    sweep = ["--sweep", "camera.exposure_ev=-0.5,[0.5, 0.6]", "--frames", 2, "--show", "none", "--json"]
    output = json.loads(synth("preview", recipe_path, *sweep, "--real", "real.png", "--workers", 1).out)
    sheet = np.asarray(Image.open(output["path"]).convert("L"), float)
    left, right = sheet[6:342, 6:426], sheet[6:342, 432:852]
    assert (output["frames"], sheet.shape[1]) == (4, 1284)
    assert (sheet[6:342, 858:1278] == 255).all()
    assert right.mean() > left.mean() + 10
    assert np.corrcoef(left.ravel(), right.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        (("--sweep", "camera.pitch"), "write KEY=A,B,C"),
        (("--sweep", "camera.pitch=0,400"), "--sweep camera.pitch=0,400: camera.pitch"),
        (("--show", "beaks"), "beaks is not a layer"),
        (("--frames", 500), "1 to 120 images"),
        (("--real", "."), "overlaps the input"),
        (("--out", "sheet.jpg"), "must end in .png"),
    ],
)
def test_invalid_option_exits_2_and_writes_nothing(synth, recipe_path, option, expected_message):
    result = synth("preview", recipe_path, *option)
    assert (result.status, list(recipe_path.parent.iterdir())) == (2, [recipe_path])
    assert expected_message in result.err


def test_preview_does_not_overwrite_other_image(synth, recipe_path):
    Image.new("RGB", (8, 8)).save("photo.png")
    result = synth("preview", recipe_path, "--out", "photo.png")
    assert (result.status, Image.open("photo.png").size) == (2, (8, 8))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_watch_recovers_from_invalid_recipe(recipe_path, start_command, wait_until):
    sheet = recipe_path.parent / "previews" / "farm.png"
    species_mix = "animals.species={landes_goose: 1, white_duck: 0}"
    process, _ = start_command(
        ["preview", recipe_path, "--watch", "--frames", 1, "--set", species_mix], sheet.exists
    )
    initial_content = sheet.read_bytes()
    assert "Save the recipe" in process.stderr.readline()
    recipe_path.write_text(RECIPE.replace("count", "cuont"))
    assert "farm.yaml:4: animals.cuont" in process.stderr.readline()
    recipe_path.write_text(RECIPE.replace("count: 6", "count: 2"))
    assert "Rendered" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert sheet.read_bytes() != initial_content


def test_inspect_saves_animals_and_packed_textures_and_does_not_overwrite(synth, recipe_path):
    path = recipe_path.parent / json.loads(synth("inspect", recipe_path, "--frame", 3, "--json").out)["path"]
    script = (
        "import bpy, sys; bpy.ops.wm.open_mainfile(filepath=sys.argv[1]);"
        "geese = [o for o in bpy.context.scene.objects if o.pass_index and o.visible_get()];"
        "print('RESULT', len(geese), all(i.packed_file for i in bpy.data.images if i.users and i.size[0]))"
    )
    assert "RESULT 6 True" in subprocess.check_output([sys.executable, "-c", script, path], text=True)
    result = synth("inspect", recipe_path, "--frame", 3)
    assert result.status == 2
    assert "already exists" in result.err
