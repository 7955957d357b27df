"""The kinds of diagnostic and the quality flags that the manifest of an imported dataset records."""

from typing import Literal

type DiagnosticKind = Literal["left_out", "repaired", "assumed"]

DIAGNOSTIC_HEADINGS: dict[DiagnosticKind, str] = {
    "left_out": "Left out",  # an image or annotation was skipped
    "repaired": "Repaired",  # invalid input was corrected
    "assumed": "Assumed",  # missing or ambiguous information was inferred
}
FLAG_DESCRIPTIONS = {
    "duplicate": "An exact or near duplicate of another image.",
    "dark": "Underexposed: the highlights are dark.",
    "bright": "Overexposed: the shadows are nearly white.",
    "blurry": "Has no sharp edges.",
    "low-information": "Has low entropy: nearly one flat tone.",
    "odd-size": "Much larger or smaller than the other images.",
    "odd-shape": "Has a much more extreme aspect ratio than the other images.",
    "greyscale": "Has no colour, like a night frame from an infrared camera.",
}
