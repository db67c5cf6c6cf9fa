"""The public interface of a fitted signed distance field."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.box import as_box, compute_bounds
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.mesh import DEFAULT_MAX_FACES, Mesh
from mfn3d.execution.resources import Resources
from mfn3d.io.meshes.files import to_trimesh
from mfn3d.io.model_file import write_model
from mfn3d.meshing.clipping import cap_field
from mfn3d.meshing.octree import Field
from mfn3d.sdf import schema
from mfn3d.sdf.autograd import DistanceAndGradient
from mfn3d.sdf.colors import interpolate_colors
from mfn3d.sdf.distances import DistanceQuery, query_distances
from mfn3d.sdf.mesher import FieldMesher
from mfn3d.sdf.model import SdfModel
from mfn3d.sdf.tiled.network import TiledNetwork
from mfn3d.spatial.triangles import TriangleTree

if TYPE_CHECKING:
    import trimesh

MAX_COORDINATE = 1e9  # in sides of the cube; beyond this, float64 cannot separate adjacent triangles


class DistanceField:
    """The signed distance to a scanned surface, in the scan's frame and units, negative inside."""

    def __init__(self, model: SdfModel, resources: Resources, device: str) -> None:
        self.model = model
        self._mesher = FieldMesher(model, resources, device)

    @classmethod
    def from_arrays(
        cls, arrays: schema.Arrays, settings: schema.Settings, device: torch.device, resources: Resources
    ) -> Self:
        """The field that `save` stored as these arrays and settings."""
        model = schema.decode_model(arrays, settings)
        stays_on_disk = isinstance(model.network, TiledNetwork) and resources.requires_regions(
            len(model.samples)
        )
        if not stays_on_disk:
            model.network.to(device)
        return cls(model, resources, device.type)

    def save(self, path: PathLike) -> None:
        """Write a .mfn3d file, which `mfn3d.load` reads."""
        write_model(path, schema.KIND, *schema.encode_model(self.model))

    @property
    def is_closed(self) -> bool:
        return self.model.exterior_sign != 0

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lower and upper corner [2, 3] of the surface."""
        return self.model.frame.to_input(compute_bounds(self._mesher.default_triangles[0]))

    @property
    def spacing(self) -> float:
        """The median distance between the scan's points."""
        return self.model.report.spacing

    @property
    def placement(self) -> CoordinateSystem:
        return self.model.coordinate_system

    @property
    def summary(self) -> dict[str, Any]:
        return self.model.report.to_summary()

    def distance(self, points: Any) -> Any:
        """Signed distances [...] at `points` [..., 3]. A tensor gives a differentiable tensor."""
        return self._query_differentiably(points)[0]

    def gradient(self, points: Any) -> Any:
        """Unit gradients [..., 3] at `points` [..., 3]: on the surface, its outward normals."""
        return self._query_differentiably(points)[1]

    def query(self, points: Any) -> tuple[np.ndarray, np.ndarray]:
        """Signed distances [...], and whether each is to scanned surface rather than to its open border."""
        result = self._query_arrays(points)
        return result.distances, result.is_observed

    def cast_rays(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The distances [N] along unit `directions` [N, 3] to the first front face, or infinity."""
        frame = self.model.frame
        distances, _ = self._triangle_tree.cast_rays(frame.to_unit(origins), directions, True)
        return distances * frame.side

    def color(self, points: Any) -> np.ndarray | None:
        """The sRGB colors uint8 [..., 3] of `points` [..., 3] on the surface, if the scan has any."""
        if self.model.samples.colors is None:
            return None
        unit_points, shape = self._to_unit_points(points)
        if not np.isfinite(unit_points).all():
            raise InputError("Only finite points have a colour.")
        _, gradients = self.model.network.evaluate(unit_points)
        colors, _ = interpolate_colors(self.model.samples, unit_points, gradients)
        return None if colors is None else colors.reshape(shape)

    def mesh(
        self,
        voxel: float | None = None,
        faces: int | None = DEFAULT_MAX_FACES,
        crop: Any = None,
        texture: int | None = None,
    ) -> "trimesh.Trimesh":
        """The surface, with at most `faces` faces, or all of them for None.

        `voxel` replaces the adaptive cell size. `crop` [2, 3] is two opposite corners of a box. `texture`
        bakes the colors to a square image with that side, and splits the mesh along its seams.
        """
        return to_trimesh(self.extract_mesh(voxel=voxel, faces=faces, crop=crop, texture=texture)[0])

    def extract_mesh(
        self,
        *,
        voxel: float | None = None,
        faces: int | None = DEFAULT_MAX_FACES,
        crop: Any = None,
        texture: int | None = None,
        progress: Progress = ignore_progress,
    ) -> tuple[Mesh, int]:
        """`mesh` as plain arrays, and its face count before decimation."""
        return self._mesher.extract_mesh(voxel, faces, as_box(crop), texture, progress)

    @cached_property
    def _triangle_tree(self) -> TriangleTree:
        return TriangleTree(*self._mesher.default_triangles)

    def _query_differentiably(self, points: Any) -> tuple[Any, ...]:
        if isinstance(points, Tensor):
            return DistanceAndGradient.apply(points, self._query_arrays, self.spacing)
        return self._query_arrays(points)

    def _query_arrays(self, points: Any) -> DistanceQuery:
        """Query `points` [..., 3]. One that is not finite gets NaN."""
        model = self.model
        unit_points, shape = self._to_unit_points(points)
        is_invalid = ~(abs(unit_points) < MAX_COORDINATE).all(1)
        unit_points[is_invalid] = 0
        field: Field = model.network.evaluate
        if self.is_closed and model.crop is not None:
            field = cap_field(field, model.frame.to_unit(model.crop), model.exterior_sign)
        field(unit_points[:1])  # builds the network's index once, instead of once in each thread
        distances, gradients, is_observed = query_distances(
            unit_points, field, lambda: self._triangle_tree, model.samples, self.is_closed
        )
        distances[is_invalid], gradients[is_invalid], is_observed[is_invalid] = np.nan, np.nan, False
        distances = distances.reshape(shape[:-1]) * model.frame.side
        return DistanceQuery(distances, gradients.reshape(shape), is_observed.reshape(shape[:-1]))

    def _to_unit_points(self, points: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        """Array-like `points` [..., 3] as float64 [N, 3] in the unit cube, and their original shape."""
        if isinstance(points, Tensor):
            points = points.detach().cpu().double()
        points = np.asarray(points, np.float64)
        if points.shape[-1:] != (3,):
            raise InputError(f"Points must have the shape [..., 3], not {list(points.shape)}.")
        return self.model.frame.to_unit(points.reshape(-1, 3)), points.shape
