"""A network as a continuous function of pixel position."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mfn3d.networks.baselines import Network
from mfn3d.networks.names import NetworkName
from mfn3d.signals.settings import Shape, SignalSettings

CPU_CHUNK_PIXEL_COUNT = 1024  # so that the activations stay in cache
GPU_CHUNK_PIXEL_COUNT = 32_768  # enough to amortize kernel launches
SIGMOID_AMPLITUDE = 1.05  # slightly beyond black and white, so that finite logits reach both


@dataclass
class PixelField:
    """A network, its architecture, and the pixel grid that it represents.

    The network takes (row, column), or (frame, row, column), relative to the center. All axes share one
    unit, in which the longest side spans [−1, 1].
    """

    network: Network
    network_name: NetworkName
    settings: SignalSettings
    shape: Shape
    frame_rate: float | None  # None for an image
    has_sigmoid: bool  # on the network's output. It prevents overshoot between the fitted pixels

    @property
    def size(self) -> tuple[int, int]:
        """The fitted width and height."""
        return self.shape[2], self.shape[1]

    @property
    def chunk_size(self) -> int:
        """The number of pixels to evaluate at once."""
        return CPU_CHUNK_PIXEL_COUNT if self.network.output.bias.is_cpu else GPU_CHUNK_PIXEL_COUNT

    def __call__(self, positions: Tensor) -> Tensor:
        """Values [..., channels] in [−1, 1] at fractional (frame, row, column) `positions` [..., 3]."""
        extent = positions.new_tensor(self.shape[:3])
        x = (2 * positions + 1 - extent) / max(self.shape[:3])
        values = self.network(x if self.frame_rate else x[..., 1:])
        return SIGMOID_AMPLITUDE * (2 * values.sigmoid() - 1) if self.has_sigmoid else values

    @torch.no_grad()
    def evaluate_frame(self, size: tuple[int, int] | None = None, frame: float = 0) -> np.ndarray:
        """float32 [height, width, channels] in [0, 1], at the pixel centers of an image of `size`."""
        width, height = size or self.size
        _, fitted_height, fitted_width, channel_count = self.shape
        parameter = self.network.output.bias  # supplies the dtype and the device
        frames = parameter.new_tensor([frame])
        rows = (torch.arange(height).to(parameter) + 0.5) * fitted_height / height - 0.5
        columns = (torch.arange(width).to(parameter) + 0.5) * fitted_width / width - 0.5
        values = parameter.new_empty(height, width, channel_count)
        rows_per_chunk = max(1, self.chunk_size // width)
        for chunk, chunk_rows in zip(values.split(rows_per_chunk), rows.split(rows_per_chunk), strict=True):
            chunk[:] = self(torch.cartesian_prod(frames, chunk_rows, columns)).view_as(chunk)
        return values.add_(1).div_(2).clamp_(0, 1).cpu().numpy()
