"""How text is compared: the order in which R sorts it, and which texts may be one word spelt in two ways."""

import re
import unicodedata

# R sorts with ICU, for which signs come before digits and letters, in this order, and accents in that.
_SIGNS = "\t\n _-‐–—,;:!¡?¿.·'‘’\"“”«»()[]{}§¶@*/\\&#%‰`^°©®+±÷×<=>¬|¦~−≤≥¤¢$£¥€"
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335"
# Letters that ICU takes as accented, though Unicode does not decompose them.
_LETTERS = str.maketrans({"ø": "o\u0338", "ł": "l\u0335", "đ": "d\u0335", "æ": "a\u0335e", "œ": "o\u0335e"})
_SIGN_RANKS = {sign: rank for rank, sign in enumerate(_SIGNS)}
_ACCENT_RANKS = {accent: chr(rank + 1) for rank, accent in enumerate(_ACCENTS)}

# A mark that carries no meaning: one beside a letter within a word, or a full stop or the like at the end.
# The signs of "A-", "-1", "<5" and "1.5" all count.
_IDLE_MARKS = re.compile(r"(?<=[^\W\d])[\s._'’-]+(?=[^\W\d])|(?<=[^\W\d])[\s._]+|\s+(?!\d)|(?<!\d)\s+|[.,;:]+$")


def _split(text: str) -> tuple[str, str]:
    """Text in lower case without its accents, and the rank of the accent in each place."""
    if text.isascii():
        return text.lower(), "\0" * len(text)
    letters, accents = "", ""
    for character in unicodedata.normalize("NFKD", text.casefold()).translate(_LETTERS):
        if unicodedata.combining(character):
            accents += _ACCENT_RANKS.get(character, character)
        else:
            letters += character
            accents += "\0"
    return letters, accents


def text_order(text: str) -> tuple[list[tuple[int, int]], str, str]:
    """The key by which R sorts text in English: signs, digits, then letters. Accents, then case, break ties."""
    letters, accents = _split(text)
    ranks = [(0, _SIGN_RANKS[c]) if c in _SIGN_RANKS else (1 + c.isalnum(), ord(c)) for c in letters]
    return ranks, accents, text.swapcase()


def plain_spelling(text: str) -> str:
    """What is left of a text without its case, accents, spaces and idle punctuation."""
    return _IDLE_MARKS.sub("", _split(text)[0])
