"""The memory, disk and machines that a large job may use."""

import gc
import hashlib
import math
import operator
import shutil
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.core.locking import hold_lock
from mfn3d.core.memory_map import Columns
from mfn3d.core.progress import Progress
from mfn3d.execution.cluster import Cluster
from mfn3d.execution.column_store import ColumnStore, PartMetadata

DEFAULT_MEMORY_FRACTION = 0.25  # of the machine's memory; Blender and a browser are probably running too
MIN_MEMORY_BYTES = 1e9  # less leaves almost nothing above BASELINE_MEMORY_BYTES
BASELINE_MEMORY_BYTES = 0.7e9  # torch, Numba and their compiled code
BYTES_PER_POINT = 1200  # at the peak of fitting and meshing
INTERIOR_FRACTION = 0.55  # of the points in memory; the others are in the region's margin
MAX_REGION_POINT_COUNT = 2_000_000  # larger regions are no faster, and a killed run loses more work
MIN_REGION_POINT_COUNT = 50_000  # smaller regions are mostly margin
MIN_CLUSTER_REGION_COUNT = 16  # keeps all workers busy
STAGE_DIRECTORY_PREFIX = "mfn3d-stage-"
LOCK_FILE_NAME = ".mfn3d-lock"

type Task = Callable[[], tuple[Columns, PartMetadata]]  # picklable, and contains all of its inputs


@dataclass
class Resources:
    """`memory` is the limit in bytes for each process. `cluster` is the address of a Dask scheduler.

    Intermediate results go in the directory `folder`, from which a killed job resumes. The default is a
    temporary directory. Other processes are locked out of `folder` from its first use until `close`.
    """

    memory: float | None = None
    cluster: str | None = None
    folder: PathLike | None = None

    def __post_init__(self) -> None:
        self._release_lock: weakref.finalize | None = None
        if self.memory is not None and not MIN_MEMORY_BYTES <= self.memory < math.inf:
            raise InputError(
                f"--memory must be at least {MIN_MEMORY_BYTES / 1e9:g} GB, not {self.memory / 1e9:g} GB."
            )

    @cached_property
    def capacity(self) -> int:
        """The maximum number of points that can be fitted in memory."""
        import psutil

        memory = self.memory or max(DEFAULT_MEMORY_FRACTION * psutil.virtual_memory().total, MIN_MEMORY_BYTES)
        return int((memory - BASELINE_MEMORY_BYTES) / BYTES_PER_POINT)

    def requires_regions(self, point_count: int) -> bool:
        """Whether a scan of `point_count` points is split into regions."""
        is_distributed = self.cluster is not None and point_count > MIN_REGION_POINT_COUNT
        return is_distributed or point_count > self.capacity

    def get_region_size(self, point_count: int) -> int:
        """The maximum number of points in one region, without its margin, for a scan of `point_count`."""
        size = min(INTERIOR_FRACTION * self.capacity, MAX_REGION_POINT_COUNT)
        if self.cluster:
            size = min(size, max(point_count / MIN_CLUSTER_REGION_COUNT, MIN_REGION_POINT_COUNT))
        return int(size)

    def open_store(self, *cache_key: object) -> ColumnStore:
        """The store for one stage's results. `cache_key` identifies the stage and all of its inputs."""
        digest = hashlib.sha256(repr((version("mfn3d"), *cache_key)).encode()).hexdigest()[:16]
        self._lock_work_directory()
        work_directory = Path(self.folder or self._temporary_directory.name)
        return ColumnStore(work_directory / f"{STAGE_DIRECTORY_PREFIX}{digest}")

    def discard(self) -> None:
        """Delete the intermediate results in `folder`, and then `folder` itself if it is empty."""
        if self.folder and Path(self.folder).is_dir():
            self._lock_work_directory()
            gc.collect()  # unmaps the files of unreachable arrays, since Windows cannot delete a mapped file
            for stage_directory in Path(self.folder).glob(f"{STAGE_DIRECTORY_PREFIX}*"):
                shutil.rmtree(stage_directory, ignore_errors=True)
        self.close()

    def close(self) -> bool:
        """Unlock `folder`, and delete it if it is empty. Return whether this job used it and it remains."""
        if not (self.folder and self._release_lock):
            return False
        self._release_lock()
        self._release_lock = None
        with suppress(OSError):
            Path(self.folder).rmdir()
        return Path(self.folder).exists()

    def run_stage[Job](
        self,
        stage: str,
        cache_key: object,
        jobs: Sequence[Job],
        create_task: Callable[[Job], Task],
        progress: Progress,
    ) -> ColumnStore:
        """A store with one part for each of `jobs`. Jobs whose results are already stored are skipped."""
        store = self.open_store(stage, cache_key)
        if self.cluster:
            progress("Waiting for the cluster", 0)
        with Cluster(self.cluster) if self.cluster else nullcontext() as cluster:
            tasks = map(create_task, jobs[len(store) :])
            results = cluster.run_tasks(tasks) if cluster else map(operator.call, tasks)
            while len(store) < len(jobs):
                progress(f"{stage}: region {len(store) + 1} of {len(jobs)}", len(store) / len(jobs))
                columns, metadata = next(results)
                store.append(columns, metadata)
        return store

    def _lock_work_directory(self) -> None:
        if self.folder and not self._release_lock:
            directory = Path(self.folder)
            exit_stack = ExitStack()
            exit_stack.enter_context(hold_lock(directory / LOCK_FILE_NAME, directory, is_reentrant=True))
            self._release_lock = weakref.finalize(self, exit_stack.close)

    @cached_property
    def _temporary_directory(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="mfn3d-", ignore_cleanup_errors=True)
