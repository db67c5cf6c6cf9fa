"""The node hierarchy of a glTF file, flattened to the instances of each mesh in linear time."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mfn3d.io.meshes.gltf.accessors import Accessors
from mfn3d.io.meshes.gltf.document import JsonObject
from mfn3d.io.read_errors import make_corrupt_file_error

IDENTITY = tuple(np.eye(4).ravel())
# The name of each property of a node, which in upper case is an instancing attribute, and its default.
TRS_DEFAULTS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


class MeshUse(NamedTuple):
    """A mesh in one deformation."""

    mesh_index: int
    morph_weights: tuple[float, ...] | None  # None for the mesh's own
    skin_index: int | None

    def get_morph_weights(self, document: JsonObject) -> tuple[float, ...]:
        if self.morph_weights is not None:
            return self.morph_weights
        return document.get_element("meshes", self.mesh_index).get_numbers("weights")


@dataclass
class Hierarchy:
    world_transforms: np.ndarray  # float64 [N, 4, 4], of every node
    node_indices: dict[MeshUse, list[int]] = field(default_factory=dict)  # those in the scene


def read_hierarchy(document: JsonObject) -> Hierarchy:
    """The nodes of the default scene that have a mesh, and the world transform of every node."""
    nodes = document.get_objects("nodes")
    children = [list(dict.fromkeys(node.get_integers("children"))) for node in nodes]
    parents = _find_parents(children)
    roots = [index for index in range(len(nodes)) if index not in parents]
    transforms = _read_local_transforms(nodes)
    ordered_nodes = _list_descendants(roots, children)
    if len(ordered_nodes) < len(nodes):
        raise make_corrupt_file_error("a glTF node is its own ancestor")
    for index in ordered_nodes:
        if index in parents:
            transforms[index] = transforms[parents[index]] @ transforms[index]

    if document.get_list("scenes"):
        roots = document.get_element("scenes", document.get_integer("scene", 0)).get_integers("nodes")
        if max(roots, default=-1) >= len(nodes):
            raise make_corrupt_file_error("the scene has a glTF node that does not exist")
    hidden = {index for index, node in enumerate(nodes) if not _is_visible(node)}
    hierarchy = Hierarchy(transforms)
    for index in sorted(_list_descendants(roots, children, hidden)):
        node = nodes[index]
        if "mesh" in node:
            weights = node.get_numbers("weights") if "weights" in node else None
            use = MeshUse(
                node.get_integer("mesh"), weights, node.get_integer("skin") if "skin" in node else None
            )
            hierarchy.node_indices.setdefault(use, []).append(index)
    return hierarchy


def count_instances(node: JsonObject, accessors: Accessors) -> int:
    attributes = _get_instancing_attributes(node)
    names = [name.upper() for name in TRS_DEFAULTS if name.upper() in attributes]
    return accessors.get_count(attributes.get_integer(names[0])) if names else 1


def read_instance_transforms(
    node: JsonObject, world_transform: np.ndarray, accessors: Accessors
) -> np.ndarray:
    """float64 [I, 4, 4]: the world transform of each instance of a node's mesh."""
    attributes = _get_instancing_attributes(node)
    if not attributes.entries:
        return world_transform[None]
    count = count_instances(node, accessors)
    translations, rotations, scales = (
        accessors.read_floats(attributes.get_integer(name.upper()), (len(default),), count)
        if name.upper() in attributes
        else np.tile(np.array(default, np.float64), (count, 1))
        for name, default in TRS_DEFAULTS.items()
    )
    return world_transform @ _compose_transforms(translations, rotations, scales)


def read_joint_transforms(skin: JsonObject, world_transforms: np.ndarray, accessors: Accessors) -> np.ndarray:
    """float64 [J, 4, 4], from a skinned mesh's space to the world. The mesh's own node does not apply."""
    joints = skin.get_integers("joints")
    if not joints or max(joints) >= len(world_transforms):
        raise skin.make_error("joints", "indices of nodes")
    if "inverseBindMatrices" not in skin:
        return world_transforms[joints]
    index = skin.get_integer("inverseBindMatrices")
    count = max(accessors.get_count(index), len(joints))  # it may have spare rows
    columns = accessors.read_floats(index, (16,), count, slice(len(joints)))
    return world_transforms[joints] @ columns.reshape(-1, 4, 4).transpose(0, 2, 1)


def _get_instancing_attributes(node: JsonObject) -> JsonObject:
    return node.get_object("extensions", "EXT_mesh_gpu_instancing", "attributes")


def _is_visible(node: JsonObject) -> bool:
    return "extensions" not in node or node.get_object("extensions", "KHR_node_visibility").get_value(
        "visible", True
    )


def _find_parents(children: list[list[int]]) -> dict[int, int]:
    """Nodes form a forest. A shared child could multiply the instances at every level."""
    parents: dict[int, int] = {}
    for parent, child_indices in enumerate(children):
        for child in child_indices:
            if child >= len(children) or child in parents:
                problem = "has two parents" if child in parents else "does not exist"
                raise make_corrupt_file_error(f"glTF.nodes[{child}] {problem}")
            parents[child] = parent
    return parents


def _list_descendants(
    roots: list[int], children: list[list[int]], hidden: set[int] | None = None
) -> list[int]:
    """The roots and their descendants, each once and after its parent, without the `hidden` subtrees."""
    visited, pending = set(hidden or ()), list(roots)
    descendants = []
    while pending:
        index = pending.pop()
        if index not in visited:
            visited.add(index)
            descendants.append(index)
            pending += children[index]
    return descendants


def _read_local_transforms(nodes: list[JsonObject]) -> np.ndarray:
    translations, rotations, scales = (
        np.array([node.get_numbers(name, default) for node in nodes], np.float64).reshape(-1, len(default))
        for name, default in TRS_DEFAULTS.items()
    )
    transforms = _compose_transforms(translations, rotations, scales)
    for index, node in enumerate(nodes):
        if "matrix" in node:
            transforms[index] = np.reshape(node.get_numbers("matrix", IDENTITY), (4, 4)).T @ transforms[index]
    return transforms


def _compose_transforms(translations: np.ndarray, quaternions: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """[N, 4, 4] of translations [N, 3], rotations [N, 4] as x, y, z, w, and scales [N, 3]."""
    norms = np.linalg.norm(quaternions, axis=1, keepdims=True)
    x, y, z, w = (quaternions / np.where(norms > 0, norms, 1)).T  # a zero quaternion gives the identity
    rotations = np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
    )
    transforms = np.tile(np.eye(4), (len(translations), 1, 1))
    transforms[:, :3, :3] = rotations.transpose(2, 0, 1) * scales[:, None, :]
    transforms[:, :3, 3] = translations
    return transforms
