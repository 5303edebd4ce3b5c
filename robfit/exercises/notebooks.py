"""From an exercise's source, in Jupytext's Markdown format, to its two notebooks.

The student's notebook differs from the solution in three places of the source:

- an assignment or a `return` that ends in ``# SOLUTION`` keeps only its left side;
- the lines from ``# BEGIN SOLUTION`` to ``# END SOLUTION`` go;
- a block quotation that starts with ``**Answer.**`` goes.

In both, a cell that starts with ``# CHECK`` becomes a call that runs it from the source, out of the student's sight.
"""

import os
import re
from pathlib import Path
from typing import Any

from robfit.errors import RobfitError, check_choice

_SOURCES = Path(__file__).parent / "sources"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_BLANKS = (
    (r"(?m)^( *)# BEGIN SOLUTION\n(?:.*\n)*? *# END SOLUTION$", r"\1...  # your code"),
    (r"(?m)^( *(?:return|[\w, ]+ =)) .*  # SOLUTION$", r"\1 ..."),
    (r"(?m)^> \*\*Answer\.\*\*.*(?:\n>.*)*", "*Your answer:*"),
)
_MARKERS = ((r"(?m)^ *# (?:BEGIN|END) SOLUTION$\n?|  # SOLUTION$", ""),)


def names() -> list[str]:
    """List the exercises, in the order of the course.

    Examples
    --------
    >>> names()[0]
    '01_where_ols_breaks'
    """
    return sorted(path.stem for path in _SOURCES.glob("*.md"))


def unpack(directory: str | os.PathLike[str]) -> list[Path]:
    """Write the exercises to `directory` as notebooks, and their solutions to its folder ``solutions``.

    A file that exists is left as it is. To start an exercise afresh, delete its notebook and unpack again.

    Returns
    -------
    list of Path
        The files that were written.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     len(unpack(folder)), len(unpack(folder))
    (24, 0)
    """
    root, written = Path(os.path.expanduser(directory)), []
    try:
        for folder, edits in ((root, _BLANKS), (root / "solutions", _MARKERS)):
            folder.mkdir(parents=True, exist_ok=True)
            for name in names():
                if not os.path.lexists(path := folder / f"{name}.ipynb"):
                    _create(path, _notebook(name, edits))
                    written.append(path)
    except OSError as error:
        raise RobfitError(
            f"cannot write the exercises to {error.filename or root} ({error.strerror}); name a folder that you may "
            "write to"
        ) from error
    return written


def check_code(name: str) -> list[str]:
    """The code of an exercise's self-checks, in order."""
    return [cell.source for cell in _read(name).cells if _is_check(cell)]


def _create(path: Path, text: str) -> None:
    """Write a new file, whole or not at all: the next unpacking would keep half of one."""
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            file.write(text)
    except OSError:
        path.unlink()
        raise


def _read(name: str) -> Any:
    import jupytext

    check_choice("exercise", name, names())
    return jupytext.read(_SOURCES / f"{name}.md")


def _is_check(cell: Any) -> bool:
    return cell.cell_type == "code" and cell.source.startswith("# CHECK")


def _notebook(name: str, edits: tuple[tuple[str, str], ...]) -> str:
    import jupytext

    notebook = _read(name)
    notebook.metadata = {"kernelspec": _KERNEL}
    for number, cell in enumerate(filter(_is_check, notebook.cells), start=1):
        cell.source = f"check({number})"
    for cell in notebook.cells:
        cell.metadata = {}
        for pattern, replacement in edits:
            cell.source = re.sub(pattern, replacement, cell.source).rstrip()
    return jupytext.writes(notebook, fmt="ipynb")
