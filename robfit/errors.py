"""The one exception that users meet, and the wording that its messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real


class RobfitError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a sentence, cutting a long list short."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(name: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, or else all of them."""
    by_case = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(str(name).lower(), by_case, n=1):
        return f"did you mean {by_case[near[0]]!r}?"
    return f"the choices are {listing(map(repr, by_case.values()), most=12)}"


def whole_number(name: str, value: object, least: int) -> int:
    """An option that must be an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise RobfitError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_level(level: object) -> None:
    """Refuse an interval's level unless it is a probability."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise RobfitError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Refuse an option that is none of its choices."""
    if not isinstance(value, str) or value not in choices:
        raise RobfitError(f"{name} cannot be {value!r}; {suggestion(value, choices)}")
