"""`--scheduler`: Parquet files that the workers of a Dask cluster read, one at a time."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

import pandas as pd

from ternplug.cli import parquet
from ternplug.cli.options import FileOptions
from ternplug.cli.sheets import Sheet, reading_errors
from ternplug.errors import held_warnings
from ternplug.host import RawRows

try:
    import dask
    import dask.dataframe as dd
    from distributed import Client, KilledWorker, LocalCluster
    from distributed.scheduler import NoWorkerError
except ImportError as error:
    raise ModuleNotFoundError("--scheduler needs Dask: pip install 'ternplug[dask]'") from error

from ternplug.backends.dask import sources
from ternplug.backends.dask.scoring import repeat_warnings
from ternplug.backends.dask.tasks import Cluster, LostRowsError


@dataclass(frozen=True, eq=False)
class RemoteSheet:
    path: Path
    options: FileOptions
    files: list[str]
    client: Client

    def sample(self) -> tuple[Sheet, int]:
        """The rows by which the columns are typed, and the number of all rows."""
        table = self.lazily(attrgetter("cells"), pd.DataFrame())
        with Cluster(self.client) as cluster:
            (source,) = sources.open_collections(cluster, [table])
            if not (n_rows := source.parts.n_rows):
                raise ValueError(f"{self.path} has no rows")
            rows = sources.line_up(source, {})
            cells = sources.fetch_sample(rows, RawRows(None)).X
        note = f"The figures are of a sample: {len(cells):,} of {n_rows:,} rows."
        notes = () if rows.is_sample_whole else (note,)
        return Sheet(self.path, self.options, cells.set_axis(rows.sampled + 1), notes), n_rows

    def lazily(self, read: Callable[[Sheet], Any], like: Any) -> Any:
        """`read` of each file, as a collection. `like` is what it gives for the sample."""
        reader = dask.delayed(self._reader(read, like.iloc[:0]), traverse=False)
        parts = [reader.read(file)[0] for file in self.files]
        return dd.from_delayed(parts, meta=like.iloc[:0], verify_meta=False)

    def in_turn(self, read: Callable[[Sheet], pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """`read` of each file with rows. Only a few results exist at a time."""
        n_at_once, messages = 2 * max(sum(self.client.nthreads().values()), 1), []
        with Cluster(self.client) as cluster:
            reader = cluster.constant(self._reader(read, None))
            for first in range(0, len(self.files), n_at_once):
                batch = self.files[first : first + n_at_once]
                futures = [cluster.submit(methodcaller("read", file), reader) for file in batch]
                for result, own in cluster.gather(futures):
                    messages.append(own)
                    yield from () if result is None else (result,)
                cluster.release(futures)
        repeat_warnings(messages)

    def _reader(self, read: Callable[[Sheet], Any], if_empty: Any) -> "_FileReader":
        return _FileReader(self.options, self.path.is_dir(), read, if_empty)


@contextmanager
def open_remotely(address: str, path: Path, options: FileOptions) -> Iterator[RemoteSheet]:
    if not parquet.is_parquet(path):
        raise ValueError(f"--scheduler reads a Parquet file or a folder of them, not {path}")
    with reading_errors(path, options):
        files = parquet.list_files(path, options)
    with ExitStack() as stack:
        if address == "local":
            # Or it gives up a lost worker that is slow to restart, and may be left with none.
            stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}))
            quiet = {"dashboard_address": None, "silence_logs": logging.CRITICAL}
            # Even without a dashboard the scheduler takes its port, and warns if that is in use.
            any_port = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
            address = stack.enter_context(LocalCluster(host="127.0.0.1", **quiet, **any_port))
        stack.enter_context(dask.config.set({"dataframe.convert-string": False}))
        try:
            yield RemoteSheet(path, options, files, stack.enter_context(Client(address)))
        except (KilledWorker, LostRowsError, NoWorkerError) as error:
            raise OSError(str(error)) from None


@dataclass(frozen=True, eq=False)
class _FileReader:
    options: FileOptions
    is_in_folder: bool
    of_sheet: Callable[[Sheet], Any]
    if_empty: Any

    def read(self, file: str) -> tuple[Any, list[str]]:
        """With its warnings."""
        with reading_errors(Path(file), self.options):
            cells = parquet.read_files([file], self.is_in_folder)
        sheet = Sheet(Path(file), self.options, cells.set_axis(range(1, len(cells) + 1)), ())
        try:
            with held_warnings() as messages:
                return self.of_sheet(sheet) if len(cells) else self.if_empty, messages
        except ValueError as error:
            raise ValueError(f"in {file}: {error}") from None
