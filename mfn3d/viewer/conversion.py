"""Conversion of fields and meshes to Open3D geometry."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module
from mfn3d.io.in_memory import convert_object
from mfn3d.viewer.errors import SHARED_LIBRARY_ERROR
from mfn3d.viewer.scene.geometry import concatenate_meshes
from mfn3d.viewer.scene.loading import convert_primitive

if TYPE_CHECKING:
    import open3d


def to_open3d(source: Any, **options: Any) -> "open3d.geometry.TriangleMesh":
    """The surface of a field, or a trimesh, with vertex colors and normals, in the input's coordinates.

    For a field, `options` are the keyword arguments of its `mesh` method.
    """
    require_module("open3d", "to_open3d")
    try:
        import open3d
    except ImportError as error:
        raise InputError(SHARED_LIBRARY_ERROR.format(last_line=error)) from error

    if hasattr(source, "extract_mesh"):
        source = source.extract_mesh(**options)[0]
    elif options:
        raise InputError(f"{', '.join(options)}: meshing options apply only to a field. Omit them.")
    primitives = convert_object(source).surfaces
    if not primitives:
        raise InputError("The source has points but no faces. Pass a field or a mesh.")
    mesh = concatenate_meshes([convert_primitive(primitive) for primitive in primitives])
    converted = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(mesh.vertices), open3d.utility.Vector3iVector(mesh.faces)
    )
    if mesh.colors is not None:
        converted.vertex_colors = open3d.utility.Vector3dVector(mesh.colors / np.float64(255))
    return converted.compute_vertex_normals()
