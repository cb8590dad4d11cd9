"""Reads, writes and maintains Apache Hudi tables, with no JVM. Start at `Table`."""

from ._errors import ConflictError, DrawstringError, InputError, StorageError, UnknownOutcomeError, ViolationError
from ._input import Files
from ._native import __version__
from ._query import Query, Snapshot
from ._reports import CheckReport, Commit, Description, Finding, Instant, PendingWork, Savepoint, ServiceReport, Setting
from ._table import Table, check
from ._transaction import Transaction

__all__ = [
    "CheckReport",
    "Commit",
    "ConflictError",
    "Description",
    "DrawstringError",
    "Files",
    "Finding",
    "InputError",
    "Instant",
    "PendingWork",
    "Query",
    "Savepoint",
    "ServiceReport",
    "Setting",
    "Snapshot",
    "StorageError",
    "Table",
    "Transaction",
    "UnknownOutcomeError",
    "ViolationError",
    "__version__",
    "check",
]
