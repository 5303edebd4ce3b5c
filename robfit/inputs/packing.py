"""Compressed files and archives, unpacked only once their size is known to be within the limit."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZipFile

from robfit.errors import RobfitError, listing
from robfit.inputs.filetypes import BZIP2, GZIP, XZ, ZIP, FileType, reading
from robfit.inputs.limits import check_unpacked

COMPRESSIONS: dict[FileType, Callable[[io.BytesIO], Any]] = {GZIP: gzip.open, BZIP2: bz2.open, XZ: lzma.open}
_BLOCK_BYTES = 1 << 20


def decompress(raw: bytes, kind: FileType) -> bytes:
    """A compressed file's content. These formats do not state its size, so a first pass counts it and keeps nothing."""
    with reading(kind):
        size = 0
        with COMPRESSIONS[kind](io.BytesIO(raw)) as stream:
            while block := stream.read(_BLOCK_BYTES):
                size += len(block)
                check_unpacked(size)
            stream.seek(0)
            return stream.read(size)


def archive_size(archive: ZipFile) -> int:
    """The bytes that an archive says it unpacks to, which must be within the limit."""
    size = sum(member.file_size for member in archive.infolist())
    check_unpacked(size)
    return size


def only_member(raw: bytes) -> tuple[bytes, str]:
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
