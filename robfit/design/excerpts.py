"""How messages quote a formula, or a part of one, of any length."""

import re

# About a line of a terminal.
_LONGEST = 80


def abridged(text: str, at: int = 0) -> str:
    """A short text whole, or what stands around the position `at` of a long one."""
    start = max(min(at - _LONGEST // 2, len(text) - _LONGEST), 0)
    end = start + _LONGEST
    before = "..." if start else ""
    after = "..." if end < len(text) else ""
    return before + text[start:end] + after


def excerpt(text: str, at: int = 0) -> str:
    """The same in quotes."""
    return repr(abridged(text, at))


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    if re.fullmatch(r"[^\W\d][\w.]*", name) and name not in ("TRUE", "FALSE", "True", "False"):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
