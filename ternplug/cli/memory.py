"""Telling a lack of memory from other errors, however a library reports it."""

import errno
import re

# Compiled libraries pass on the words of their allocator, in error types of their own.
_FAILED_ALLOCATION = re.compile(
    r"bad[_ ]alloc|out of memory|cannot allocate memory|MemoryError", re.IGNORECASE
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether that is behind the error, which may have been raised again as another."""
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        # These two quote the user's names and values, which may hold any words.
        is_ours = type(error) is ValueError or isinstance(error, OSError)
        if not is_ours and _FAILED_ALLOCATION.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False
