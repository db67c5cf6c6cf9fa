"""Tasks on a Dask cluster. Each task contains its inputs, so workers need no shared disk and may be lost."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module

CONNECT_TIMEOUT_SECONDS = 30  # for the scheduler to respond, and again for its first worker
PENDING_TASKS_PER_WORKER = 2  # one runs while the next is transferred

_worker_task_lock = threading.Lock()  # a task uses all of its worker's cores and memory budget


class Cluster:
    """A connection to a scheduler, as a context manager."""

    def __init__(self, address: str) -> None:
        require_module("distributed", "--cluster")
        self._address = address
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        import dask
        from distributed import Client, Security

        self._exit_stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        )
        self._exit_stack.enter_context(_silence_client_log())
        try:
            if (
                self._address.startswith("tls://")
                and not Security().get_connection_args("client")["ssl_context"]
            ):
                raise ValueError("no TLS certificate is configured; set DASK_CONFIG")
            client = Client(self._address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            self._client = self._exit_stack.enter_context(client)
            self._client.wait_for_workers(1, CONNECT_TIMEOUT_SECONDS)
        except (OSError, RuntimeError, ValueError) as error:
            self._exit_stack.close()
            raise InputError(
                f"--cluster {self._address}: no scheduler with a worker responds at this address ({error}). "
                "Start `dask scheduler` and `dask worker ADDRESS`."
            ) from error
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def run_tasks[Result](self, tasks: Iterator[Callable[[], Result]]) -> Iterator[Result]:
        """Yield the result of each task, in order. Dask reschedules the tasks of a lost worker."""
        futures: deque[Any] = deque()
        for task in tasks:
            with self._translate_errors():
                worker_addresses = sorted(self._client.nthreads())
                futures.append(self._client.submit(_run_on_worker, task, worker_addresses, pure=False))
            while len(futures) >= PENDING_TASKS_PER_WORKER * max(len(worker_addresses), 1):
                yield self._wait_for_result(futures.popleft())
        while futures:
            yield self._wait_for_result(futures.popleft())

    def _wait_for_result(self, future: Any) -> Any:
        with self._translate_errors():
            return future.result()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Report the loss of the scheduler, or of every worker of a task, as an InputError."""
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            yield
        except (CancelledError, ClosedClientError, OSError) as error:
            raise InputError(
                f"--cluster {self._address}: the connection to the scheduler was lost. "
                "Restart the scheduler, and run the same command again."
            ) from error
        except KilledWorker as error:
            raise InputError(
                "Every worker that ran one region was killed, probably for lack of memory. Lower --memory."
            ) from error


@contextmanager
def _silence_client_log() -> Iterator[None]:
    """Suppress the tracebacks that Dask logs for a lost connection, which `Cluster` reports itself."""

    def is_without_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    loggers = [logging.getLogger(name) for name in ("distributed.client", "distributed.batched")]
    for logger in loggers:
        logger.addFilter(is_without_traceback)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_without_traceback)


def _run_on_worker[Result](task: Callable[[], Result], worker_addresses: list[str]) -> Result:
    import torch
    from distributed import get_worker

    from mfn3d.backend.kernels import THREAD_COUNT

    torch.set_num_threads(THREAD_COUNT)  # Dask starts its workers with OMP_NUM_THREADS=1
    gpu_count = torch.cuda.device_count()
    if gpu_count:
        # Workers on one machine are adjacent in address order, so each selects a different GPU.
        address = get_worker().address
        worker_index = sorted({*worker_addresses, address}).index(address)
        torch.cuda.set_device(worker_index % gpu_count)
    with _worker_task_lock:
        return task()
