"""A cell of the user's table, for people."""

import math

import numpy as np

from graphbert_cli.data.relational.moments import DAY, iso

BLANK = "blank"


def in_words(kind: str, value: float) -> str:
    """Of a number, a boolean or a date, as a `Column` holds it."""
    if math.isnan(value):
        return BLANK
    if kind == "date":
        return iso(round(value * DAY))
    if kind == "boolean":
        return "true" if value else "false"
    if value and not 1e-6 <= abs(value) < 1e15:
        return f"{value:.4g}"
    whole_digits = len(str(int(abs(value))))
    return np.format_float_positional(value, max(6, whole_digits), fractional=False, trim="-")
