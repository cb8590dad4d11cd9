"""One exception type for each exit status of the `drawstring` command."""

from typing import ClassVar


class DrawstringError(Exception):
    """`kind` tells causes of one type apart, such as "table_not_found" or "cleaned"."""

    exit_status: ClassVar[int]

    def __init__(self, message: str, kind: str = "other", instant: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.instant = instant


class ViolationError(DrawstringError):
    """A validator rejected the write, and nothing was committed."""

    exit_status = 1


class InputError(DrawstringError, ValueError):
    """An argument, an option or a row is wrong, or asks for what the table cannot give."""

    exit_status = 2


class ConflictError(DrawstringError):
    """Another writer or service got in the way. Nothing was committed, and a retry is safe."""

    exit_status = 3


class StorageError(DrawstringError):
    """Storage failed, or the table is damaged."""

    exit_status = 4


class UnknownOutcomeError(DrawstringError):
    """The commit may or may not appear. Look for `instant` on the timeline."""

    exit_status = 5


def for_status(status: int, message: str, kind: str, instant: str | None) -> DrawstringError:
    types = (ViolationError, InputError, ConflictError, StorageError, UnknownOutcomeError)
    return next(each for each in types if each.exit_status == status)(message, kind, instant)
