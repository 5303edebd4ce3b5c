"""A document as LaTeX with booktabs. It is plain ASCII, and needs no font package."""

import re
import unicodedata
from collections.abc import Sequence

from robfit.report.document import Cell, Document, Grid, Interval, Section, visible

_TEXT = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "–": "--",
    "—": "---",
    "’": "'",
    "€": r"\texteuro{}",
    "£": r"\pounds{}",
}
_TEXT |= {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}"}
_TEXT |= {"ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}"}
_MATH = {"−": "-", "²": "^2", "³": "^3", "°": r"^\circ", "~": r"\sim", "×": r"\times", "·": r"\cdot"}
_MATH |= {"≤": r"\leq", "≥": r"\geq", "±": r"\pm", "∞": r"\infty", "µ": r"\mu"}
_MATH |= {
    c: "\\" + unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda") for c in "αβγδεζηθικλμνξπρστυφχψω"
}
_MATH |= {c: "\\" + _MATH[c.lower()][1:].capitalize() for c in "ΓΔΘΛΞΠΣΥΦΨΩ"} | {"ς": r"\varsigma"}
_TEXT |= {c: f"${code}$" for c, code in _MATH.items()}
_TEXT |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_NUMBER = re.compile(r"\(?-?(\d[\d.]*(e[-+]\d+)?|inf)\)?\**")
_MOST_CHARACTERS = 125
_MOST_LINES = 30
_WRAPPED = 36


def escape(text: object) -> str:
    """Text that LaTeX shows as it is. A character that its standard fonts lack appears as its code point."""
    plain = unicodedata.normalize("NFC", visible(text)).replace("--", "-\0-").replace("--", "-\0-")
    return "".join("{}" if c == "\0" else _character(c) for c in plain)


def _character(c: str) -> str:
    if c in _TEXT or c.isascii():
        return _TEXT.get(c, c)
    base, *marks = list(unicodedata.normalize("NFD", c))
    if marks and (base.isascii() or base in _TEXT) and all(mark in _ACCENTS for mark in marks):
        code = _character(base)
        for mark in marks:
            code = f"\\{_ACCENTS[mark]}{{{code}}}"
        return code
    plain = unicodedata.normalize("NFKC", c)
    return escape(plain) if plain.isascii() else f"{{[U+{ord(c):04X}]}}"


def _cell(cell: Cell, align: str = "r") -> str:
    if isinstance(cell, Interval):
        return f"[{_cell(cell.lower)}, {_cell(cell.upper)}]"
    if align == "l" or not _NUMBER.fullmatch(cell):
        return escape(cell)
    cell = re.sub(r"e([-+]\d+)", lambda match: rf"\times10^{{{int(match[1])}}}", cell)
    return "$" + re.sub(r"\*+", r"{}^{\g<0>}", cell).replace("inf", r"\infty") + "$"


def _line(cells: Sequence[str]) -> str:
    # After the previous line's \\, a bracket or star would be read as its argument.
    return "{}" * cells[0].startswith(("[", "*")) + " & ".join(cells) + r" \\"


def _head(grid: Grid) -> list[str]:
    lines, rules, start = [r"\toprule"], "", 1
    for title, count in grid.spans:
        rules += rf"\cmidrule(lr){{{start}-{start + count - 1}}}" * bool(title)
        start += count
    if grid.spans:
        lines += [_line([rf"\multicolumn{{{count}}}{{c}}{{{escape(t)}}}" for t, count in grid.spans]), rules]
    return [*lines, _line([*map(escape, grid.header)]), r"\midrule"]


def _body(grid: Grid, across: str) -> list[str]:
    lines = []
    for i, group in enumerate(grid.groups):
        lines += [r"\addlinespace" if group.title else r"\midrule"] * bool(i)
        if group.title:
            lines.append(rf"\multicolumn{{{len(grid.header)}}}{{{across}}}{{\textbf{{{escape(group.title)}}}}} \\*")
        lines += [_line([*map(_cell, row, grid.align)]) for row in group.rows]
    return [*lines, r"\bottomrule"]


def tabular(section: Section) -> str:
    """A section's table as a bare tabular, with the caption as its last rows."""
    grid = section.grid
    assert grid is not None
    foot = [
        rf"\multicolumn{{{len(grid.header)}}}{{l}}{{\footnotesize {escape(sentence)}}} \\"
        for sentence in re.split(r"(?<=\.) ", section.caption)
        if sentence
    ]
    return "\n".join([rf"\begin{{tabular}}{{{grid.align}}}", *_head(grid), *_body(grid, "l"), *foot, r"\end{tabular}"])


def _sizes(grid: Grid) -> list[int]:
    return [max(len(str(cell)) for cell in column) for column in zip(grid.header, *grid.rows, strict=True)]


def _page_table(grid: Grid) -> list[str]:
    while grid.narrow and sum(min(size, _WRAPPED) + 2 for size in _sizes(grid)) > _MOST_CHARACTERS:
        grid = grid.narrow
    ragged = r"p{0.27\linewidth}"
    columns = "".join(ragged if size > _WRAPPED else a for size, a in zip(_sizes(grid), grid.align, strict=True))
    # A repeated head would sit askew until a second run, so a long table has its head once.
    kind = "longtable" if len(grid.rows) + len(grid.groups) > _MOST_LINES else "tabular"
    across = r"p{0.9\linewidth}" if any(len(group.title) > 2 * _WRAPPED for group in grid.groups) else "l"
    begin = rf"{{\footnotesize\begin{{{kind}}}{{{columns}}}"
    return [begin, *_head(grid), *_body(grid, across), rf"\end{{{kind}}}\par\smallskip}}"]


def to_latex(document: Document) -> str:
    """The whole document, ready to compile."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=18mm]{geometry}",
        r"\usepackage{booktabs,longtable}",
        r"\setlength{\parindent}{0pt}\setlength{\tabcolsep}{5pt}\sloppy",
        r"\setlength{\LTleft}{0pt}\setcounter{LTchunksize}{2000}",
        r"\begin{document}",
        rf"\section*{{{escape(document.title)}}}",
        escape(" · ".join(document.facts)),
    ]
    for section in document.sections:
        lines += ["", rf"\subsection*{{{escape(section.title)}}}"]
        if section.items:
            lines += [r"\begin{itemize}", *(rf"\item{{}}{escape(item)}" for item in section.items), r"\end{itemize}"]
        lines += _page_table(section.grid) if section.grid else []
        lines += [rf"{{\small {escape(section.caption)}\par}}"] * bool(section.caption)
    return "\n".join([*lines, r"\end{document}"])
