import datetime
import shutil

import pytest

from synth import nightly, render
from synth.datasets.manifest import read_manifest
from synth.pipeline import nightly as nightly_module

pytestmark = pytest.mark.usefixtures("reuse_workers")

SMALL_SETTINGS = ("image={width: 64, height: 48, quality: draft}", "labels.min_pixels=1", "checks=[]")


@pytest.fixture(scope="module")
def make_options(tiny):
    return lambda count: {
        "frames": 12,
        "workers": 1,
        "settings": [*tiny, *SMALL_SETTINGS, f"animals.count={count}"],
    }


@pytest.fixture(scope="module")
def three_runs(make_options, tmp_path_factory):
    """Three nightly runs with 1, 4 and 1 geese, so that the second one drifts."""
    directory = tmp_path_factory.mktemp("nights")
    animal_counts = {"2026-12-31": 1, "2027-01-01": 4, "2027-01-03": 1}
    return directory, [
        nightly("landes_dense", directory, date=date, **make_options(count))
        for date, count in animal_counts.items()
    ]


@pytest.fixture
def nightly_directory(three_runs, tmp_path):
    return shutil.copytree(three_runs[0], tmp_path / "nights")


def list_baselines(nightly_directory):
    return sorted(path.stem for path in (nightly_directory / "baselines").iterdir())


def test_first_run_is_seeded_by_date_and_has_no_baseline(three_runs):
    directory, (first, *_) = three_runs
    assert first.folder == directory / "2026-12-31"
    assert (first.frames, first.failures, first.against) == (12, (), None)
    assert read_manifest(first.folder).seed == 20261231


def test_drift_fails_run_and_next_run_uses_last_passing_baseline(three_runs):
    directory, (_, second, third) = three_runs
    assert "count" in second.drifted and "--accept-drift" in second.failures[-1]
    assert (second.folder / "drift.html").is_file()
    assert (third.against, third.drifted, third.failures) == ("2026-12-31", (), ())
    assert list_baselines(directory) == ["2026-12-31", "2027-01-03"]


def test_required_baseline_that_is_lost_fails_until_accepted(nightly_directory, make_options):
    shutil.rmtree(nightly_directory / "baselines")
    options = {"date": "2027-01-01", "require_baseline": True, **make_options(4)}
    (failure,) = nightly("landes_dense", nightly_directory, **options).failures
    assert "no earlier baseline" in failure and not (nightly_directory / "baselines").exists()
    for accept in (True, False):
        assert not nightly("landes_dense", nightly_directory, accept_drift=accept, **options).failures
    assert list_baselines(nightly_directory) == ["2027-01-01"]


def test_accepted_drift_stays_accepted_without_rendering_again(nightly_directory, make_options):
    mtimes = {path: path.stat().st_mtime_ns for path in nightly_directory.glob("2027-01-01/images/*/*")}
    for accept in (True, False):
        result = nightly(
            "landes_dense", nightly_directory, date="2027-01-01", accept_drift=accept, **make_options(4)
        )
        assert (result.failures, result.against) == ((), "2026-12-31") and result.drifted
        assert "2027-01-01" in list_baselines(nightly_directory)
    assert len(mtimes) == 12 and mtimes == {path: path.stat().st_mtime_ns for path in mtimes}


@pytest.mark.parametrize("unlisted_file", ["images/train/holiday.jpg", "labels/train/notes.txt"])
def test_quality_failure_removes_baseline_despite_accept_drift(
    nightly_directory, make_options, unlisted_file
):
    (nightly_directory / "2027-01-03" / unlisted_file).write_text("unrelated")
    result = nightly(
        "landes_dense", nightly_directory, date="2027-01-03", accept_drift=True, **make_options(1)
    )
    assert unlisted_file.rpartition("/")[2] in result.failures[0]
    assert list_baselines(nightly_directory) == ["2026-12-31"]


def test_default_date_is_today_in_utc(synth, nightly_directory, tmp_path, monkeypatch, make_options):
    class FrozenDatetime(datetime.datetime):
        @classmethod
        def now(cls, zone):
            return cls.fromisoformat("2027-01-02T23:30-05:00").astimezone(zone)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nightly_module.datetime, "datetime", FrozenDatetime)
    shutil.move(nightly_directory, "datasets/landes_dense")
    result = synth(
        "nightly",
        "landes_dense",
        "--frames=12",
        *(f"--set={setting}" for setting in make_options(1)["settings"]),
    )
    assert (
        result.out == "datasets/landes_dense/2027-01-03: 12 frames, passed.\nDrift from 2026-12-31: none.\n"
    )


def test_dataset_can_share_directory_with_nightly_runs(synth, nightly_directory, make_options):
    assert not render("landes_dense", nightly_directory, **make_options(1) | {"frames": 1}).failures
    result = synth("render", "landes_dense", "--out", nightly_directory)
    assert result.status == 2 and "delete" not in result.err  # that would delete the nightly runs


def test_unrelated_date_directory_is_not_a_nightly_run(synth, tmp_path):
    (tmp_path / "2027-01-04").mkdir()
    (tmp_path / "2027-01-04/photo.jpg").touch()
    assert "already contains" in synth("render", "landes_dense", "--frames", 1, "--out", tmp_path).err


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--date 2027-02-30", "is not a date"),
        ("--date 04/01/2027", "is not a date"),
        ("--date ../elsewhere", "is not a date"),
        ("--shard 1/2", "the same --date"),
        ("--merge", "the same --date"),
        ("--date 2027-01-04 --shard 3/2", "--shard must be I/N"),
        ("--date 2027-01-04 --shard 1/2 --merge", "cannot be combined"),
        ("--date 2027-01-04 --merge", "contains no shard"),
    ],
)
def test_invalid_input_exits_2_and_writes_nothing(synth, tmp_path, arguments, expected_message):
    result = synth("nightly", "landes_dense", "--out", tmp_path, *arguments.split())
    assert (result.status, list(tmp_path.iterdir())) == (2, []) and expected_message in result.err
