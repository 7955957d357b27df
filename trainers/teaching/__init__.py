"""Pseudo-labels for unlabelled footage: teachers, their selection, and the filters of their boxes."""

AUTO, RENDERS = "auto", "renders"  # the values of `--teacher` that name no model
