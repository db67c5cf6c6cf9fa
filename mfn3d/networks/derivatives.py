"""Second derivatives of any pointwise network, from x [..., n] to f [..., outputs].

They are closed forms for a multiplicative network, and come from autograd for any other.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import torch
from torch import Tensor, nn

from mfn3d.networks.jets import AxisPairs, Jet
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork


def laplacian(network: nn.Module, x: Tensor) -> Tensor:
    """Δf, [..., outputs]."""
    diagonal = [(a, a) for a in range(x.shape[-1])]
    return jet(network, x, [diagonal]).second[0]


def hessian(network: nn.Module, x: Tensor) -> Tensor:
    """∂²f/∂x_a∂x_b, [..., outputs, n, n]."""
    axes = range(x.shape[-1])
    upper_triangle = list(combinations_with_replacement(axes, 2))
    derivatives = jet(network, x, [[pair] for pair in upper_triangle]).second
    entries = {}
    for (a, b), derivative in zip(upper_triangle, derivatives, strict=True):
        entries[a, b] = entries[b, a] = derivative
    rows = [torch.stack([entries[a, b] for b in axes], dim=-1) for a in axes]
    return torch.stack(rows, dim=-2)


def jet(network: nn.Module, x: Tensor, sums: Sequence[AxisPairs] = ()) -> Jet:
    """f, its first derivatives and the given `sums` of its second derivatives, each [..., outputs]."""
    if isinstance(network, MultiplicativeFilterNetwork):
        return network.jet(x, sums)
    return compute_autograd_jet(network, x, sums)


@torch.enable_grad()
def compute_autograd_jet(network: nn.Module, x: Tensor, sums: Sequence[AxisPairs] = ()) -> Jet:
    """`jet` by nested autograd: a backward pass per output, and another per row of its Hessian."""
    x = x if x.requires_grad else x.clone().requires_grad_()

    def compute_jacobian(values: Tensor) -> Tensor:
        """From [..., outputs] to [..., outputs, n]."""
        rows = [
            torch.autograd.grad(column.sum(), x, create_graph=True, materialize_grads=True)[0]
            for column in values.unbind(-1)
        ]
        return torch.stack(rows, dim=-2)

    value = network(x)
    first = list(compute_jacobian(value).unbind(-1))
    row_indices = {a for pairs in sums for a, _ in pairs}
    hessian_rows = {a: compute_jacobian(first[a]) for a in row_indices}
    second = []
    for pairs in sums:
        entries = [hessian_rows[a][..., b] for a, b in pairs]
        second.append(torch.stack(entries).sum(0))
    return Jet(value, first, second)
