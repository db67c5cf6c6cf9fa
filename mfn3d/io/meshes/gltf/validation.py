"""What is refused in a glTF file before its arrays are read: unsupported features, and excessive size."""

import re

from mfn3d.core.errors import InputError
from mfn3d.io.meshes.gltf.accessors import Accessors
from mfn3d.io.meshes.gltf.document import JsonObject
from mfn3d.io.meshes.gltf.nodes import Hierarchy, count_instances
from mfn3d.io.meshes.gltf.primitives import LINE_MODES, TRIANGLES, list_morph_targets

# These are implemented, or affect only lighting and animation.
SUPPORTED_EXTENSIONS = re.compile(
    r"EXT_(mesh_gpu_instancing|texture_(webp|avif)|lights_(ies|image_based))"
    r"|KHR_(mesh_quantization|texture_transform|node_visibility|lights_punctual|animation_pointer|xmp_json_ld)"
    r"|KHR_materials_(unlit|pbrSpecularGlossiness|anisotropy|clearcoat|diffuse_transmission|dispersion"
    r"|emissive_strength|ior|iridescence|sheen|specular|transmission|variants|volume)"
)
COMPRESSION_EXTENSIONS = re.compile("draco|meshopt|basisu", re.IGNORECASE)
# Instancing lets a small file describe a huge scene. A file may also have one element for each of its bytes.
MAX_ELEMENT_COUNT = 20_000_000  # vertices and triangles: about a gigabyte
INSTANCE_ELEMENT_COUNT = 8  # the memory of an instance's transform, in elements
MAX_PRIMITIVE_COUNT = 100_000  # each costs about 0.3 ms
MAX_UNSTORED_VERTEX_COUNT = 1_000_000  # in a sparse accessor with no buffer view


def check_extensions(document: JsonObject) -> None:
    """Refuse another version of glTF, or a required extension that is not supported."""
    version = str(document.get_object("asset").get_value("version", "2.0"))
    if version.partition(".")[0] != "2":
        raise InputError(f"it is glTF {version[:20]}, and only version 2 is read. Export it as glTF 2.0.")
    required = [str(name)[:80] for name in document.get_list("extensionsRequired") if isinstance(name, str)]
    if "CESIUM_RTC" in document.get_object("extensions"):  # it translates the scene, but is often optional
        required.append("CESIUM_RTC")
    for name in required:
        if not SUPPORTED_EXTENSIONS.fullmatch(name):
            raise _make_extension_error(name)


def list_readable_primitives(document: JsonObject, mesh_index: int) -> list[JsonObject]:
    """The primitives of a mesh that have positions, without its lines, which have no surface."""
    primitives = []
    for primitive in document.get_element("meshes", mesh_index).get_objects("primitives"):
        attributes = primitive.get_object("attributes")
        if "POSITION" not in attributes or primitive.get_integer("mode", TRIANGLES) in LINE_MODES:
            continue
        positions = document.get_element("accessors", attributes.get_integer("POSITION"))
        if "bufferView" not in positions:
            _check_unstored_positions(primitive, positions)
        primitives.append(primitive)
    return primitives


def check_scene_size(
    document: JsonObject,
    hierarchy: Hierarchy,
    primitives: dict[int, list[JsonObject]],
    shared_positions: set[int],
    accessors: Accessors,
) -> None:
    """Refuse a scene that expands past the limits. `primitives` are listed by the index of their mesh."""
    primitive_count = sum(len(primitives[use.mesh_index]) for use in hierarchy.node_indices)
    if primitive_count > MAX_PRIMITIVE_COUNT:
        raise InputError(
            f"it has {primitive_count:,} primitives, and the limit is {MAX_PRIMITIVE_COUNT:,}. "
            "Join its meshes, and export it again."
        )
    element_count = 0
    for use, node_indices in hierarchy.node_indices.items():
        nodes = (document.get_element("nodes", index) for index in node_indices)
        instance_count = sum(count_instances(node, accessors) for node in nodes)
        morph_weights = use.get_morph_weights(document)
        element_count += INSTANCE_ELEMENT_COUNT * instance_count + len(morph_weights)
        if use.skin_index is not None:
            element_count += len(document.get_element("skins", use.skin_index).get_list("joints"))
        _check_element_count(element_count, accessors)
        for primitive in primitives[use.mesh_index]:
            # Each morph target and each set of joints costs about as much as an instance.
            copy_count = max(instance_count, 1) + len(list_morph_targets(primitive, morph_weights))
            if use.skin_index is not None:
                copy_count += len(primitive.get_object("attributes").entries) // 2
            element_count += copy_count * _count_elements(primitive, shared_positions, accessors)
            element_count += len(morph_weights)
            _check_element_count(element_count, accessors)


def _check_element_count(element_count: int, accessors: Accessors) -> None:
    if element_count > MAX_ELEMENT_COUNT and element_count > accessors.count_stored_bytes():
        raise InputError(
            f"its instances expand to at least {element_count:,} vertices and triangles, and the limit is "
            f"{MAX_ELEMENT_COUNT:,}. Export fewer instances."
        )


def _count_elements(primitive: JsonObject, shared_positions: set[int], accessors: Accessors) -> int:
    """An upper bound on a primitive's vertices and triangles. Also checks that its buffers hold them."""
    position_index = primitive.get_object("attributes").get_integer("POSITION")
    vertex_count = corner_count = len(
        accessors.read_array(position_index, (3,), accessors.get_count(position_index))
    )
    if "indices" in primitive:
        index = primitive.get_integer("indices")
        corner_count = len(accessors.read_array(index, (1,), accessors.get_count(index)))
        if position_index in shared_positions:
            vertex_count = min(vertex_count, corner_count)
    is_triangle_list = primitive.get_integer("mode", TRIANGLES) == TRIANGLES
    return 1 + vertex_count + (corner_count // 3 if is_triangle_list else corner_count)


def _check_unstored_positions(primitive: JsonObject, positions: JsonObject) -> None:
    for name in filter(COMPRESSION_EXTENSIONS.search, primitive.get_object("extensions").entries):
        raise _make_extension_error(name[:80])
    count = positions.get_integer("count")
    if "sparse" not in positions or count > MAX_UNSTORED_VERTEX_COUNT:
        raise InputError(
            f"{positions.location} claims {count:,} vertices that it does not store. The limit is "
            f"{MAX_UNSTORED_VERTEX_COUNT:,}, in a sparse accessor. Export it again."
        )


def _make_extension_error(name: str) -> InputError:
    remedy = "without compression" if COMPRESSION_EXTENSIONS.search(name) else "without it"
    return InputError(
        f"it requires the glTF extension {name!r}, which is not supported. Export it again {remedy}."
    )
