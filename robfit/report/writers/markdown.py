"""A document as GitHub's Markdown."""

import re
from collections.abc import Sequence

from robfit.report.document import Cell, Document, Grid, Section, visible

# An underscore inside a word, a tilde between spaces and brackets that make no link are already literal.
_MARKUP = re.compile(r"[\\`*<>|&$#]|(?<![^\W_])_|_(?![^\W_])|(?<! )~|~(?! )|\](?=[(\[:])|\[(?=[\^@])|^[-+](?= |-)")


def escape(text: Cell) -> str:
    """Text that Markdown shows as it is."""
    escaped = _MARKUP.sub(r"\\\g<0>", visible(text))
    # Digits and a stop begin a list only at the start of a line.
    return re.sub(r"^\d+(?=[.)] )", r"\g<0>\\", escaped)


def to_markdown(document: Document) -> str:
    """The whole document."""
    blocks = [f"# {escape(document.title)}", escape(" · ".join(document.facts))]
    return "\n\n".join([*blocks, *map(section_markdown, document.sections)])


def section_markdown(section: Section) -> str:
    """One section."""
    blocks = [
        section.title and f"## {escape(section.title)}",
        "\n".join(f"- {escape(item)}" for item in section.items),
        _table(section.grid) if section.grid else "",
        escape(section.caption),
    ]
    return "\n\n".join(filter(None, blocks))


def _table(grid: Grid) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [line([*map(escape, grid.full_header)]), line([":--" if a == "l" else "--:" for a in grid.align])]
    for group in grid.groups:
        if group.title:
            lines.append(line([f"**{escape(group.title.strip())}**"] + [""] * (len(grid.header) - 1)))
        lines += [line([*map(escape, row)]) for row in group.rows]
    return "\n".join(lines)
