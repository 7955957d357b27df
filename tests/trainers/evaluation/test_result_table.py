from trainers.evaluation.result_table import ResultTable
from trainers.evaluation.significance import ConfidenceInterval

TABLE = ResultTable(
    [
        {"Name": "a", "Steps": 6, "Unused": None, "Seeds": (0.5, 0.25), "Gain": None},
        {"Name": "b", "Steps": 12, "Unused": None, "Seeds": (1.0, 1.0), "Gain": ConfidenceInterval(1, 0, 2)},
    ]
)


def test_markdown_omits_empty_columns_and_right_aligns_numbers():
    assert TABLE.to_markdown().splitlines() == [
        "| Name | Steps | Seeds | Gain |",
        "| --- | --: | --- | --- |",
        "| a | 6 | 0.500, 0.250 |  |",
        "| b | 12 | 1.000, 1.000 | 1.000 (0.000 to 2.000) |",
    ]


def test_text_columns_are_aligned():
    assert TABLE.to_text().splitlines() == [
        "Name  Steps  Seeds         Gain",
        "a     6      0.500, 0.250",
        "b     12     1.000, 1.000  1.000 (0.000 to 2.000)",
    ]
