"""Writers of scan files for tests. They share no code with the product's readers."""

import struct

import laspy
import numpy as np
from scipy.spatial.transform import Rotation

SURVEY_ORIGIN = np.array([500_000.0, 5_400_000.0, 100.0])
PLY_ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
PCD_ENCODINGS = ["ascii", "binary", "binary_compressed"]
PLY_XYZ = ["float x", "float y", "float z"]
STRUCT_CODES = {"uchar": "B", "ushort": "H", "int": "i", "float": "f", "double": "d"}


def write_file(path, contents):
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def sample_sphere(point_count):
    directions = np.random.default_rng(0).normal(size=(point_count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def encode_ply(encoding, comment="é", **elements):
    """Each element is (property declarations, rows)."""
    header, body = f"ply\nformat {encoding} 1.0\ncomment {comment}\n", b""
    for name, (declarations, rows) in elements.items():
        header += f"element {name} {len(rows)}\n" + "".join(f"property {line}\n" for line in declarations)
        for row in rows:
            typed_values = []
            for words, value in zip(map(str.split, declarations), row, strict=True):
                if words[0] == "list":
                    typed_values += [(words[1], len(value))] + [(words[2], item) for item in value]
                else:
                    typed_values.append((words[0], value))
            if encoding == "ascii":
                body += " ".join(str(value) for _, value in typed_values).encode() + b"\n"
            else:
                byte_order = ">" if "big" in encoding else "<"
                for type_name, value in typed_values:
                    body += struct.pack(byte_order + STRUCT_CODES[type_name], value)
    return f"{header}end_header\n".encode() + body


def encode_pcd(encoding, points, colors=None, height=1, viewpoint="0 0 0 1 0 0 0"):
    colors = np.zeros((len(points), 3)) if colors is None else colors
    packed_colors = colors.astype("<u4") @ np.array([65536, 256, 1], "<u4")
    columns = [*points.T.astype("<f4"), packed_colors.view("<f4")]
    header = (
        f"VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH {len(points) // height}\n"
        f"HEIGHT {height}\nVIEWPOINT {viewpoint}\nPOINTS {len(points)}\nDATA {encoding}\n"
    ).encode()
    if encoding == "ascii":
        rows = ["{:.9g} {:.9g} {:.9g} {:.9g}\n".format(*row) for row in zip(*columns, strict=True)]
        return header + "".join(rows).encode()
    if encoding == "binary":
        return header + np.column_stack(columns).tobytes()
    data = np.concatenate(columns).tobytes()
    literal_runs = b"".join(b"\x1f" + data[start : start + 32] for start in range(0, len(data), 32))
    return header + struct.pack("<II", len(literal_runs), len(data)) + literal_runs


def write_las(path, scan, wkt=None, geotiff_keys=None):
    """Write `scan` at SURVEY_ORIGIN, with 16-bit colors. The first point is classified as noise."""
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.offsets, header.scales = SURVEY_ORIGIN, [0.001] * 3
    if wkt:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    if geotiff_keys:
        entries = [[1, 1, 0, len(geotiff_keys)]] + [[key, 0, 1, value] for key, value in geotiff_keys.items()]
        header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes()))
    las = laspy.LasData(header)
    las.x, las.y, las.z = (scan.points + SURVEY_ORIGIN).T
    las.red, las.green, las.blue = scan.colors.T.astype(np.uint16) * 257
    las.classification = [7] + [2] * (len(scan) - 1)
    las.write(path)
    return path


def get_cartesian_fields(points):
    return dict(zip(["cartesianX", "cartesianY", "cartesianZ"], points.T, strict=True))


def create_spherical_station(scan, index):
    """The fields, rotation and translation of a station that sees `scan` at SURVEY_ORIGIN."""
    rotation, position = Rotation.from_rotvec([0.1, -0.2, index + 1]), SURVEY_ORIGIN + index
    x, y, z = rotation.inv().apply(scan.points + SURVEY_ORIGIN - position).T
    fields = {
        "sphericalRange": np.sqrt(x * x + y * y + z * z),
        "sphericalAzimuth": np.arctan2(y, x),
        "sphericalElevation": np.arctan2(z, np.hypot(x, y)),
        "sphericalInvalidState": np.arange(len(scan)) == 0,
        "intensity": np.arange(len(scan)) + 100 * index,
    }
    return fields, rotation, position


def write_e57(path, stations, color_field_maximum=None, color_limits=None):
    """Each station is (fields, rotation or None, translation)."""
    from pye57 import E57, libe57

    def create_structure(values):
        structure = libe57.StructureNode(image)
        for name, value in values.items():
            structure.set(name, libe57.FloatNode(image, float(value)))
        return structure

    with E57(str(path), mode="w") as file:
        image = file.image_file
        for fields, rotation, translation in stations:
            node, pose, prototype = (libe57.StructureNode(image) for _ in range(3))
            quaternion = [0, 0, 0, 1] if rotation is None else rotation.as_quat()
            pose.set("rotation", create_structure(dict(zip("xyzw", quaternion, strict=True))))
            pose.set("translation", create_structure(dict(zip("xyz", translation, strict=True))))
            node.set("pose", pose)
            if color_limits:
                node.set("colorLimits", create_structure(color_limits))
            columns = {name: np.array(values, np.float64) for name, values in fields.items()}
            buffers = libe57.VectorSourceDestBuffer()
            for name, column in columns.items():
                if color_field_maximum and name.startswith("color"):
                    prototype.set(name, libe57.IntegerNode(image, 0, 0, color_field_maximum))
                else:
                    prototype.set(name, libe57.FloatNode(image, 0.0))
                buffers.append(libe57.SourceDestBuffer(image, name, column, len(column), True, True))
            points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
            node.set("points", points)
            file.data3d.append(node)
            writer = points.writer(buffers)
            writer.write(len(column))
            writer.close()
    return path
