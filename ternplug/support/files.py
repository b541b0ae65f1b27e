"""Writing a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` unless the block raises.

    The temporary file has the same name as `path`. As with a plain write, a symbolic link is
    followed and an existing file keeps its permissions.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    target = path.resolve()
    try:
        folder = TemporaryDirectory(prefix=".ternplug-", dir=target.parent)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}: {target.parent}") from None
    with folder:
        temporary = Path(folder.name, path.name)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Call `write(path)`, and raise an `OSError` if the file was cut short.

    This serves writers that ignore the failure of their last write. The check writes a second copy,
    and adds a byte to it. A file that a size limit has cut cannot grow by a byte. One that a full
    disk has cut leaves no room for a copy, and if room has come free since, the copy is longer.
    """
    write(path)
    size = path.stat().st_size
    with TemporaryDirectory(dir=path.parent) as folder:
        second = Path(folder, path.name)
        write(second)
        with second.open("ab") as file:
            file.write(b"\0")
            file.flush()
            os.fsync(file.fileno())
        if second.stat().st_size != size + 1:
            raise OSError(errno.ENOSPC, "the file was cut short, as on a full disk")
