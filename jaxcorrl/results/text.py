"""Labels, numbers and estimates as text, the same in every table and figure."""

import math
import re
from collections.abc import Callable

import numpy as np

NumberFormat = Callable[[float], str]
ALL_DIGITS = 7  # that a float32 holds
_SHORT_DIGITS = 5
_LEAST_P_VALUE = 1e-4
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "$_%&#{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$"}
)
_SIGNS = {"±": r"\pm", "≤": r"\le", " [": r"\ [", "inf": r"\infty", "%": r"\%"}


def label_of(value: object) -> str:
    """A coordinate as text. A number keeps the digits that it was typed with."""
    if not isinstance(value, float | np.floating):
        return str(value)
    typed = float(str(value))  # A float32 would otherwise gain digits.
    short = f"{typed:.10g}"
    return short if math.isclose(float(short), typed, rel_tol=1e-15) else f"{typed:.15g}"


def number(value: float, digits: int = 3) -> str:
    """A number to so many digits, or as it is if it has only a few more."""
    if math.isnan(value):
        return "-"
    if math.isclose(float(f"{value:.{_SHORT_DIGITS}g}"), value, rel_tol=10.0**-ALL_DIGITS):
        digits = max(digits, _SHORT_DIGITS)
    rounded = f"{value:z,.{digits}g}"
    if 10 ** (digits - 1) <= abs(float(rounded.replace(",", ""))) < 1e8:
        return f"{value:,.0f}"
    return rounded


def whole_number(value: float) -> str:
    """An episode's number, with all its digits."""
    return f"{value:,.10g}"


def p_value(value: float, floor: float = 0) -> str:
    """A bound if it is the least that its test can give, or too small for a tail to be trusted."""
    if value < _LEAST_P_VALUE:
        return f"< {_LEAST_P_VALUE:g}"
    if value == floor:
        return f"≤ {math.ceil(value / _LEAST_P_VALUE) * _LEAST_P_VALUE:.4g}"
    return "-" if math.isnan(value) else f"{value:.3g}"


def estimate(mean: float, low: float, high: float, *, show: NumberFormat | None = None) -> str:
    """`mean ± reach`, or `mean [low, high]` if the interval is lopsided.

    Unless `show` formats them, the interval gets two digits and the mean as many decimals. A mean
    with no interval to speak of stands alone, with all its digits.
    """
    reach, size = (high - low) / 2, max(abs(low), abs(high))
    if math.isfinite(mean) and math.isinf(reach):
        return f"{number(mean)} [{number(low)}, {number(high)}]"
    if not size * 10.0**-ALL_DIGITS < reach:
        return show(mean) if show and math.isfinite(mean) else number(mean, ALL_DIGITS)
    power = math.floor(math.log10(size))
    shift = 0 if show or -4 < power < 7 else power
    decimals = max(1 - math.floor(math.log10(reach)) + shift, 0)
    middle, least, most, below, above = (
        show(x) if show else f"{x / 10.0**shift:z,.{decimals}f}"
        for x in (mean, low, high, mean - low, high - mean)
    )
    is_centred = below == above or math.isclose(mean - low, high - mean, rel_tol=1e-6)
    text = f"{middle} ± {above}" if is_centred else f"{middle} [{least}, {most}]"
    return f"({text})e{shift:+03}" if shift else text


def percent(share: float) -> str:
    """A share to two digits."""
    return f"{100 * share:.2g}%"


def markdown_text(text: str) -> str:
    """Text for a cell, in which no sign starts markup or ends the cell."""
    return re.sub(r"[\\`*_\[\]<>|$~&]", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    """Pandas' own escaping leaves out | < >, ligatures, and what may not begin a row."""
    text = re.sub(r"([-`'])(?=\1)", r"\1{}", " ".join(text.split()).translate(_LATEX))
    return "{}" + text if text.startswith(("[", "*")) else text


def latex_formula(text: str) -> str:
    """What `number`, `estimate`, `p_value` or `percent` wrote, as mathematics."""
    if text == "-":
        return "--"
    text = re.sub(r"e([-+]\d+)", lambda found: rf" \times 10^{{{int(found[1])}}}", text)
    text = re.sub(r",(?=\d)", "{,}", text)
    for plain, formula in _SIGNS.items():
        text = text.replace(plain, formula)
    return f"${text}$"
