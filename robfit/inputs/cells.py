"""What a file says of a cell beyond its value."""

from dataclasses import dataclass


class Labelled(str):
    """The label of a code, as Stata, SPSS and R's haven keep them. It is a level that remembers its number."""

    code: float


@dataclass(frozen=True)
class Unreadable:
    """Stands for each cell of a column that could not be read. A model that uses the column is refused."""

    cause: str
