"""The one exception that users meet, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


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
