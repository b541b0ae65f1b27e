"""CatBoost's errors, turned into those that ternplug's callers expect."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from catboost import CatBoostError

from ternplug.errors import UnsupportedConfigError

# This matches the place in CatBoost's source that precedes a message, and the dump of all options
# that follows it.
_CLUTTER = re.compile(r'\S+\.(?:cpp|h):\d+: |\{"detailed_profile".*', re.DOTALL)


@contextmanager
def host_refusals() -> Iterator[None]:
    """Raise any `CatBoostError` of the block as an `UnsupportedConfigError`, without clutter."""
    try:
        yield
    except CatBoostError as error:
        message = " ".join(_CLUTTER.sub("", str(error)).split())
        raise UnsupportedConfigError(f"CatBoost refuses this: {message}") from error
