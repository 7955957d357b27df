import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from synth import check, render, verify
from synth.bodies.bank import Bank
from synth.bodies.species import load_species
from synth.datasets.folder import open_dataset
from synth.datasets.masks import decode_mask
from synth.datasets.pictures import read_picture
from synth.errors import InputError
from synth.pipeline.job import create_job

SPECIES_TEMPLATE = """\
label: pony
model:
  file: {file}
  bones: {{neck: "rig:Neck", nose: Nose}}
build: {{}}
keypoints:
  muzzle: {{bone: nose}}
postures:
  standing: {{variants: 3}}
  grazing: {{action: Graze}}
  looking_left: {{variants: 3, moves: {{look: {{neck.yaw: 90}}}}}}
"""


@pytest.fixture(scope="module")
def pony_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pony_directory")
    subprocess.run([sys.executable, Path(__file__).with_name("build_pony.py"), directory], check=True)
    (directory / "script ran").unlink(missing_ok=True)
    return directory


@pytest.fixture
def write_species_file(pony_directory, tmp_path):
    def write_file(text=SPECIES_TEMPLATE, file="pony.glb"):
        (tmp_path / "pony.yaml").write_text(text.format(file=pony_directory / file))
        return tmp_path / "pony.yaml"

    return write_file


def sample_nearest_colour(body, point):
    """Return the texture's RGB value on the triangle whose centroid is nearest to `point`."""
    mesh = body.mesh
    nearest = np.linalg.norm(mesh.vertices[mesh.triangles].mean(1) - point, axis=1).argmin()
    column, row = (mesh.uvs[nearest].mean(0) * len(mesh.material.texture)).astype(int)
    return mesh.material.texture[row, column].astype(int)


@pytest.mark.parametrize("file", ["pony.glb", "pony.blend"])
def test_import_preserves_size_colours_bones_and_actions(write_species_file, pony_directory, file):
    bank = Bank(load_species(write_species_file(file=file)))
    standing, grazing, looking = (bank.body(name, 0) for name in ("standing", "grazing", "looking_left"))

    assert np.ptp(standing.mesh.bounding_box_corners, axis=0) == pytest.approx((1.6, 0.4, 1.4), abs=0.001)
    assert standing.keypoints[0, :3] == pytest.approx((0.8, 0, 0.9), abs=0.001)  # it faces +x
    assert sample_nearest_colour(standing, (-0.2, 0.2, 0.8)) == pytest.approx((204, 26, 26), abs=3)
    assert sample_nearest_colour(standing, (0.8, 0, 0.9)) == pytest.approx((39, 39, 231), abs=3)
    assert looking.keypoints[0, :3] == pytest.approx((0.4, 0.4, 0.9), abs=0.001)
    assert grazing.keypoints[0, 2] == pytest.approx(0.9 - 0.4 * np.sin(1.2), abs=0.01)
    assert np.linalg.norm(grazing.mesh.vertices - grazing.keypoints[0, :3], axis=1).min() < 0.15
    assert not (pony_directory / "script ran").exists()


def test_labels_of_imported_model_match_the_rendered_image(write_species_file, tmp_path):
    (tmp_path / "field.yaml").write_text(
        '{length_m: 40, width_m: 40, ground: bare, materials: {bare: {colour: "#505050"}}}'
    )
    (tmp_path / "recipe.yaml").write_text(
        "place: field.yaml\n"
        f"animals: {{species: {write_species_file().name}, count: 1, postures: standing, scale: 1}}\n"
        "image: {width: 160, height: 160}\nlight: {intensity: 1, kelvin: 6500}\nframes: 3\n"
        "camera: {animal_span: 0.6, mount.tilt_deg: 10, pitch: 0, focal_mm: 80,\n"
        "  jpeg_quality: 100, blur_px: 0}"
    )
    result = render(tmp_path / "recipe.yaml", tmp_path / "out", workers=1)

    assert not result.failures and verify(result.folder).ok
    for image in open_dataset(result.folder).images:
        (pony,), rgb = image.annotations, read_picture(image.path).astype(int)
        assert (pony.category, pony.visibility) == ("pony", 1)
        corners = np.array(pony.cuboid)
        assert np.linalg.norm(corners[[4, 2, 1]] - corners[0], axis=1) == pytest.approx(
            (1.6, 0.4, 1.4), abs=0.01
        )
        mask = decode_mask(pony.segmentation).astype(np.uint8)
        coloured = np.ptp(rgb, axis=-1) > 90
        assert coloured.sum() > 0.4 * pony.area
        assert not (coloured & (cv2.dilate(mask, np.ones((3, 3))) == 0)).any()
        # The transparent half of the mane extends to 1.4 m, and is excluded from the mask.
        assert pony.bbox[1] > pony.cuboid_bbox[1] + 0.1 * pony.bbox[3]


def test_model_without_species_file_uses_its_actions_as_postures(pony_directory):
    species = check(
        "landes_dense", {"animals.species": pony_directory / "pony.glb", "animals.postures": None}
    ).species
    assert (species.label, list(species.postures), species.length_m) == (
        "pony",
        ["graze"],
        pytest.approx(1.6),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"rig:Neck"', "rig:Nek", r"pony.yaml:4: model.bones.neck: pony.glb has no bone rig:Nek. .*rig:Neck"),
        ("action: Graze", "action: Grase", r"pony.yaml:10: .* no action Grase. .*Graze"),
        ("neck.yaw", "tail.yaw", r"pony.yaml:11: .*tail, which is not a bone"),
        ("  bones:", "  scale: 100\n  bones:", r"pony.yaml:4: pony.glb measures 160 x 40 x 140 m.*units"),
        ("label: pony", "length_m: 0.16", r"measures 1.6 x .* set model.scale: 0.1\."),
        ("label: pony", "coats: {{}}", r"pony.yaml:1: coats cannot be combined with model"),
        ("{file}", "nowhere.glb", r"pony.yaml:3: model.file names .*nowhere.glb, which cannot be read"),
    ],
)
def test_model_species_error_reports_file_and_line(write_species_file, old, new, message):
    with pytest.raises(InputError, match=message):
        load_species(write_species_file(SPECIES_TEMPLATE.replace(old, new)))


def test_gltf_fingerprint_ignores_location_and_missing_texture_is_reported(pony_directory, tmp_path):
    copied_directory = shutil.copytree(pony_directory / "loose", tmp_path / "loose")

    def get_fingerprint(directory):
        settings = {"animals.species": directory / "pony.gltf", "animals.postures": None}
        return create_job(check("landes_dense", settings)).fingerprint_parts

    assert get_fingerprint(copied_directory) == get_fingerprint(pony_directory / "loose")
    (copied_directory / "hide.png").unlink()
    with pytest.raises(InputError, match=r"pony.gltf: needs the texture .*hide.png, which is missing"):
        get_fingerprint(copied_directory)


def test_invalid_model_file_is_rejected(tmp_path):
    (tmp_path / "cow.glb").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"cow.glb: cannot be opened .* Export it again"):
        load_species(tmp_path / "cow.glb")
