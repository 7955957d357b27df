import json

import numpy as np
import pytest

import trainers
from tests.trainers.counting.stream_soak import read_table
from tests.trainers.counting.trajectories import HEIGHT, LINE, make_downward_track, make_track, write_mot
from trainers.counting.regions import Regions, format_line

TROUGH = "trough=200,100,400,300"
TRACKS = [
    make_downward_track(1, x=150),
    make_downward_track(2, x=450),
    make_track(3, (2, 400, 350), (5, 400, 50)),
]


@pytest.fixture
def run_count(synth, tmp_path):
    def run_command(tracks, *options):
        path = write_mot(tmp_path / "in" / "gate.txt", tracks, fps=10)
        return synth("count", "--tracks", path, "--fps", 10, "--out", tmp_path / "out", *options)

    return run_command


def make_centre_track(track_id, *waypoints, **options):
    return make_track(track_id, *((time_s, x, y + HEIGHT / 2) for time_s, x, y in waypoints), **options)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *(
            (line, {"0,5,90,5,down": "0,5,90,5,down"})
            for line in ("0,5,90,5", "(0, 5), (90, 5)", (0, 5, 90, 5), np.array([0.0, 5, 90, 5]))
        ),
        (["0", "5", "90", "5"], {"0,5,90,5,down": "0,5,90,5,down"}),
        ([(0, 5), (90, 5)], {"0,5,90,5,down": "0,5,90,5,down"}),
        ([(0, 5, 90, 5, "up"), "b = 5,0,5,90"], {"0,5,90,5,up": "0,5,90,5,up", "b": "5,0,5,90,right"}),
        ({"a=b": "5,0,5,90,LEFT", 7: ((0, 5), (90, 5))}, {"a=b": "5,0,5,90,left", "7": "0,5,90,5,down"}),
    ],
)
def test_line_arguments_are_parsed(line, expected):
    assert {name: format_line(line) for name, line in Regions.from_options(line).lines.items()} == expected


def test_flip_reverses_only_lines_without_a_direction():
    lines = Regions.from_options(["0,5,90,5", "0,9,90,9,down"], flip=True).lines
    assert list(lines) == ["0,5,90,5,up", "0,9,90,9,down"]


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ([], "Give --line"),
        (["--line", ""], "X1,Y1,X2,Y2"),
        (["--line", f"{LINE},left"], "along the line"),
        (["--line", f"{LINE},north"], "up, down, left or right"),
        (["--line", LINE, "--line", LINE], "given twice"),
        (["--line", f"trough={LINE}", "--zone", TROUGH], "given twice"),
        (["--line", f"a\nb={LINE}"], "one line of text"),
        (["--zone", "1,1,90,90"], "needs a name"),
        (["--zone", "a=1,1,90,90,5"], "for each corner"),
        (["--zone", "a=1,1,nan,90"], "for each corner"),
        (["--zone", "a=0.1,0.1,0.9,0.9"], "in pixels"),
        (["--zone", "a=0,0,90,0,0,50,90,70"], "edges that intersect"),
        (["--zone", "a=-5,0,90,90"], "outside the frame"),
        (["--zone", TROUGH, "--rules", "paper"], "default rules"),
        (["--zone", TROUGH, "--truth", "truth.csv"], "but 0 are given"),
        (["--line", LINE, "--line", "0,9,90,9", "--truth", "truth.csv"], "but 2 are given"),
        (["--line", LINE, "--truth", "two_lines.csv"], "two_lines.csv:3"),
    ],
)
def test_invalid_regions_are_reported(run_count, tmp_path, monkeypatch, options, expected_error):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "truth.csv").write_text("total\n3")
    (tmp_path / "two_lines.csv").write_text("time_s,direction,line\n1,in,a\n2,in,b")
    result = run_count([make_track(1, (0, 50, 50), (0.2, 50, 60))], *options)
    assert (result.status, expected_error in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_each_line_has_its_own_totals_and_names_stay_text(run_count, tmp_path):
    result = run_count(TRACKS, "--line", "=1+1=100,200,300,200", "--line", "../Süd, 2=300,200,500,200,up")
    output = json.loads((tmp_path / "out" / "events.json").read_text())
    totals = {name: (line["in"], line["out"]) for name, line in output["lines"].items()}
    assert (totals, output["in"], output["out"]) == ({"=1+1": (1, 0), "../Süd, 2": (1, 1)}, 2, 1)
    assert [row["line"] for row in read_table(tmp_path / "out" / "events.csv")] == [
        "'=1+1",
        *["../Süd, 2"] * 2,
    ]
    assert "\n  ../Süd, 2: IN 1, OUT 1, net 0" in result.out


def test_events_table_is_accepted_as_ground_truth_beside_a_zone(run_count, tmp_path):
    run_count(TRACKS, "--line", LINE)
    truth_path = (tmp_path / "out" / "events.csv").rename(tmp_path / "truth.csv")
    output = json.loads(
        run_count(TRACKS, "--line", LINE, "--zone", TROUGH, "--truth", truth_path, "--json").out
    )
    assert (output["score"]["true"], output["score"]["event_accuracy"]) == (3, 1)


def test_zone_alone_gives_visits_dwell_times_and_occupancy(run_count, tmp_path):
    tracks = [
        # Enters at 1 s, changes its id while it stands, and leaves at 9 s.
        make_centre_track(1, (0, 100, 150), (2, 300, 150), (4, 300, 150)),
        make_centre_track(2, (4.5, 300, 150), (8, 300, 150), (10, 500, 150)),
        make_centre_track(3, (3, 250, 250), (6, 250, 250)),  # appears and disappears inside
        make_centre_track(4, (10, 300, 300), (15, 300, 300), jitter_px=3),  # stands on the boundary
        make_centre_track(5, (17, 150, 160), (19, 270, 40), (20, 330, 30)),  # cuts a corner
    ]
    output = json.loads(run_count(tracks, "--zone", TROUGH, "--json").out)
    visits = sorted(read_table(tmp_path / "out" / "visits.csv"), key=lambda visit: float(visit["time_s"]))
    assert [float(visit["dwell_s"]) for visit in visits] == pytest.approx([8, 3, 5], abs=0.25)
    assert [visit["entry_seen"] + visit["exit_seen"] for visit in visits[:2]] == ["11", "00"]
    zone = output["zones"]["trough"]
    assert (zone["visits"], zone["max_occupancy"], output["lines"], output["events"]) == (3, 2, {}, [])
    assert zone["mean_occupancy"] == pytest.approx(16 / 20, abs=0.03)


def test_next_animal_at_a_drinker_does_not_overlap_the_previous_one(run_count):
    tracks = [
        make_centre_track(1, (0, 250, 150), (70, 250, 150)),
        make_centre_track(2, (70.3, 390, 290), (72, 390, 290)),
    ]
    zone = json.loads(run_count(tracks, "--zone", TROUGH, "--json").out)["zones"]["trough"]
    assert (zone["visits"], zone["max_occupancy"], zone["max_dwell_s"]) == (2, 1, 70)


@pytest.mark.parametrize("seed", range(3))
def test_occupancy_intervals_equal_the_overlap_of_the_visits(tmp_path, seed):
    rng = np.random.default_rng(seed)
    tracks = [
        make_track(index, *np.column_stack([start_s + np.arange(4) * 3, rng.uniform(100, 400, (4, 2))]))
        for index, start_s in enumerate([*rng.uniform(0, 15, 6), *rng.uniform(100, 105, 3)])
    ]
    zones = {"a": [(100, 100), (400, 100), (250, 250), (400, 400), (100, 400)], "b": (200, 200, 400, 400)}
    trainers.count(
        tracks=write_mot(tmp_path / "pen.txt", tracks, fps=10), fps=10, zone=zones, out=tmp_path / "out"
    )

    def get_occupancy(table, duration_column):
        occupancy = {name: np.zeros(1200) for name in zones}
        for row in read_table(tmp_path / "out" / f"{table}.csv"):
            start, duration = (round(10 * float(row[column])) for column in ("time_s", duration_column))
            occupancy[row["zone"]][start : start + duration] += int(row.get("occupancy", 1))
        return np.array(list(occupancy.values()))

    expected = get_occupancy("visits", "dwell_s")
    assert expected.max() > 1 and (get_occupancy("occupancy", "duration_s") == expected).all()


@pytest.mark.parametrize("name", ["tracks.txt", "tracks-previous.txt"])
def test_saved_tracks_use_the_frame_rate_and_length_of_their_sequence(tmp_path, name):
    (source := tmp_path / "video").mkdir()
    (source / name).write_text("".join(f"{number},1,40,40,20,20,1\n" for number in range(1, 22)))
    (source / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\nimWidth=100\nimHeight=100\nseqLength=81\n")
    result = trainers.count(tracks=source / name, zone={"pen": (0, 0, 100, 100)}, out=tmp_path / "out")
    zone = result.figures["zones"]["pen"]
    assert (zone["mean_dwell_s"], zone["mean_occupancy"]) == pytest.approx((2, 0.25))
