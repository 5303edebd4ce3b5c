"""The formats that are read, and why a file of one of them cannot be."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from robfit.errors import RobfitError, listing


class FileType(NamedTuple):
    """A format: its suffixes, a pattern for a file's first bytes, its options, and any reader in pyreadstat."""

    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    options: tuple[str, ...] = ()
    readstat: str = ""

    def begins(self, raw: bytes) -> bool:
        """Whether a file begins as those of this format do."""
        return re.match(self.signature, raw, re.DOTALL) is not None


_GRID = ("decimal", "thousands", "header", "skip", "footer", "missing")
TEXT = FileType(
    "text", (".csv",), rb"\xff\xfe|\xfe\xff|[^\0-\x08\x0e-\x1a]{1,400}(\Z|(?<=.{400}))", ("sep", "encoding", *_GRID)
)
WORKBOOK = FileType(
    "workbook", (".xlsx", ".xls", ".ods", ".xlsm", ".xlsb"), rb"PK\x03\x04|\xd0\xcf\x11\xe0", ("sheet", *_GRID)
)
R_DATA = FileType(
    "R data",
    (".rds", ".rda", ".rdata"),
    rb"(RD[XAB][23]\n)?([XB]\n[\0\x02\x03]|A\r?\n[23]\r?\n)",
    ("table", "encoding"),
)
STATA = FileType("Stata", (".dta",), rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", ("encoding",), "read_dta")
SPSS = FileType("SPSS", (".sav", ".zsav"), rb"\$FL[23]", ("encoding",), "read_sav")
SPSS_PORTABLE = FileType("SPSS portable", (".por",), rb".{0,200}SPSS PORT FILE", (), "read_por")
SAS = FileType("SAS", (".sas7bdat",), rb"\0{12}\xc2\xea\x81\x60", ("encoding",), "read_sas7bdat")
SAS_TRANSPORT = FileType("SAS transport", (".xpt",), rb"HEADER RECORD\*{7}LIB", ("encoding",), "read_xport")
PARQUET = FileType("Parquet", (".parquet", ".pq"), rb"PAR[1E]")
FEATHER = FileType("Feather", (".feather", ".arrow"), rb"ARROW1|FEA1|\xff{4}")
GZIP = FileType("gzip", (".gz",), rb"\x1f\x8b")
BZIP2 = FileType("bzip2", (".bz2",), rb"BZh[1-9]")
XZ = FileType("xz", (".xz",), rb"\xfd7zXZ\0")
ZIP = FileType("zip", (".zip",), rb"PK(\x03\x04|\x05\x06)")

_BINARY = (WORKBOOK, R_DATA, STATA, SPSS, SPSS_PORTABLE, SAS, SAS_TRANSPORT, PARQUET, FEATHER, GZIP, BZIP2, XZ, ZIP)
_UNSUPPORTED = {".json", ".jsonl", ".pkl", ".pickle", ".html", ".numbers", ".tar", ".zst", ".7z"}
NO_MEMORY = "there is not enough memory to read it; unless it is damaged, save the part that you need"


def file_type(path: Path) -> FileType:
    """The format that a name's last suffix gives."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise RobfitError(f"{suffix} files are not supported; save the table as CSV, or pass a data frame")
    return next((kind for kind in _BINARY if suffix in kind.suffixes), TEXT)


def mistaken(raw: bytes) -> RobfitError | None:
    """The error for a file that begins as a binary format does, and is not named so."""
    if not (found := [kind for kind in _BINARY if kind.begins(raw)]):
        return None
    names = " or ".join(kind.name for kind in found)
    suffixes = listing(suffix for kind in found for suffix in kind.suffixes[:3]).replace(" and ", " or ")
    return RobfitError(f"its content is in {names} format, which its name does not say; end its name with {suffixes}")


def check_signature(raw: bytes, kind: FileType) -> None:
    """Refuse a file that is not in the format that its name gives, saying what it is."""
    if kind.begins(raw):
        return
    if not raw:
        raise RobfitError("it is empty; save the table again")
    if error := mistaken(raw):
        raise error
    if TEXT.begins(raw):
        start = raw[:40].decode(errors="replace")
        raise RobfitError(
            f"it is not in {kind.name} format, but is text that begins {start!r}; if that is the table, end its "
            "name with .csv, and otherwise save or download it again"
        )
    raise RobfitError(f"it does not begin as {kind.name} files do; it is damaged, or in a format that is not read")


def damaged(kind: FileType, detail: str) -> RobfitError:
    """The error for a file that begins well and cannot be read to its end."""
    return RobfitError(
        f"the {kind.name} file is damaged or cut short, or uses a feature that is not read "
        f"({' '.join(detail.split())[:200]}); save or download it again"
    )


@contextmanager
def reading(kind: FileType) -> Iterator[None]:
    """Report a library's failure, whatever its type, in the library's words."""
    try:
        yield
    except RobfitError:
        raise
    except MemoryError:
        raise RobfitError(NO_MEMORY) from None
    except Exception as error:
        raise damaged(kind, str(error) or type(error).__name__) from None
