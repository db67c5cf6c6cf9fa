"""The optimizer of a grid's nodes."""

from torch import Tensor

from mfn3d.backend.simd import SIMD_WIDTH
from mfn3d.backend.tables import allocate_table
from mfn3d.ops.interpolation import NodeGradients, SampleGradients, Smoothing, scatter_gradients
from mfn3d.ops.rmsprop import update_nodes
from mfn3d.radiance.tiled.model import Nodes, Trace


class SparseRMSProp:
    """RMSProp on the nodes that a step's samples touch."""

    def __init__(self, nodes: Nodes, smoothing: Smoothing) -> None:
        device, node_count = nodes.features.device, len(nodes.features)
        self.nodes = nodes
        self.smoothing = smoothing
        self.moments = allocate_table(device, node_count, 2)
        self.gradients = NodeGradients(
            scalars=allocate_table(device, node_count, 2),
            features=allocate_table(device, node_count, SIMD_WIDTH),
            max_weights=allocate_table(device, node_count),
        )

    def step(self, trace: Trace, learning_rates: Tensor) -> None:
        """Update the nodes after the backward pass of `trace`, with `update_nodes`'s `learning_rates`."""
        density_gradients, feature_gradients = trace.samples.log_densities.grad, trace.features.grad
        assert density_gradients is not None
        assert feature_gradients is not None
        gradients = SampleGradients(density_gradients, feature_gradients)
        weights = trace.integrals.weights
        scatter_gradients(trace.samples, trace.features, weights, gradients, self.smoothing, self.gradients)
        tables = self.nodes.log_densities, self.nodes.features, self.moments
        update_nodes(*tables, self.gradients, learning_rates, self.smoothing)
