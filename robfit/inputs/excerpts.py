"""How messages quote a formula, or a part of one, of any length."""

# About a line of a terminal.
_LONGEST = 80


def excerpt(text: str, at: int = 0) -> str:
    """Text in quotes. A long one is cut down to what stands around the position `at`."""
    start = max(min(at - _LONGEST // 2, len(text) - _LONGEST), 0)
    end = start + _LONGEST
    before = "..." if start else ""
    after = "..." if end < len(text) else ""
    return repr(before + text[start:end] + after)
