import csv
import json
import subprocess
import sys

import pytest

from synth.importing.mot_rows import iter_mot_rows
from tests.trainers.counting.trajectories import LINE, make_downward_track, make_track, write_clip, write_mot

TRACKS = [
    make_downward_track(1),
    make_downward_track(2, x=200, start_s=1),
    make_track(3, (2, 400, 350), (5, 400, 50)),
    make_downward_track(-1),
    make_downward_track(-1, x=450),
]


@pytest.fixture
def tracks_path(tmp_path):
    return write_mot(tmp_path / "in" / "gate.txt", TRACKS)


def test_tracks_are_counted_without_torch_into_the_default_directory(tracks_path, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from herdsynth.cli import main; sys.exit(main())"
    arguments = [sys.executable, "-c", program, "count", "--tracks", tracks_path, "--line", LINE, "--json"]
    output = json.loads(subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True).stdout)
    assert [output[key] for key in ("in", "out", "net", "partial")] == [2, 1, 1, False]
    output_directory = tmp_path / "counts" / "gate"
    assert json.loads((output_directory / "events.json").read_text()) == output
    rows = list(csv.DictReader((output_directory / "events.csv").read_text().splitlines()))
    assert rows == [{key: str(value) for key, value in event.items()} for event in output["events"]]
    assert [(round(float(row["time_s"]), 1), row["direction"], row["track_id"]) for row in rows] == [
        (1.5, "in", "1"),
        (2.5, "in", "2"),
        (3.5, "out", "3"),
    ]


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: "\n".join(sorted(text.splitlines(), key=lambda row: row.split(",")[1])),
        lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", "  "),
        lambda text: text.replace("0.900", "-1"),
        lambda text: text.replace(",0.900,-1,-1,-1", ""),
        lambda text: (
            "Gate\nID,Frame,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"
            + "\n".join(",".join([*row.split(",")[1::-1], *row.split(",")[2:]]) for row in text.splitlines())
        ),
    ],
    ids=["by id", "European spreadsheet", "spaces", "unknown scores", "no scores", "title and header"],
)
def test_mot_format_variants_give_the_same_events(synth, tracks_path, tmp_path, reformat):
    arguments = "count", "--tracks", tracks_path, "--line", LINE, "--out", tmp_path / "out", "--json"
    expected = synth(*arguments).out
    tracks_path.write_text(reformat(tracks_path.read_text()), "utf-8")
    assert synth(*arguments).out == expected


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [
        ("9,7,10,10,30", "height is missing"),
        ("9,7,ten,10,30,40", "left is 'ten'"),
        ("9,7,10,nan,30,40", "top is 'nan'"),
        ("9,7,10,10,-30,40", "the box is -30 x 40 px"),
        ("9.5,7,10,10,30,40", "frame 9.5 and id 7 must be integers"),
        ("1,1,10,10,30,40", "an earlier row has the same frame and id"),
    ],
)
def test_malformed_row_is_reported_and_earlier_results_are_kept(
    synth, tracks_path, tmp_path, row, expected_error
):
    arguments = "count", "--tracks", tracks_path, "--line", LINE, "--out", tmp_path / "out"
    synth(*arguments)
    before, rows = (tmp_path / "out" / "events.csv").read_text(), tracks_path.read_text().splitlines()
    tracks_path.write_text("\n".join([*rows[:4], row, *rows[4:]]))
    result = synth(*arguments)
    assert (result.status, f"gate.txt:5: {expected_error}" in result.err) == (2, True)
    assert (tmp_path / "out" / "events.csv").read_text() == before


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--line", "5,5,5,5"], "has a length of 0 px"),
        (["--line", "0,0.5,1,0.5"], "in pixels"),
        (["--line", "0,5,100"], "X1,Y1,X2,Y2"),
        (["--line", "0,5,inf,5"], "X1,Y1,X2,Y2"),
        (["--line", "0,500,600,500"], "outside the frame"),
        (["--fps", "0"], "--fps 0"),
        (["--set", "survival_frames=3"], "survival_s"),
        (["--model", "run"], "or only --tracks"),
        (["--ablations"], "needs --truth"),
    ],
)
def test_invalid_option_is_reported(synth, tmp_path, options, expected_error):
    clip = write_clip(tmp_path / "clip", [make_downward_track(1)], [])
    result = synth("count", "--tracks", clip / "gt" / "gt.txt", "--out", tmp_path / "out", *options)
    assert (result.status, expected_error in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_frame_stride_scales_the_paper_rules(synth, tmp_path):
    rows = (
        write_mot(tmp_path / "in" / "all.txt", [make_track(1, (0, 100, 50), (1.4, 100, 350))])
        .read_text()
        .splitlines()
    )
    (tmp_path / "in" / "half.txt").write_text("\n".join(rows[::2]))
    for name in ("all", "half"):
        arguments = "--tracks", tmp_path / "in" / f"{name}.txt", "--line", LINE, "--out", tmp_path / name
        assert json.loads(synth("count", *arguments, "--rules", "paper", "--json").out)["in"] == 1


@pytest.mark.parametrize(
    ("rows", "truth", "expected_error"),
    [
        ("1,1,0.5,0.5,0.1,0.1", "total\n1", "must be in pixels"),
        ("1,1,50,50,10,10", "direction,count\nin,3", "truth.csv:1"),
        ("1,1,50,50,10,10", "0.7,in,first\n1.5,in", "before any header"),
    ],
)
def test_ambiguous_input_is_rejected(synth, tmp_path, rows, truth, expected_error):
    (tmp_path / "tracks.txt").write_text(rows)
    (tmp_path / "truth.csv").write_text(truth)
    arguments = (
        "--tracks",
        tmp_path / "tracks.txt",
        "--truth",
        tmp_path / "truth.csv",
        "--out",
        tmp_path / "out",
    )
    result = synth("count", *arguments, "--line", LINE)
    assert (result.status, expected_error in result.err) == (2, True)


@pytest.fixture
def count_rows(synth, tmp_path):
    def run_count(rows, line=LINE):
        (tmp_path / "rows.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return synth(
            "count", "--tracks", tmp_path / "rows.csv", "--line", line, "--out", tmp_path / "out", "--json"
        )

    return run_count


def make_clipped_rows(inner_distances_px, edge="top"):
    """Return rows of a 60 px box whose inner side is at these distances from an edge of a 400 px image."""
    rows = []
    for frame, distance in enumerate(inner_distances_px, 1):
        size = min(distance, 60)
        start = distance - size if edge in ("top", "left") else 400 - distance
        rows.append(
            (frame, 1, *((100, start, 40, size) if edge in ("top", "bottom") else (start, 100, size, 40)))
        )
    return rows


@pytest.mark.parametrize(
    ("edge", "line", "inward", "outward"),
    [
        ("top", "0,5,400,5", "in", "out"),
        ("left", "5,0,5,400", "in", "out"),
        ("bottom", "0,395,400,395", "out", "in"),
        ("right", "395,0,395,400", "out", "in"),
    ],
)
def test_line_near_an_image_edge_counts_boxes_that_the_edge_clips(count_rows, edge, line, inward, outward):
    entering, peeking = list(range(18, 150, 3)), list(range(18, 55))
    for distances_px, expected in [
        (entering, [inward]),
        (entering[::-1], [outward]),
        (entering + entering[::-1], [inward, outward]),
        (peeking + peeking[::-1], []),
        ([40] * 60, []),
    ]:
        events = json.loads(count_rows(make_clipped_rows(distances_px, edge), line).out)["events"]
        assert [event["direction"] for event in events] == expected


@pytest.mark.parametrize(
    ("start", "step", "line", "inward", "outward"),
    [((100, 8), (0, 4), "0,10,640,10", "in", "out"), ((600, 100), (-4, 0), "630,0,630,480", "out", "in")],
)
def test_line_near_an_image_edge_counts_unclipped_boxes(count_rows, start, step, line, inward, outward):
    boxes = [(start[0] + index * step[0], start[1] + index * step[1], 40, 50) for index in range(40)]
    for path, expected in [(boxes, inward), (boxes[::-1], outward)]:
        rows = [(frame, 1, *box) for frame, box in enumerate(path, 1)]
        assert [event["direction"] for event in json.loads(count_rows(rows, line).out)["events"]] == [
            expected
        ]


def test_score_column_of_zeros_is_ignored(count_rows):
    rows = [(*row, 0) for row in make_clipped_rows(range(18, 330, 4))]
    assert json.loads(count_rows(rows).out)["in"] == 1


def test_entering_beyond_the_endpoints_of_a_line_near_the_edge_is_not_counted(count_rows):
    assert json.loads(count_rows(make_clipped_rows(range(18, 150, 3)), "200,5,400,5").out)["events"] == []


@pytest.mark.parametrize(
    ("header", "convert"),
    [
        (
            "x_min,y_min,x_max,y_max,class_id,tracker_id,frame",
            lambda n, x, y, w, h: (x, y, x + w, y + h, 0, 1, n),
        ),
        ("frame,id,x1,y1,x2,y2", lambda n, x, y, w, h: (n, 1, x, y, x + w, y + h)),
        ("frame,id,x0,y0,x1,y1", lambda n, x, y, w, h: (n, 1, x, y, x + w, y + h)),
        ("frame,id,width,height,xtl,ytl,xbr,ybr", lambda n, x, y, w, h: (n, 1, 400, 400, x, y, x + w, y + h)),
        ("Frame,Track ID,x_center,y_center,w,h", lambda n, x, y, w, h: (n, 1, x + w / 2, y + h / 2, w, h)),
        ("frame,id,x,y,w,h", lambda n, x, y, w, h: (n, 1, x + w / 2, y + h / 2, w, h)),
        ("frame,id,x,y,w,h", lambda n, x, y, w, h: (n, 1, x, y, w, h)),
        (",id,frame_idx,track_id,bbox_x,bbox_y,bbox_w,bbox_h", lambda n, *box: (n, n, n - 1, 1, *box)),
    ],
)
def test_other_box_columns_give_the_same_events(count_rows, header, convert):
    rows = make_clipped_rows(range(18, 330, 4))
    expected = json.loads(count_rows(rows).out)["events"]
    converted = [[header], *(convert(frame, *box) for frame, _, *box in rows)]
    assert json.loads(count_rows(converted).out)["events"] == expected != []


@pytest.mark.parametrize(
    ("convert", "expected_error"),
    [
        (lambda x, y, w, h: (x, y, x + w, y + h), "may be right and bottom edges"),
        (lambda *box: (value / 250 for value in box), "must be in pixels"),
    ],
)
def test_corners_without_a_header_and_normalised_boxes_are_rejected(count_rows, convert, expected_error):
    result = count_rows(
        [(frame, 1, *convert(*box)) for frame, _, *box in make_clipped_rows(range(18, 330, 4))]
    )
    assert (result.status, expected_error in result.err) == (2, True)


def test_ground_truth_row_with_a_trailing_delimiter_keeps_class_and_visibility(tmp_path):
    (tmp_path / "gt.txt").write_text("1,1,3,8,34,24,1,2,0.5,\n")
    [(_, row)] = iter_mot_rows(tmp_path / "gt.txt")
    assert (row.class_label, row.visibility) == ("2", 0.5)
