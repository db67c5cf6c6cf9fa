import numpy as np
import pytest
import torch

from mfn3d.backend import kernels, portable, simd
from mfn3d.backend.portable import vector_kernel
from mfn3d.backend.simd import (
    add_row,
    add_scalar,
    exp,
    get_lane,
    load,
    reduce_sum,
    sincos,
    splat,
    sqrt,
    store,
)


@vector_kernel
def evaluate_primitives(start, stop, inputs, lane, offset, outputs):
    for row in range(start, stop):
        vector = load(inputs, row)
        sine, cosine = sincos(vector)
        store(outputs, 3 * row, sine - cosine * exp(vector) / sqrt(vector * vector + offset))
        store(outputs, 3 * row + 1, splat(reduce_sum(vector)))
        store(outputs, 3 * row + 2, splat(get_lane(vector, lane)))


@vector_kernel
def scatter_rows(start, stop, first_row, stop_row, indices, values, sums, counts):
    for element in range(start, stop):
        row = indices[element]
        if first_row <= row < stop_row:
            add_row(sums, row, load(values, element))
            add_scalar(counts, row, np.float32(1))


def test_the_vector_primitives_match_torch(kernel_device):
    x = 4 * torch.rand(21, 16, generator=torch.Generator().manual_seed(0)) - 2
    outputs = torch.zeros(3 * 21 + 1, 16, device=kernel_device)
    evaluate_primitives.launch(21, x.to(kernel_device), 5, 0.25, outputs)
    rows = torch.broadcast_tensors(
        x.sin() - x.cos() * x.exp() / (x * x + 0.25).sqrt(), x.sum(1, True), x[:, 5:6]
    )
    torch.testing.assert_close(outputs.cpu()[:-1], torch.stack(rows, dim=1).flatten(0, 1), atol=1e-4, rtol=0)
    assert not outputs[-1].any()


def test_a_scatter_adds_every_element_once(kernel_device, monkeypatch):
    for module in kernels, portable:
        monkeypatch.setattr(module, "THREAD_COUNT", 3)
    torch.manual_seed(0)
    indices, values = torch.randint(13, (101,)), torch.randn(101, simd.SIMD_WIDTH)
    sums, counts = torch.zeros(13, 16, device=kernel_device), torch.zeros(13, device=kernel_device)
    scatter_rows.launch_scatter(101, 13, indices.to(kernel_device), values.to(kernel_device), sums, counts)
    torch.testing.assert_close(sums.cpu(), torch.zeros(13, 16).index_add(0, indices, values))
    assert counts.tolist() == indices.bincount().tolist()


def test_a_tensor_that_is_not_contiguous_is_refused():
    with pytest.raises(ValueError, match="contiguous"):
        evaluate_primitives.launch(2, torch.zeros(16, 2).T, 0, 1.0, torch.zeros(6, 16))
