"""Reading Parquet files on the workers of a Dask cluster, one at a time, for `--scheduler`."""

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
from ternplug.cli.tuning import FILES_PER_WORKER_THREAD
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
    """Parquet files that stay on a cluster. A worker reads each one as a `Sheet`."""

    path: Path
    options: FileOptions
    files: list[str]
    client: Client

    def sample(self) -> tuple[Sheet, int]:
        """Return a sample from which to infer the columns' types, and the number of all rows."""
        table = self.as_collection(attrgetter("cells"), like=pd.DataFrame())
        with Cluster(self.client) as cluster:
            (source,) = sources.open_collections(cluster, [table])
            if not (n_rows := source.parts.n_rows):
                raise ValueError(f"{self.path} has no rows")
            rows = sources.line_up(source, {})
            cells = sources.fetch_sample(rows, RawRows(X=None)).X
        note = f"The figures are of a sample: {len(cells):,} of {n_rows:,} rows."
        notes = [] if rows.is_sample_whole else [note]
        return Sheet(self.path, self.options, cells.set_axis(rows.sampled + 1), notes), n_rows

    def as_collection(self, read: Callable[[Sheet], Any], like: Any) -> Any:
        """Return a lazy Dask collection with one partition for each file, made by `read`.

        `like` is what `read` returns for the sample, and gives the collection its types.
        """
        reader = dask.delayed(self._reader(read, if_empty=like.iloc[:0]), traverse=False)
        parts = [reader.read(file)[0] for file in self.files]
        return dd.from_delayed(parts, meta=like.iloc[:0], verify_meta=False)

    def map_files(self, read: Callable[[Sheet], pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield `read` of each file that has rows. Only a few results exist at a time."""
        n_at_once = FILES_PER_WORKER_THREAD * max(sum(self.client.nthreads().values()), 1)
        messages = []
        with Cluster(self.client) as cluster:
            reader = cluster.constant(self._reader(read, if_empty=None))
            for first in range(0, len(self.files), n_at_once):
                batch = self.files[first : first + n_at_once]
                futures = [cluster.submit(methodcaller("read", file), reader) for file in batch]
                for result, file_messages in cluster.gather(futures):
                    messages.append(file_messages)
                    if result is not None:
                        yield result
                cluster.release(futures)
        repeat_warnings(messages)

    def _reader(self, read: Callable[[Sheet], Any], if_empty: Any) -> "_FileReader":
        return _FileReader(self.options, self.path.is_dir(), read, if_empty)


@contextmanager
def open_remotely(address: str, path: Path, options: FileOptions) -> Iterator[RemoteSheet]:
    """Connect to the scheduler at `address`, or start a cluster if the address is "local"."""
    if not parquet.is_parquet(path):
        raise ValueError(f"--scheduler reads a Parquet file or a folder of them, not {path}")
    with reading_errors(path, options):
        files = parquet.list_files(path, options)
    with ExitStack() as stack:
        if address == "local":
            # By default Dask gives up on a worker that is slow to restart, and may then have none.
            stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}))
            cluster = LocalCluster(
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
                # Even without a dashboard the scheduler takes its port, and warns if that is in
                # use. Port 0 stands for any free port.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            )
            address = stack.enter_context(cluster)
        stack.enter_context(dask.config.set({"dataframe.convert-string": False}))
        try:
            yield RemoteSheet(path, options, files, stack.enter_context(Client(address)))
        except (KilledWorker, LostRowsError, NoWorkerError) as error:
            raise OSError(str(error)) from None


@dataclass(frozen=True, eq=False)
class _FileReader:
    """The task that a worker runs on each file."""

    options: FileOptions
    is_in_folder: bool
    of_sheet: Callable[[Sheet], Any]
    if_empty: Any

    def read(self, file: str) -> tuple[Any, list[str]]:
        """Return `of_sheet` of the file, or `if_empty` if it has no rows, and the warnings."""
        with reading_errors(Path(file), self.options):
            cells = parquet.read_files([file], self.is_in_folder)
        sheet = Sheet(Path(file), self.options, cells.set_axis(range(1, len(cells) + 1)), notes=[])
        try:
            with held_warnings() as messages:
                return self.of_sheet(sheet) if len(cells) else self.if_empty, messages
        except ValueError as error:
            raise ValueError(f"in {file}: {error}") from None
