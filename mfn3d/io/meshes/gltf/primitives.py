"""One primitive of a glTF mesh: its topology and its attributes, morphed and skinned."""

from itertools import count, takewhile

import numpy as np

from mfn3d.io.meshes.gltf.accessors import Accessors
from mfn3d.io.meshes.gltf.document import JsonObject
from mfn3d.io.read_errors import make_corrupt_file_error

POINTS, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = 0, 4, 5, 6
LINE_MODES = (1, 2, 3)


class Primitive:
    """The V vertices of a primitive, and its `faces` [F, 3], which are None for points."""

    def __init__(
        self,
        source: JsonObject,
        morph_weights: tuple[float, ...],
        accessors: Accessors,
        shares_vertices: bool,
    ) -> None:
        """If it `shares_vertices` with other primitives, only those that it uses are read."""
        self._accessors, self._attributes = accessors, source.get_object("attributes")
        self._morph_targets = list_morph_targets(source, morph_weights)
        self._stored_count = accessors.get_count(self._attributes.get_integer("POSITION"))
        self._rows: np.ndarray | slice = slice(None)
        mode = source.get_integer("mode", TRIANGLES)
        indices = self._read_indices(source)
        if "indices" in source and (shares_vertices or mode == POINTS):
            self._rows, indices = np.unique(indices, return_inverse=True)
        self.faces = None if mode == POINTS else _assemble_triangles(indices, mode, source)

    def has_attribute(self, name: str) -> bool:
        return name in self._attributes

    def read_attribute(self, name: str, widths: tuple[int, ...]) -> np.ndarray:
        """float64 [V, the smallest of the `widths`], with the morph targets added."""
        values = self._read_floats(self._attributes, name, widths)
        for weight, target in self._morph_targets:
            if name in target:
                values += weight * self._read_floats(target, name, widths)
        return values

    def read_colors(self) -> np.ndarray:
        """float64 [V, 3], linear. Integer colors are normalized, even if the exporter omits the flag."""
        colors = self.read_attribute("COLOR_0", (3, 4))
        stored = self._accessors.read_array(
            self._attributes.get_integer("COLOR_0"), (3, 4), self._stored_count
        )
        is_unnormalized = stored.dtype.kind == "u" and colors.max(initial=0) >= 2
        return colors / np.iinfo(stored.dtype).max if is_unnormalized else colors

    def blend_joint_transforms(self, joint_transforms: np.ndarray) -> np.ndarray:
        """float64 [V, 3, 4]: each vertex's weighted mean of the `joint_transforms` [J, 4, 4]."""
        transforms, weight_sums = np.zeros((1, 3, 4)), np.zeros(1)
        for set_index in takewhile(lambda index: self.has_attribute(f"JOINTS_{index}"), count()):
            joints = self._read_floats(self._attributes, f"JOINTS_{set_index}", (4,))
            weights = self._read_floats(self._attributes, f"WEIGHTS_{set_index}", (4,))
            joints[weights == 0] = 0  # unused influences may hold any index
            if not ((joints >= 0) & (joints < len(joint_transforms))).all():
                raise self._attributes.make_error(f"JOINTS_{set_index}", "indices of the skin's joints")
            for influence_joints, influence_weights in zip(joints.astype(int).T, weights.T, strict=True):
                transforms = (
                    transforms + influence_weights[:, None, None] * joint_transforms[influence_joints, :3]
                )
                weight_sums = weight_sums + influence_weights
        transforms[weight_sums == 0] = joint_transforms[0, :3]
        return transforms / np.where(weight_sums == 0, 1, weight_sums)[:, None, None]

    def _read_floats(self, attributes: JsonObject, name: str, widths: tuple[int, ...]) -> np.ndarray:
        values = self._accessors.read_floats(
            attributes.get_integer(name), widths, self._stored_count, self._rows
        )
        return values[:, : min(widths)]

    def _read_indices(self, source: JsonObject) -> np.ndarray:
        if "indices" not in source:
            return np.arange(self._stored_count)
        index = source.get_integer("indices")
        indices = self._accessors.read_array(index, (1,), self._accessors.get_count(index))[:, 0]
        if indices.dtype.kind != "u" or (len(indices) and indices.max() >= self._stored_count):
            raise source.make_error("indices", f"unsigned integers below its {self._stored_count:,} vertices")
        return indices


def list_morph_targets(source: JsonObject, weights: tuple[float, ...]) -> list[tuple[float, JsonObject]]:
    """A primitive's morph targets that have a nonzero weight, each with that weight."""
    target_count = len(source.get_list("targets"))
    indexed_weights = enumerate(weights[:target_count])
    return [(weight, source.get_element("targets", index)) for index, weight in indexed_weights if weight]


def _assemble_triangles(indices: np.ndarray, mode: int, source: JsonObject) -> np.ndarray:
    if mode == TRIANGLES:
        if len(indices) % 3:
            raise make_corrupt_file_error(
                f"{source.location} has {len(indices):,} corners, not a multiple of 3"
            )
        return indices.reshape(-1, 3)
    if mode not in (TRIANGLE_STRIP, TRIANGLE_FAN):
        raise source.make_error("mode", "from 0 to 6")
    corners = np.arange(len(indices) - 2)[:, None] + np.arange(3)
    if mode == TRIANGLE_FAN:
        corners[:, 0] = 0
    else:
        corners[1::2] = corners[1::2, [1, 0, 2]]  # every second triangle of a strip has the reverse order
    return indices[corners]
