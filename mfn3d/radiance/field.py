"""A fitted radiance field: images from any camera, and a mesh."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from mfn3d.core.atomic import PathLike
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.camera import Camera
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.mesh import DEFAULT_MAX_FACES, Mesh
from mfn3d.io.meshes.files import to_trimesh
from mfn3d.io.model_file import decode_coordinate_system, encode_coordinate_system, write_model
from mfn3d.networks.names import MULTIPLICATIVE_NAMES
from mfn3d.radiance import schema
from mfn3d.radiance.extraction import compute_image_normals, extract_surface_scan
from mfn3d.radiance.fingerprint import Fingerprint
from mfn3d.radiance.rays import iterate_camera_rays
from mfn3d.radiance.scene_transform import RayPolylines, SceneTransform
from mfn3d.radiance.settings import KIND
from mfn3d.radiance.state import FitReport, TrainingState

if TYPE_CHECKING:
    import trimesh

    from mfn3d.sdf.field import DistanceField

MIN_SURFACE_OPACITY = 0.5  # a pixel with less has no depth
MIN_ALPHA = 1e-6  # keeps the division by alpha finite
DEPTH_JITTERS = (1 / 6, 1 / 2, 5 / 6)  # depth is averaged over these sample offsets, to remove banding


@dataclass
class RadianceField:
    """A scene in the frame and units of its capture."""

    model: schema.Model
    space: SceneTransform
    cameras: list[Camera]  # of the fitted photographs
    backdrop: list[float] | None  # RGB in [0, 1] behind an opaque scene, visible only in unobserved regions
    placement: CoordinateSystem
    state: TrainingState
    report: FitReport
    fingerprint: Fingerprint | None = None  # of the fitted photographs; version 0.2 stored none

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @property
    def summary(self) -> dict[str, Any]:
        """The model's kind, `state` and `report` in JSON types, with the keys that commands print."""
        return schema.encode_summary(self.model, self.space, self.state, self.report)

    @torch.no_grad()
    def render(self, camera: Camera) -> np.ndarray:
        """The image uint8 [height, width, 4], in sRGB with straight alpha."""
        width, height = camera.size
        pixels = torch.cat([self.model(rays) for rays in self._iterate_rays(camera)])
        alpha = pixels[:, 3:].clamp(min=MIN_ALPHA)
        if self.backdrop is None:
            pixels[:, :3] /= alpha
        else:
            pixels += (1 - alpha) * pixels.new_tensor([*self.backdrop, 1])
        return pixels.mul_(255).round_().byte().cpu().numpy().reshape(height, width, 4)

    @torch.no_grad()
    def render_points(self, camera: Camera) -> np.ndarray:
        """The surface point [height, width, 3] of each pixel in world coordinates, or NaN."""
        width, height = camera.size
        batches = []
        for rays in self._iterate_rays(camera):
            medians = [self.model.compute_median_distances(rays, jitter) for jitter in DEPTH_JITTERS]
            distances = torch.stack(medians).nanmean(0)
            distances[self.model(rays)[:, 3] < MIN_SURFACE_OPACITY] = torch.nan
            batches.append(rays.interpolate(distances[:, None])[:, 0].cpu())
        return self.space.to_world(torch.cat(batches).numpy()).reshape(height, width, 3)

    def depth(self, camera: Camera) -> np.ndarray:
        """Distances [height, width] along the camera's axis, or NaN."""
        return camera.compute_depths(self.render_points(camera))

    def normals(self, camera: Camera) -> np.ndarray:
        """Unit normals [height, width, 3] in world coordinates, facing the camera, or NaN."""
        return compute_image_normals(self.render_points(camera))

    def mesh(
        self,
        *,
        voxel: float | None = None,
        faces: int | None = DEFAULT_MAX_FACES,
        crop: Any = None,
        texture: int | None = None,
    ) -> "trimesh.Trimesh":
        """The colored surface that the photographs show. The options are those of `DistanceField.mesh`."""
        mesh, _ = self.extract_mesh(voxel=voxel, faces=faces, crop=crop, texture=texture)
        return to_trimesh(mesh)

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
        field = self.distance_field(crop, progress)
        return field.extract_mesh(voxel=voxel, faces=faces, crop=crop, texture=texture, progress=progress)

    def distance_field(self, crop: Any = None, progress: Progress = ignore_progress) -> "DistanceField":
        """A signed distance field, fitted to the depths rendered from `cameras`."""
        from mfn3d.sdf.fit import fit_sdf

        scan = replace(extract_surface_scan(self, progress), placement=self.placement)
        filter = self.model.filter if self.model.filter in MULTIPLICATIVE_NAMES else "gabor"
        return fit_sdf(scan, filter=filter, crop=crop, device=self.device.type, progress=progress)

    def save(self, path: PathLike) -> None:
        """Write a .mfn3d file, which `mfn3d.load` reads."""
        arrays, model_settings = schema.encode_model(self.model)
        settings = {
            "model": model_settings,
            "space": schema.encode_transform(self.space),
            "backdrop": self.backdrop,
            "placement": encode_coordinate_system(self.placement),
            "summary": self.summary,
        }
        arrays |= schema.encode_cameras(self.cameras) | schema.encode_fingerprint(self.fingerprint)
        write_model(path, KIND, arrays, settings)

    @classmethod
    def from_arrays(
        cls, arrays: schema.Arrays, settings: schema.Settings, device: torch.device
    ) -> "RadianceField":
        """The field that `save` stored as `arrays` and `settings`."""
        transform = schema.decode_transform(settings["space"])
        state, report = schema.decode_summary(settings["summary"])
        return cls(
            model=schema.decode_model(arrays, settings["model"], transform).to(device),
            space=transform,
            cameras=schema.decode_cameras(arrays),
            backdrop=settings["backdrop"],
            placement=decode_coordinate_system(settings["placement"]),
            state=state,
            report=report,
            fingerprint=schema.decode_fingerprint(arrays, report),
        )

    def _iterate_rays(self, camera: Camera) -> Iterator[RayPolylines]:
        return iterate_camera_rays(camera, self.space, self.model.batch_size, self.device)
