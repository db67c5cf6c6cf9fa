"""The loss that the paper takes from DeepSDF and SIREN to fit a signed distance field to oriented points."""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

# The weights are SIREN's, for coordinates in [−1, 1].
SURFACE_WEIGHT = 3000.0
OFF_SURFACE_WEIGHT = 100.0
NORMAL_WEIGHT = 100.0
EIKONAL_WEIGHT = 50.0
OFF_SURFACE_SHARPNESS = 100.0  # a value within about 1/100 of zero counts as a spurious surface


def sdf_loss(values: Tensor, gradients: Tensor, normals: Tensor) -> Tensor:
    """The sum of `sdf_loss_terms`, a scalar."""
    return torch.stack(list(sdf_loss_terms(values, gradients, normals).values())).sum()


def sdf_loss_terms(values: Tensor, gradients: Tensor, normals: Tensor) -> dict[str, Tensor]:
    """The four weighted terms, each summed where it applies and divided by all M samples.

    `values` [M] and `gradients` [M, n] are f and ∇f. The first N samples lie on the surface, and `normals`
    [N, n] are theirs. The rest lie anywhere in the domain.

        surface       3000 |f|                 on the surface
        off_surface   100 exp(−100 |f|)        off it
        normal        100 (1 − cos(∇f, n))     on it
        eikonal       50 |‖∇f‖ − 1|            everywhere
    """
    surface_count = len(normals)
    if (
        gradients.ndim != 2
        or values.shape != gradients.shape[:1]
        or gradients[:surface_count].shape != normals.shape
    ):
        shapes = ", ".join(str(list(tensor.shape)) for tensor in (values, gradients, normals))
        raise ValueError(f"Expected values [M], gradients [M, n] and normals [N ≤ M, n], not {shapes}.")
    terms = {
        "surface": SURFACE_WEIGHT * values[:surface_count].abs(),
        "off_surface": OFF_SURFACE_WEIGHT * torch.exp(-OFF_SURFACE_SHARPNESS * values[surface_count:].abs()),
        "normal": NORMAL_WEIGHT * (1 - cosine_similarity(gradients[:surface_count], normals, dim=-1)),
        "eikonal": EIKONAL_WEIGHT * (torch.linalg.vector_norm(gradients, dim=-1) - 1).abs(),
    }
    return {name: term.sum() / len(values) for name, term in terms.items()}
