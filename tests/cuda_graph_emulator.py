"""CUDA graph capture and replay on the CPU.

A replay repeats the recorded operations on the recorded tensors with the recorded Python values, as a real
one does. Operations that would synchronize with the host, or copy from it, raise an error during capture.
"""

from contextlib import contextmanager
from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

SYNCHRONIZING_OPERATORS = {
    "_local_scalar_dense",
    "equal",
    "lift_fresh",
    "masked_select",
    "nonzero",
    "_unique2",
}
INDEXING_OPERATORS = {"index", "index_put_"}


class EmulatedGraph:
    capturing = None  # the graph that is being captured, if any

    def __init__(self):
        self.operations = []
        self.replay_count = 0

    @contextmanager
    def capture(self, **options):
        EmulatedGraph.capturing = self
        try:
            with _RecordingMode(self.operations):
                yield
        finally:
            EmulatedGraph.capturing = None

    def replay(self):
        if self.replay_count:  # unlike a real capture, this one has already executed the operations once
            with torch.inference_mode(), torch._C.DisableTorchFunction():
                for operation in self.operations:
                    operation()
        self.replay_count += 1


class _RecordingMode(TorchDispatchMode):
    def __init__(self, operations):
        super().__init__()
        self.operations = operations

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = operator.overloadpacket.__name__
        indices = args[1] if name in INDEXING_OPERATORS else []
        has_mask = any(index is not None and index.dtype == torch.bool for index in indices)
        if name in SYNCHRONIZING_OPERATORS or has_mask:
            raise RuntimeError(f"{name} is not permitted while a stream is capturing.")
        result = operator(*args, **kwargs)
        if operator.namespace == "aten" and not operator.is_view and "empty" not in name:
            self.operations.append(partial(_repeat_operation, operator, args, kwargs, result))
        return result


def _repeat_operation(operator, args, kwargs, recorded_result):
    result = operator(*args, **kwargs)
    for recorded, new in zip(tree_leaves(recorded_result), tree_leaves(result), strict=True):
        if recorded is not None and recorded.data_ptr() != new.data_ptr():
            recorded.copy_(new)
