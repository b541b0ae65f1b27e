"""Telling a lack of memory from other errors, however a library reports it."""

import errno
import re

# Compiled libraries pass on the words of their allocator, in error types of their own.
_FAILED_ALLOCATION = re.compile(
    r"bad[_ ]alloc|out of memory|cannot allocate memory|MemoryError", re.IGNORECASE
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether a lack of memory caused this error, or any error in its chain."""
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        # Errors of these two types quote the user's names and values, which may hold any words.
        quotes_user = type(error) is ValueError or isinstance(error, OSError)
        if not quotes_user and _FAILED_ALLOCATION.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False
