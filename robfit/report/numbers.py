"""Numbers for people: as many digits as their uncertainty supports, and never a false zero."""

from collections.abc import Iterable
from math import floor, inf, isfinite, isnan, log10

MISSING = "n/a"
_SMALLEST_P = 1e-300


def last_place(errors: Iterable[float]) -> int | None:
    """The power of ten of the last digit worth showing: the second digit of the smallest error."""
    smallest = min((error for error in errors if 0 < error < inf), default=None)
    return None if smallest is None else floor(log10(smallest)) - 1


def number(value: float, place: int | None = None, digits: int = 4) -> str:
    """A value down to the power of ten `place`, or without one to at most `digits` significant digits.

    Examples
    --------
    >>> number(0.69512, -3), number(0.00004, -3), number(-3.7517e-06, -8), number(1234.56)
    ('0.695', '4e-05', '-3.75e-06', '1235')
    """
    if not isfinite(value):
        return MISSING if isnan(value) else f"{value}"
    # Nine digits below the last that matters, there is only rounding error.
    if value == 0 or (place is not None and log10(abs(value)) < place - 9):
        return "0"
    size = floor(log10(abs(value)))
    if place is None:
        return f"{value:.0f}" if digits <= size + 1 <= 7 else f"{value:.{digits}g}"
    place = max(place, size - 14)
    if (size < -3 and place < -5) or (size > 6 and place > 2):
        return f"{value:.{max(size - place, 0)}e}"
    text = f"{value:.{max(-place, 0)}f}"
    return text if float(text) else f"{value:.1g}"


def p_value(p: float) -> str:
    """A probability to three digits or so, and a bound where it underflows."""
    if isnan(p):
        return ""
    return f"<{_SMALLEST_P:g}" if p < _SMALLEST_P else f"{p:.1e}" if p < 1e-3 else f"{p:#.3g}"


def elpd_lead(gap: float, error: float) -> str:
    """The size of a difference in elpd, with its standard error."""
    return f"{number(abs(gap), -1)} elpd, SE {number(error, -1)}"
