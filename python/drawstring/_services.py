"""A table's maintenance: services, undoing, erasing, repairing and indexes."""

import re
from collections.abc import Iterable
from typing import Literal

from . import _native
from ._errors import InputError
from ._input import Options, names, texts
from ._query import Snapshot
from ._reports import Erasure, Index, Instant, Remedy, Savepoint, ServiceReport, Synced, parse
from ._sql import Time, time_text

PlannedService = Literal["compaction", "log_compaction", "clustering", "clean"]
IndexKind = Literal[
    "files", "column_stats", "partition_stats", "bloom_filters", "record_index", "secondary", "expression"
]


class Services(Snapshot):
    """A service gives one report for each piece of work, so none if there was nothing to do.

    With `dry_run` it changes nothing, and says what it would do. Its `options` hold for that call only.
    """

    _table: _native.Table

    def _service(
        self, step: str, name: str, options: Options | None = None, instant: str | None = None, comment: str = ""
    ) -> list[ServiceReport]:
        location, given = self._origin
        table = _native.Table.open(location, given | texts(options), []) if options else self._table
        return [parse(ServiceReport, each) for each in table.service(step, name, instant, comment)]

    def _run(
        self, name: str, dry_run: bool, options: Options | None = None, instant: str | None = None, comment: str = ""
    ) -> list[ServiceReport]:
        return self._service("preview" if dry_run else "run", name, options, instant, comment)

    def compact(
        self, *, logs_only: bool = False, dry_run: bool = False, options: Options | None = None
    ) -> list[ServiceReport]:
        """Merges the logs of a merge-on-read table into new base files, or with `logs_only` into one log each."""
        return self._run("log_compaction" if logs_only else "compaction", dry_run, options)

    def cluster(
        self,
        sort_by: str | Iterable[str] = (),
        *,
        layout: Literal["linear", "z-order", "hilbert"] | None = None,
        target_size: int | None = None,
        dry_run: bool = False,
        options: Options | None = None,
    ) -> list[ServiceReport]:
        """Rewrites small files as ones of `target_size` bytes, sorted by columns that `layout` combines."""
        chosen = {
            "hoodie.clustering.plan.strategy.sort.columns": ",".join(names(sort_by)) or None,
            "hoodie.layout.optimize.strategy": layout,
            "hoodie.clustering.plan.strategy.target.file.max.bytes": target_size,
        }
        given = {key: value for key, value in chosen.items() if value is not None}
        return self._run("clustering", dry_run, {**(options or {}), **given})

    def clean(
        self,
        *,
        keep_commits: int | None = None,
        keep_versions: int | None = None,
        keep_hours: int | None = None,
        dry_run: bool = False,
        options: Options | None = None,
    ) -> list[ServiceReport]:
        """Deletes old files and rolls back failed writes, as a vacuum does.

        In place of the table's retention it keeps what the last `keep_commits` commits need, `keep_versions` slices of
        each file group, or what the commits of the last `keep_hours` need.
        """
        retentions = [
            ("KEEP_LATEST_COMMITS", "hoodie.clean.commits.retained", keep_commits),
            ("KEEP_LATEST_FILE_VERSIONS", "hoodie.clean.fileversions.retained", keep_versions),
            ("KEEP_LATEST_BY_HOURS", "hoodie.clean.hours.retained", keep_hours),
        ]
        chosen: list[Options] = [
            {"hoodie.clean.policy": policy, key: kept} for policy, key, kept in retentions if kept is not None
        ]
        if len(chosen) > 1:
            raise InputError("give only one of keep_commits, keep_versions and keep_hours", "invalid_input")
        return self._run("clean", dry_run, {**(options or {}), **(chosen[0] if chosen else {})})

    def archive(self, *, dry_run: bool = False, options: Options | None = None) -> list[ServiceReport]:
        """Moves old instants from the active timeline to the history."""
        return self._run("archive", dry_run, options)

    def schedule(self, service: PlannedService, options: Options | None = None) -> ServiceReport | None:
        """Publishes a plan for any process to `execute`."""
        return next(iter(self._service("schedule", service, options)), None)

    def execute(self, service: PlannedService, options: Options | None = None) -> list[ServiceReport]:
        """Carries out the pending plans of a service, and makes no new one."""
        return self._service("execute", service, options)

    def wait_for_services(self) -> None:
        """Waits for the services that commits started in the background."""
        self._table.wait_for_services()

    def timeline(self, *, archived: bool = True) -> list[Instant]:
        """The instants in order of requested time, with those that are pending or write no rows."""
        return [parse(Instant, each) for each in self._table.timeline(archived)]

    def rollback(self, instant: str | None = None, *, dry_run: bool = False) -> list[ServiceReport]:
        """Undoes a pending instant, or every pending write whose heartbeat has expired."""
        return self._run("rollback", dry_run, instant=instant)

    def _commit_at(self, time: Time | None) -> str | None:
        """An instant time stands for itself, and any other time for the last commit that had completed by then."""
        if time is None or isinstance(time, str) and time.isdigit():
            return time
        completion = self.read(since="earliest", until=time).checkpoint
        found = [each.time for each in self.timeline() if completion and each.completion == completion]
        if not found:
            raise InputError(f"the table had no commit by {time}", "invalid_input")
        return found[0]

    def savepoint(self, instant: Time | None = None, comment: str = "", *, dry_run: bool = False) -> ServiceReport:
        """Protects the snapshot at a commit or a time from cleaning, by default the newest."""
        return self._run("savepoint", dry_run, instant=self._commit_at(instant), comment=comment)[0]

    def savepoints(self) -> list[Savepoint]:
        """The protected commits."""
        return [parse(Savepoint, each) for each in self._table.savepoints()]

    def delete_savepoint(self, instant: Time, *, dry_run: bool = False) -> ServiceReport:
        """Ends the protection of the snapshot at a commit or a time."""
        return self._run("delete_savepoint", dry_run, instant=self._commit_at(instant))[0]

    def restore(self, target: Time, *, dry_run: bool = False) -> ServiceReport:
        """Undoes every later commit. The files of `target`, a commit or a time, must still be there."""
        return self._run("restore", dry_run, instant=time_text(target))[0]

    def erase(self, predicate: str, *, dry_run: bool = False) -> Erasure:
        """Deletes the rows that pass the SQL `predicate`, and then every stored value that is not in a current row.

        That ends the table's history. If the call is interrupted, making it again finishes the work.
        """
        return parse(Erasure, self._table.erase(predicate, dry_run))

    def sync(self, to: str | Iterable[str] = (), *, full: bool = False) -> list[Synced]:
        """Lists the table in catalogs, under names such as `glue://DB.TABLE`, or by default those of `drawstring.sync.to`.

        With `full` it compares every partition, and not only those that have changed since the last sync.
        """
        return [parse(Synced, each) for each in self._table.sync(names(to), full)]

    def repair(self, *, dry_run: bool = False) -> list[Remedy]:
        """Clears dead instants, sets damaged files aside, rebuilds a wrong metadata table and resolves duplicate keys."""
        return [parse(Remedy, each) for each in self._table.repair(dry_run)]

    def indexes(self) -> list[Index]:
        """The indexes in the metadata table."""
        return [parse(Index, each) for each in self._table.indexes()]

    def create_index(
        self, kind: IndexKind, column: str | None = None, *, function: str | None = None, name: str | None = None
    ) -> list[str]:
        """Builds an index and those that it needs, while writers go on. Returns the names of those built.

        A "secondary" index takes a `column`, and an "expression" index also a `function` such as "lower" or "year".
        """
        if name is None and column is not None:
            name = re.sub(r"\W", "_", f"{function}_{column}" if function else str(column), flags=re.ASCII)
        return self._table.create_index({"kind": kind, "column": column, "function": function, "name": name})

    def drop_index(self, name: str) -> list[str]:
        """Drops an index and those that need it, and returns their names."""
        return self._table.drop_index(name)
