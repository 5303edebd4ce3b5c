"""Running a compiled reader in a process of its own.

On a damaged file ReadStat, calamine and Arrow may crash, loop or allocate without bound, which no handler
in the same process could survive. Their warnings stay in that process too.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from robfit.errors import RobfitError
from robfit.files.filetypes import NO_MEMORY, FileType, damaged, reading
from robfit.files.limits import MAX_UNPACKED_BYTES

T = TypeVar("T")

# Time to start Python on a busy machine, and then a rate some hundred times below the readers' own.
_LEAST_SECONDS = 20.0
_BYTES_A_SECOND = 50_000
# A number takes 6 bytes in the tightest workbook, and about 120 on its way to a list of rows.
_MEMORY_A_BYTE = 30


def isolated(kind: FileType, size: int, function: Callable[..., T], *arguments: Any) -> T:
    """``function(*arguments)``, with the time and memory that are due to a file of `size` bytes."""
    seconds = _LEAST_SECONDS + size / _BYTES_A_SECOND
    request = (kind, MAX_UNPACKED_BYTES + _MEMORY_A_BYTE * size, function, arguments)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-W", "ignore", "-m", __name__],
            input=pickle.dumps(request),
            capture_output=True,
            timeout=seconds,
            env=environment,
        )
    except subprocess.TimeoutExpired:
        raise damaged(kind, f"its reader had not finished after {seconds:.0f} seconds") from None
    except OSError as error:
        raise RobfitError(f"the process that reads {kind.name} files could not be started ({error})") from None
    if child.returncode:
        complaint = child.stderr.decode(errors="replace").strip()
        if "memory allocation" in complaint or "MemoryError" in complaint:
            raise RobfitError(NO_MEMORY)
        raise damaged(kind, f"its reader crashed with status {child.returncode} {complaint[-150:]}".strip())
    answer = pickle.loads(child.stdout)
    if isinstance(answer, RobfitError):
        raise answer
    return answer


def _limit_memory(size: int) -> None:
    """Have allocations past `size` bytes fail, on the one system that enforces it, and a crash leave no file."""
    if sys.platform == "linux":
        import resource

        given = [limit for limit in resource.getrlimit(resource.RLIMIT_DATA) if limit != resource.RLIM_INFINITY]
        size = min([size, *given])
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _serve() -> None:
    """Answer the request on standard input."""
    with os.fdopen(os.dup(1), "wb") as channel:
        # Whatever a library prints must not get into the answer.
        os.dup2(2, 1)
        kind, memory, function, arguments = pickle.load(sys.stdin.buffer)
        _limit_memory(memory)
        try:
            with reading(kind):
                answer = function(*arguments)
        except RobfitError as error:
            answer = error
        pickle.dump(answer, channel, protocol=5)


if __name__ == "__main__":
    _serve()
