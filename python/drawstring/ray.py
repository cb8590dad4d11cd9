"""Reads, writes and compactions on a Ray cluster.

The driver plans and commits, and Ray runs the engine's tasks. Of a dataset the driver sees only a small sample. Every
node needs this package, and must reach the table under the same location.
"""

import random
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.exceptions import RayTaskError

from . import _native
from ._errors import ConflictError, DrawstringError, InputError
from ._input import Operation
from ._query import Origin, Query, reading
from ._reports import Commit, ServiceReport, parse
from ._table import Table

__all__ = ["compact", "read", "write"]

_SHARDS_PER_CPU = 4
_SAMPLED_ROWS_PER_SHARD = 32
_task: Callable[[Callable[..., Any]], Any] = ray.remote


def read(source: Table | Query) -> ray.data.Dataset:
    """The rows of a table, or of a snapshot or time-travel query on it, with one task for each file group."""
    query = source.read() if isinstance(source, Table) else source
    tasks = [{"task": task} for task, _ in sorted(query._native.tasks(), key=lambda task: -task[1])]
    if not tasks:
        return ray.data.from_arrow(query.schema.empty_table())
    planned: Any = ray.data.from_items(tasks, override_num_blocks=len(tasks))
    return planned.map_batches(_read_groups, batch_size=1, batch_format="pyarrow", fn_args=[query._origin])


def write(
    table: Table,
    dataset: ray.data.Dataset,
    operation: Operation = "upsert",
    *,
    shards: int | None = None,
    retries: int = 3,
) -> Commit:
    """Writes a dataset in one commit, and up to `retries` times more after a conflict.

    Rows are shuffled into `shards` parts, by default four for each CPU of the cluster, and from there to their file
    groups. Between rows with one key and one ordering value, the later block wins.
    """
    dataset = dataset.materialize()
    count = max(1, shards or _SHARDS_PER_CPU * int(ray.cluster_resources().get("CPU", 1)))
    blocks, share = dataset.to_arrow_refs(), _SAMPLED_ROWS_PER_SHARD * count / max(1, dataset.count())
    samples = ray.get([_sample_of.remote(block, share) for block in blocks])
    # Ray gives an empty block no columns.
    filled = [(block, sample) for block, sample in zip(blocks, samples, strict=True) if sample.num_columns]
    if not filled:
        raise InputError("the dataset has no rows and no columns", "invalid_input")
    try:
        schema = pa.unify_schemas([sample.schema for _, sample in filled], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the dataset's blocks disagree: {error}", "invalid_input") from error
    blocks, samples = [block for block, _ in filled], [sample for _, sample in filled if sample.num_rows]
    for attempt in range(retries):
        try:
            return _write_once(table, blocks, schema, samples, operation, count)
        except ConflictError:
            time.sleep(random.random() * 2**attempt)
    return _write_once(table, blocks, schema, samples, operation, count)


def compact(table: Table) -> list[ServiceReport]:
    """Runs the pending compactions that nobody else is running, and a new one if logs are left."""
    reports: list[ServiceReport] = []
    was_pending = {instant.time for instant in table.timeline(archived=False) if instant.state != "completed"}
    while compaction := _native.Compaction.begin(table._table):
        with _ending(compaction) as running:
            running += [_compact_slice.remote(table._origin, task) for task in compaction.tasks]
            reports.append(parse(ServiceReport, compaction.commit(ray.get(running))))
        if reports[-1].instant not in was_pending:
            break
    return reports


def _write_once(
    table: Table, blocks: list[Any], schema: pa.Schema, samples: list[pa.Table], operation: Operation, shards: int
) -> Commit:
    origin, driver = table._origin, _native.Write(table._table, operation, schema, shards)
    with _ending(driver) as running:
        job, split = driver.job(samples), _split_block.options(num_returns=shards + 1)
        parts = [split.remote(origin, job, number, block) for number, block in enumerate(blocks)]
        # The last part has only the checksums of the others, so the driver can learn of a bad row without any rows.
        running += [of_block.pop() for of_block in parts]
        by_shard = zip(zip(*ray.get(running), strict=True), zip(*parts, strict=True), strict=True)
        routers = [_route_shard.remote(origin, job, sums, *of_shard) for sums, of_shard in by_shard]
        running += routers
        routed = [list(router) for router in routers]
        ray.get([router.completed() for router in routers])
        routings, sums = zip(*ray.get([of_shard[-1] for of_shard in routed]), strict=True)
        writers = [
            _write_group.remote(origin, task, [sums[s][n] for s, n in parcels], *(routed[s][n] for s, n in parcels))
            for task, parcels in driver.plan(list(routings))
        ]
        running += writers
        return parse(Commit, driver.commit(ray.get(writers)))


@contextmanager
def _ending(work: _native.Write | _native.Compaction) -> Iterator[list[Any]]:
    """After a failure, stops the tasks in the list and removes their files."""
    running: list[Any] = []
    try:
        yield running
    except BaseException as error:
        for task in running:
            ray.cancel(task)
        work.abort()
        if isinstance(error, RayTaskError) and isinstance(error.cause, DrawstringError):
            raise error.cause from error
        raise


def _worker(origin: Origin) -> _native.Worker:
    # A task has one CPU. With threads fixed, a retry on another node also cuts its rows into the same parcels.
    location, options = origin
    return _native.Worker(_native.Table.open(location, options | {"drawstring.threads": "1"}, []))


def _verified(buffers: tuple[pa.Buffer, ...], checksums: Iterable[int]) -> Iterator[bytes]:
    """Ray rebuilds what it has lost, and a block may then have other rows than those that the write was planned for."""
    if [zlib.crc32(buffer) for buffer in buffers] != list(checksums):
        raise ConflictError("Ray rebuilt a lost block of the dataset with other rows", "conflict")
    return map(bytes, buffers)


def _read_groups(tasks: Any, origin: Origin) -> Iterator[pa.Table]:
    for task in tasks["task"].to_pylist():
        with reading(_worker(origin).read(task)) as batches:
            yield from (pa.Table.from_batches([batch]) for batch in batches)


@_task
def _sample_of(block: pa.Table, share: float) -> pa.Table:
    count = min(block.num_rows, round(block.num_rows * share))
    return block.take(pa.array(random.sample(range(block.num_rows), count), pa.int64()))


@_task
def _split_block(origin: Origin, job: str, number: int, block: pa.Table) -> list[pa.Buffer | list[int]]:
    parts = _worker(origin).split(job, number, block)
    # Unlike bytes, a buffer stays in Ray's shared memory until the task that takes it gets to it.
    return [*map(pa.py_buffer, parts), [zlib.crc32(part) for part in parts]]


@_task
def _route_shard(origin: Origin, job: str, checksums: Iterable[int], *parts: pa.Buffer) -> Iterator[Any]:
    """Gives the parcels, and then their routing with their checksums."""
    routing, parcels = _worker(origin).route(job, _verified(parts, checksums))
    made = []
    for encoded in (parcel.encode() for parcel in parcels):
        made.append(zlib.crc32(encoded))
        yield pa.py_buffer(encoded)
    yield routing, made


@_task
def _write_group(origin: Origin, task: str, checksums: Iterable[int], *parcels: pa.Buffer) -> bytes:
    return _worker(origin).write(task, _verified(parcels, checksums))


@_task
def _compact_slice(origin: Origin, task: str) -> bytes:
    return _worker(origin).compact(task)
