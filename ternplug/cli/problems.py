"""Gathering all of a file's problems, so that one run shows them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self


class ProblemsError(ValueError):
    """Several problems. Each of the `args` is the message of one."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class Problems:
    """A block at whose end the errors that were noted in it are raised together."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Note a `ValueError` of the block, and go on after it."""
        try:
            yield
        except ValueError as error:
            self._messages |= dict.fromkeys(messages_of(error))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            self._messages |= dict.fromkeys(messages_of(error))
        if self._messages and isinstance(error, ValueError | None):
            raise ProblemsError(*self._messages) from None


def messages_of(error: Exception) -> Sequence[str]:
    return error.args if isinstance(error, ProblemsError) else [str(error)]
