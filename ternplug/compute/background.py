"""Compiling kernels in a second process, so that the first fit on a machine can use two cores.

numba compiles under one lock, so a thread would not do. The other process leaves its code in the
cache on disk. If it fails in any way, this process finds nothing there and compiles for itself.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba

# The process ends without Python's clean-up, which would take most of a second.
_PROGRAM = """
import os, pickle, sys
kernel, types = pickle.load(sys.stdin.buffer)
kernel.compile(types)
os._exit(0)
"""


@contextmanager
def compiling_meanwhile(kernel: Any, *examples: Any) -> Iterator[None]:
    """Have another process compile a kernel for arguments like these, while the block runs."""
    with ExitStack() as cleanup:
        process = None
        # The executable of a frozen or embedded program is no Python, and would start that program.
        if Path(sys.executable or "").name.lower().startswith("python"):
            with suppress(OSError):
                process = _start(
                    pickle.dumps((kernel, tuple(map(numba.typeof, examples)))), cleanup
                )
        yield
        if process is not None:
            process.wait()


def _start(job: bytes, cleanup: ExitStack) -> subprocess.Popen[bytes]:
    """Start the process, which `cleanup` ends."""
    paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    settings = {"NUMBA_CACHE_DIR": numba.config.CACHE_DIR, "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | paths | settings,
    )
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(job)
    return process
