"""The directory for the intermediate results of a large job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mfn3d.cli.options import parse_memory_size
from mfn3d.cli.terminal import print_message
from mfn3d.execution.resources import Resources


@contextmanager
def open_work_directory(output: Path, memory: str | None, cluster: str | None) -> Iterator[Resources]:
    """Yield resources whose work directory is beside `output`, and delete that on success.

    A small job does not create it. The block must drop its references to memory-mapped results, because
    Windows cannot delete a mapped file.
    """
    directory = output.with_name(f"{output.name}.mfn3d-work")
    resources = Resources(parse_memory_size(memory), cluster, directory)
    try:
        yield resources
    except BaseException:
        if resources.close():
            print_message(
                f"Intermediate results are kept in {directory}. The same command resumes from them."
            )
        raise
    resources.discard()
