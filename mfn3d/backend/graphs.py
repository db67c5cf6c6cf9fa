"""Replaying a function as a CUDA graph, which launches all of its kernels in one call."""

from collections.abc import Callable

import torch


class GraphRunner:
    """Runs one function repeatedly on a CUDA device.

    The function must not synchronize with the host. A replay repeats its device operations with the same
    addresses, shapes and Python values, so it must read everything that varies from persistent tensors.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)  # the default stream cannot be captured
        self._graph: torch.cuda.CUDAGraph | None = None
        self._is_warmed_up = False

    def run(self, function: Callable[[], None]) -> None:
        """Execute `function` once: directly on the first call, and as a graph afterwards."""
        if not self._is_warmed_up:  # compilation and lazy initialization cannot be captured
            self._stream.wait_stream(torch.cuda.current_stream(self._device))
            with torch.cuda.stream(self._stream):
                function()
            torch.cuda.current_stream(self._device).wait_stream(self._stream)
            self._is_warmed_up = True
            return
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                function()
            self._graph = graph
        self._graph.replay()

    def reset(self) -> None:
        """Discard the graph. Call this when a tensor or a Python value that the function uses is replaced."""
        self._graph = None
        self._is_warmed_up = False
