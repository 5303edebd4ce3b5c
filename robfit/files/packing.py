"""A file's bytes. A compressed file or an archive is unpacked only once its size is known to be within the limit."""

import bz2
import gzip
import io
import lzma
import os
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

from robfit.errors import RobfitError, listing, suggestion
from robfit.files.filetypes import BZIP2, GZIP, R_DATA, TEXT, XZ, ZIP, FileType, check_signature, file_type, reading
from robfit.files.limits import check_unpacked

_COMPRESSIONS: dict[FileType, Callable[[io.BytesIO], Any]] = {GZIP: gzip.open, BZIP2: bz2.open, XZ: lzma.open}
_BLOCK_BYTES = 1 << 20
CONTENTS_READ: set[int] = set()
"""The hash of each text that this process has read. Unlike a name, it identifies a file that came through a pipe."""


def load(name: str) -> tuple[bytes, FileType]:
    """A file's bytes, unpacked, and the format that its suffix gives."""
    if name == "-":
        return sys.stdin.buffer.read(), TEXT
    if "://" in name:
        raise RobfitError("it is an address; download the file and give its path")
    path = Path(os.path.expanduser(name))
    raw, kind = _content(path), file_type(path)
    if kind in (ZIP, *_COMPRESSIONS):
        check_signature(raw, kind)
        raw, inner = _only_member(raw) if kind is ZIP else (_decompress(raw, kind), path.stem)
        kind = file_type(Path(inner))
    if kind in (ZIP, *_COMPRESSIONS):
        raise RobfitError("it is packed twice; unpack it and give the path of the file inside")
    if kind is R_DATA and (packing := next((each for each in _COMPRESSIONS if each.begins(raw)), None)):
        raw = _decompress(raw, packing)
    if kind is not TEXT:
        check_signature(raw, kind)
    return raw, kind


def _content(path: Path) -> bytes:
    """A file's bytes."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        hint = suggestion(path.name, neighbours)
        raise RobfitError(
            f"there is no such file; {hint if hint.endswith('?') else 'check its name and folder'}"
        ) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise RobfitError(f"{reason.lower()}; give the path of a readable data file") from None


def _decompress(raw: bytes, kind: FileType) -> bytes:
    """A compressed file's content. These formats do not state its size, so a first pass counts it and keeps nothing."""
    with reading(kind), _COMPRESSIONS[kind](io.BytesIO(raw)) as stream:
        while stream.read(_BLOCK_BYTES):
            check_unpacked(stream.tell())
        size = stream.tell()
        stream.seek(0)
        return stream.read(size)


def archive_size(archive: ZipFile) -> int:
    """The bytes that an archive says it unpacks to, which must be within the limit."""
    size = sum(member.file_size for member in archive.infolist())
    check_unpacked(size)
    return size


def _only_member(raw: bytes) -> tuple[bytes, str]:
    """The content and name of the one file in a zip archive, hidden files aside."""
    with reading(ZIP), ZipFile(io.BytesIO(raw)) as archive:
        archive_size(archive)
        files = [member for member in archive.infolist() if not member.is_dir()]
        files = [member for member in files if not PurePosixPath(member.filename).name.startswith(".")]
        if not files:
            raise RobfitError("the archive holds no file; save the table again")
        if len(files) > 1:
            names = listing(repr(member.filename) for member in files)
            raise RobfitError(f"the archive holds {names}; unpack it and give the path of one file")
        with archive.open(files[0]) as stream:
            return stream.read(files[0].file_size), files[0].filename
