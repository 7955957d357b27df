"""Templates and charts for HTML reports. A report is one file, with no scripts and no network requests.

Templates extend `base.html`, and can use the filters `number`, `percent` and `setting`.
"""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from numpy.typing import NDArray
from PIL import Image

from synth.filesystem import expand_user_path, write_atomically
from synth.output_paths import lock_output_file, validate_output_file

MAX_TICKS, MAX_BARS = 6, 12
GENERATOR_TAG = b'<meta name="generator" content="herdsynth">'


def write_page(path: str | Path, template: str, package: str = "synth.reports", **values: Any) -> Path:
    """Render a template from the `templates` directory of `package`, and write it under a file lock."""
    content = _render_template(template, package, **values).encode(errors="replace")
    with lock_output_file(path := Path(path)):
        write_atomically(path, content)
    return path


def validate_page_path(out: str | Path) -> Path:
    """Return `out` as a path. Raise InputError unless it is a new HTML file or an earlier report."""
    validate_output_file(path := expand_user_path(out), [".html", ".htm"], _has_generator_tag)
    return path


def _has_generator_tag(path: Path) -> bool:
    with path.open("rb") as file:
        return GENERATOR_TAG in file.read(256)


def encode_thumbnail(rgb: NDArray[np.uint8], longest_px: int = 480, quality: int = 80) -> str:
    """Return a downscaled JPEG of an (H, W, 3) image as a `data:` URL."""
    image, jpeg = Image.fromarray(rgb), io.BytesIO()
    image.thumbnail((longest_px, longest_px))
    image.save(jpeg, "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def render_breakdown(values: Mapping[str, float], value_format: str = "{:,}") -> Markup:
    """Render the largest values as bars with their percentages, and the remainder as one bar."""
    ranked = sorted(values.items(), key=lambda item: -item[1])
    shown = dict(ranked[:MAX_BARS])
    if remainder := ranked[MAX_BARS:]:
        shown[f"({len(remainder)} more)"] = sum(value for _, value in remainder)
    total, max_value = sum(values.values()) or 1, max(shown.values(), default=0) or 1
    bars = [
        (name, 100 * value / max_value, f"{value_format.format(value)} ({format_percent(value / total)})")
        for name, value in shown.items()
    ]
    return _render_template("bars.html", bars=bars)


def render_histogram(
    edges: Sequence[float], counts: Sequence[float], bands: Sequence[tuple[float, float]] = ()
) -> Markup:
    """Render N `counts` between N + 1 `edges`. `bands` are value ranges to shade."""
    axis, max_count = (edges[0], edges[-1]), max(counts) or 1
    bars = [
        (_normalise_values(bounds, axis), count / max_count, bounds, count)
        for bounds, count in zip(pairwise(edges), counts, strict=True)
        if count
    ]
    shaded = [_normalise_values(band, axis) for band in bands]
    return _render_template("histogram.html", bars=bars, bands=shaded, ticks=_compute_ticks(axis))


def render_line_chart(
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    x_label: str = "",
    y_label: str = "",
    x_range: tuple[float, float] | None = None,
    y_range: tuple[float, float] | None = None,
) -> Markup:
    """Render one line per named (xs, ys) pair. The axis ranges default to those of the data."""
    x_range = x_range or _compute_range([x for xs, _ in series.values() for x in xs])
    y_range = y_range or _compute_range([y for _, ys in series.values() for y in ys])
    lines = {}
    for name, (xs, ys) in series.items():
        points = zip(_normalise_values(xs, x_range), _normalise_values(ys, y_range), strict=True)
        lines[name] = list(compress(points, np.isfinite(np.add(xs, ys))))
    axes: dict[str, Any] = {"x_ticks": _compute_ticks(x_range), "y_ticks": _compute_ticks(y_range)}
    return _render_template("lines.html", lines=lines, x_label=x_label, y_label=y_label, **axes)


def round_step_up(min_step: float) -> float:
    """Return the smallest 1, 2 or 5 times a power of ten that is at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step * (1 - 1e-9))


def format_number(value: float | None) -> str:
    """Format with four significant digits, or as an integer from 1,000."""
    if value is None or math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 6) + 0:.4g}"


def format_percent(fraction: float | None) -> str:
    return "n/a" if fraction is None or math.isnan(fraction) else f"{fraction:.1%}".replace(".0%", "%")


def _format_setting(value: Any) -> str:
    """Format a recipe value: a name, a number or a range."""
    if isinstance(value, list | tuple):
        return " to ".join(dict.fromkeys(map(_format_setting, value)))
    return format_number(value) if isinstance(value, float | int) else str(value)


def _render_template(template: str, package: str = "synth.reports", **values: Any) -> Markup:
    return Markup(_get_jinja_environment(package).get_template(template).render(values))


@cache
def _get_jinja_environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("synth.reports")])
    whitespace: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, **whitespace)
    environment.filters.update(number=format_number, percent=format_percent, setting=_format_setting)
    return environment


def _normalise_values(values: Sequence[float], axis: tuple[float, float]) -> list[float]:
    """Map `values` to positions in [0, 1] along an axis of (min, max)."""
    return [float(min(max((value - axis[0]) / (axis[1] - axis[0]), 0), 1)) for value in values]


def _compute_range(values: Sequence[float]) -> tuple[float, float]:
    finite = [value for value in values if math.isfinite(value)]
    low, high = min(finite, default=0), max(finite, default=0)
    return low, high if high > low else low + 1


def _compute_ticks(axis: tuple[float, float]) -> list[tuple[float, str]]:
    step = round_step_up((axis[1] - axis[0]) / MAX_TICKS)
    multiples = range(math.ceil(axis[0] / step - 1e-9), math.floor(axis[1] / step + 1e-9) + 1)
    values = [multiple * step for multiple in multiples]
    return list(zip(_normalise_values(values, axis), map(format_number, values), strict=True))
