import base64
import json
import tracemalloc

import numpy as np
import pytest
from mesh_files import (
    BLUE,
    GREEN,
    RED,
    TRIANGLE,
    YELLOW,
    compute_area_vectors,
    read_first_texel,
    read_triangles,
    write_quadrant_texture,
)
from scipy.spatial.transform import Rotation

from mfn3d.core.errors import InputError, InputWarning
from mfn3d.io.formats import read_geometry
from mfn3d.io.meshes.side_files import list_side_files
from mfn3d.io.scans import read_scan

pytestmark = pytest.mark.filterwarnings("error::mfn3d.core.errors.InputWarning")

COMPONENT_TYPES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
ELEMENT_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class GltfBuilder:
    """A document with one node, whose mesh has one primitive. Each array has a buffer of its own."""

    def __init__(self, directory, positions=TRIANGLE, dtype="f4", **accessor_entries):
        self.path = directory / "a.gltf"
        self.document = {"asset": {"version": "2.0"}, "buffers": [], "bufferViews": [], "accessors": []}
        self.attributes = {"POSITION": self.add_accessor(positions, dtype, **accessor_entries)}
        self.primitive, self.node = {"attributes": self.attributes}, {"mesh": 0}
        self.mesh = {"primitives": [self.primitive]}
        self.document |= {"scenes": [{"nodes": [0]}], "nodes": [self.node], "meshes": [self.mesh]}

    def add_view(self, values, dtype):
        data, index = np.array(values, dtype).tobytes(), len(self.document["buffers"])
        uri = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
        self.document["buffers"].append({"uri": uri, "byteLength": len(data)})
        self.document["bufferViews"].append({"buffer": index, "byteLength": len(data)})
        return index

    def add_accessor(self, values, dtype="f4", **entries):
        accessor = {"bufferView": self.add_view(values, dtype), "componentType": COMPONENT_TYPES[dtype]}
        accessor |= {"count": len(values), "type": ELEMENT_TYPES[np.size(values[0])]}
        self.document["accessors"].append(accessor | entries)
        return len(self.document["accessors"]) - 1

    def add_texture(self, uri="skin.png", sampler=None, **texture_info):
        self.primitive["material"] = 0
        self.document |= {
            "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0, **texture_info}}}],
            "textures": [{"source": 0, "sampler": 0}],
            "samplers": [sampler or {}],
            "images": [{"uri": uri}],
        }

    def write(self, **entries):
        self.path.write_text(json.dumps(self.document | entries))
        return self.path


@pytest.fixture
def gltf(tmp_path):
    write_quadrant_texture(tmp_path / "skin.png")
    return GltfBuilder(tmp_path)


def test_node_transforms_compose_from_the_root(gltf):
    rotation = Rotation.from_rotvec([0.3, -0.5, 0.8])
    gltf.node |= {"translation": [1, 2, 3], "rotation": rotation.as_quat().tolist(), "scale": [2, 3, 4]}
    parent = {"children": [0], "matrix": [0, 1, 0, 0, -1, 0, 0, 0, 0, 0, 1, 0, 10, 0, 0, 1]}
    path = gltf.write(
        nodes=[gltf.node, parent, {"mesh": 0}], scenes=[{"nodes": [2]}, {"nodes": [1]}], scene=1
    )
    x, y, z = (rotation.apply(TRIANGLE * [2, 3, 4]) + np.array([1, 2, 3])).T
    np.testing.assert_allclose(read_triangles(path), [np.column_stack([10 - y, x, z])])


def test_a_deep_hierarchy_is_read(gltf):
    chain = [{"children": [index], "translation": [0, 0, 1]} for index in range(5000)]
    path = gltf.write(nodes=[gltf.node, *chain], scenes=[{"nodes": [5000]}])
    assert read_scan(path).points[:, 2].tolist() == [5000] * 3


@pytest.mark.parametrize("has_view", [True, False])
def test_a_sparse_accessor_overrides_its_base_values(gltf, has_view):
    accessor = gltf.document["accessors"][0]
    accessor["sparse"] = {
        "count": 1,
        "indices": {"bufferView": gltf.add_view([2], "u2"), "componentType": 5123},
        "values": {"bufferView": gltf.add_view([[0, 7, 0]], "f4")},
    }
    if not has_view:
        del accessor["bufferView"]
    assert read_scan(gltf.write()).points.tolist() == [[0, 0, 0], [has_view, 0, 0], [0, 7, 0]]


def test_quantized_interleaved_positions_are_decoded(tmp_path):
    padded = np.column_stack([[9, 9, 9], TRIANGLE * -32767])
    gltf = GltfBuilder(tmp_path, padded, "i2", type="VEC3", byteOffset=2, normalized=True)
    gltf.document["bufferViews"][0]["byteStride"] = 8
    assert np.array_equal(
        read_scan(gltf.write(extensionsRequired=["KHR_mesh_quantization"])).points, -TRIANGLE
    )


def test_gpu_instances_are_expanded_and_keep_their_winding(gltf):
    attributes = {
        "TRANSLATION": gltf.add_accessor([[0, 0, 1], [0, 0, 2]]),
        "SCALE": gltf.add_accessor([[1, 1, 1], [-2, 1, 1]]),
    }
    gltf.node |= {"scale": [1, 1, 10], "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}}
    triangles = read_triangles(gltf.write(extensionsRequired=["EXT_mesh_gpu_instancing"]))
    assert triangles[:, 0, 2].tolist() == [10, 20]
    assert compute_area_vectors(triangles)[:, 2].tolist() == [0.5, 1]


@pytest.mark.parametrize(("mode", "indices"), [(4, [0, 1, 2, 0, 2, 3]), (5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_lists_strips_and_fans_give_the_same_square(tmp_path, mode, indices):
    gltf = GltfBuilder(tmp_path, [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    gltf.primitive |= {"mode": mode, "indices": gltf.add_accessor(indices, "u1")}
    assert compute_area_vectors(read_triangles(gltf.write())).tolist() == [[0, 0, 0.5]] * 2


def test_primitives_that_share_vertices_keep_only_their_own(tmp_path):
    gltf = GltfBuilder(tmp_path, [*TRIANGLE, *(TRIANGLE + 5)])
    gltf.mesh["primitives"] = [
        gltf.primitive | {"indices": gltf.add_accessor(indices, "u2")} for indices in ([3, 4, 5], [0, 1, 2])
    ]
    assert np.array_equal(read_triangles(gltf.write()), [TRIANGLE + 5, TRIANGLE])
    assert len(read_scan(gltf.path)) == 6


@pytest.mark.parametrize(("node_entries", "height"), [({}, 1), ({"weights": [0.25]}, 0.5)])
def test_default_morph_weights_are_applied(gltf, node_entries, height):
    gltf.primitive["targets"] = [{"POSITION": gltf.add_accessor([[0, 0, 2]] * 3)}]
    gltf.mesh["weights"] = [0.5]
    gltf.node |= node_entries
    assert read_scan(gltf.write()).points[:, 2].tolist() == [height] * 3


def test_a_skinned_mesh_follows_its_joints_and_not_its_node(gltf):
    gltf.attributes["JOINTS_0"] = gltf.add_accessor([[0, 1, 0, 0]] * 3, "u1")
    gltf.attributes["WEIGHTS_0"] = gltf.add_accessor([[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 1, 0, 0]])
    inverse_bind_matrices = np.tile(np.eye(4).ravel(), (2, 1))
    inverse_bind_matrices[1, 14] = -1
    skin = {"joints": [1, 2], "inverseBindMatrices": gltf.add_accessor(inverse_bind_matrices)}
    gltf.node |= {"skin": 0, "translation": [100, 0, 0]}
    joints = [{"translation": [0, 0, 2], "children": [2]}, {"translation": [0, 0, 5]}]
    path = gltf.write(nodes=[gltf.node, *joints], skins=[skin])
    assert read_scan(path).points.tolist() == [[0, 0, 2], [1, 0, 4], [0, 1, 6]]


def test_points_keep_their_colors_and_transformed_normals(gltf):
    gltf.primitive["mode"] = 0
    gltf.attributes["NORMAL"] = gltf.add_accessor([[0.6, 0.8, 0]] * 3)
    gltf.attributes["COLOR_0"] = gltf.add_accessor([[65535, 14146, 0, 65535]] * 3, "u2", normalized=True)
    gltf.node["scale"] = [-3, 4, 1]
    scan = read_scan(gltf.write())
    np.testing.assert_allclose(scan.normals, [[-(0.5**0.5), 0.5**0.5, 0]] * 3, atol=1e-6)
    assert scan.colors.tolist() == [[255, 128, 0]] * 3


def create_transform(**entries):
    return {"extensions": {"KHR_texture_transform": entries}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, RED),
        ({"texCoord": 1}, YELLOW),
        (create_transform(texCoord=1), YELLOW),
        (create_transform(scale=[3, 1]), GREEN),
        (create_transform(rotation=np.pi / 2), BLUE),
        (create_transform(offset=[1, 1]), RED),
        (create_transform(offset=[1, 1]) | {"sampler": {"wrapS": 33071}}, GREEN),
        (create_transform(offset=[1, 3]) | {"sampler": {"wrapT": 33648}}, BLUE),
        (create_transform(offset=[1, 2]) | {"sampler": {"wrapT": 33648}}, RED),
    ],
)
def test_a_texture_follows_its_coordinates_transform_and_sampler(gltf, options, expected):
    gltf.attributes["TEXCOORD_0"] = gltf.add_accessor([[0.25, 0.25]] * 3)
    gltf.attributes["TEXCOORD_1"] = gltf.add_accessor([[190, 190]] * 3, "u1", normalized=True)
    gltf.add_texture(**options)
    assert read_first_texel(gltf.write()) == expected


@pytest.mark.parametrize(
    "material",
    [
        {"extensions": {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": {"index": 0}}}},
        {
            "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 1]},
            "emissiveFactor": [1, 1, 1],
            "emissiveTexture": {"index": 0},
        },
    ],
)
def test_other_material_models_give_their_texture(gltf, material):
    gltf.attributes["TEXCOORD_0"] = gltf.add_accessor([[0.25, 0.25]] * 3)
    gltf.add_texture()
    assert read_first_texel(gltf.write(materials=[material])) == RED
    assert read_geometry(gltf.path).surfaces[0].face_colors is None


def test_percent_encoded_files_are_read_and_are_side_files(gltf, tmp_path):
    write_quadrant_texture(tmp_path / "my skin.png")
    (tmp_path / "maß 1.bin").write_bytes(TRIANGLE.tobytes())
    gltf.document["buffers"][0]["uri"] = "ma%C3%9F%201.bin"
    gltf.attributes["TEXCOORD_0"] = gltf.add_accessor([[0.25, 0.25]] * 3)
    gltf.add_texture("my%20skin.png")
    assert np.array_equal(read_triangles(gltf.write()), [TRIANGLE])
    assert read_first_texel(gltf.path) == RED
    assert list_side_files(gltf.path) == [tmp_path / "maß 1.bin", tmp_path / "my skin.png"]


@pytest.mark.parametrize(
    ("uri", "message"), [("missing.png", "missing.png .not found"), ("skin.png", "lack TEXCOORD_0")]
)
def test_a_texture_that_is_not_loaded_is_named(gltf, uri, message):
    gltf.add_texture(uri)
    with pytest.warns(InputWarning, match=message):
        assert not read_geometry(gltf.write()).surfaces[0].is_colored


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "draco.*without compression"),
        ({"extensionsRequired": ["VENDOR_displacement"]}, "VENDOR_displacement"),
        ({"asset": {"version": "1.0"}}, "glTF 1.0"),
        ({"nodes": [{"children": [1]}, {"children": [0], "mesh": 0}]}, "own ancestor"),
        ({"nodes": [{"children": [1, 2]}, {"children": [2]}, {"mesh": 0}]}, "two parents"),
        ({"nodes": [{"mesh": 1}]}, r"meshes\[1\] does not exist"),
        ({"nodes": [{"mesh": 0, "scale": [1, 1]}]}, r"nodes\[0\]\.scale must be"),
        ({"buffers": [{"uri": "missing.bin"}]}, r"missing\.bin"),
    ],
)
def test_an_unsupported_or_invalid_document_is_refused_by_name(gltf, entries, cause):
    with pytest.raises(InputError, match=cause):
        read_geometry(gltf.write(**entries))


def claim_rows(gltf):
    gltf.document["accessors"][0]["count"] = 30_000_000


def claim_unstored_rows(gltf):
    gltf.document["accessors"][0] |= {"count": 30_000_000, "bufferView": None}


def claim_unstored_instances(gltf):
    index = gltf.add_accessor([[0, 0, 0]], count=10_000_000, bufferView=None)
    gltf.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": index}}}


def multiply_by_nodes(gltf):
    gltf.attributes["POSITION"] = gltf.add_accessor(np.zeros((30_000, 3)))
    gltf.document |= {"nodes": [{"mesh": 0}] * 1000, "scenes": []}


@pytest.mark.parametrize(
    "inflate", [claim_rows, claim_unstored_rows, claim_unstored_instances, multiply_by_nodes]
)
def test_excessive_counts_are_refused_before_any_allocation(gltf, inflate):
    inflate(gltf)
    path = gltf.write()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"claims 30,000,000|limit is 20,000,000"):
            read_geometry(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20_000_000


def test_deeply_nested_json_is_refused(tmp_path):
    (tmp_path / "a.gltf").write_text("[" * 1_000_000)
    with pytest.raises(InputError, match="nested too deeply"):
        read_geometry(tmp_path / "a.gltf")
