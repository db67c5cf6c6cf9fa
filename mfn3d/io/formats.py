"""Dispatch from a file's extension to its reader.

A reader module has `read(path)`. Those in `CHUNKED_READERS` also have `count_points(path)` and
`read_chunks(path, chunk_point_count)`. Those in `TABLE_READERS` also take `columns`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.io.pointclouds.column_roles import ColumnNames
from mfn3d.io.read_errors import file_error_context

TABLE_SUFFIXES = (".xyz", ".xyzn", ".xyzrgb", ".csv", ".tsv", ".txt", ".asc", ".pts")
READERS = {
    ".ply": "pointclouds.ply",
    ".pcd": "pointclouds.pcd",
    ".e57": "pointclouds.e57",
    ".ptx": "pointclouds.ptx",
    ".npy": "pointclouds.npy",
    **dict.fromkeys([".las", ".laz"], "pointclouds.las"),
    **dict.fromkeys(TABLE_SUFFIXES, "pointclouds.table"),
    **dict.fromkeys([".glb", ".gltf"], "meshes.gltf.reading"),
    ".obj": "meshes.obj.reading",
    ".stl": "meshes.stl",
    ".off": "meshes.off",
}
CHUNKED_READERS = ("pointclouds.ply", "pointclouds.las", "pointclouds.e57", "pointclouds.npy")
TABLE_READERS = ("pointclouds.table", "pointclouds.npy")
CHUNK_POINT_COUNT = 2_000_000  # enough to infer the color range and column meanings from one chunk
MESH_SUFFIXES = {".ply"} | {suffix for suffix, reader in READERS.items() if reader.startswith("meshes.")}

# Extensions, the format's name, and the remedy.
UNSUPPORTED_FORMATS = [
    (".usdz .usd .usda .usdc", "USDZ and USD", "Export GLB or OBJ instead"),
    (".fbx", "FBX", "Export GLB or OBJ instead"),
    (".blend", "Blender", "Export GLB instead"),
    (".dae .3ds .3mf .skp", "DAE, 3DS, 3MF and SketchUp", "Export GLB or OBJ instead"),
    (".step .stp .iges .igs .dwg .dxf", "CAD", "Export STL or OBJ instead"),
    (".rcp .rcs", "Autodesk ReCap (RCP, RCS)", "Export E57 from ReCap instead"),
    (".fls .fws .lsproj", "FARO", "Export E57 from SCENE instead"),
    (".lgs .lgsx .ptg .blk", "Leica", "Export E57 from Cyclone instead"),
    (".splat .spz .ksplat .sog", "Packed Gaussian splat", "Export an uncompressed PLY instead"),
    (".drc", "Draco", "Export PLY instead"),
    (".xls .xlsx .ods", "Spreadsheet", "Save the sheet as CSV instead"),
    (".npz", "NPZ", "Save one array with numpy.save instead"),
    (".zip .gz .7z .rar .tar .bz2 .xz", "Archive", "Unpack it first"),
    (
        ".png .jpg .jpeg .webp .gif .mp4",
        "Image and video",
        "Use fit-image or fit-video, or give a capture's directory",
    ),
    (".mfn3d", "Model", "Give a scan, or use `mfn3d mesh` to mesh this model"),
]


def read_geometry(path: Path, columns: ColumnNames = None) -> ParsedGeometry:
    """Read the points, attributes and faces of a scan or mesh file. `columns` applies only to a table."""
    with _reader_context(path):
        return _import_reader(path).read(path, **_get_reader_options(path, columns))


def count_points(path: Path) -> int:
    """The point count in the file's header if the file can be read in chunks, and otherwise 0."""
    with _reader_context(path):
        if READERS.get(path.suffix.lower()) not in CHUNKED_READERS:
            return 0
        return _import_reader(path).count_points(path)


def read_chunks(path: Path, columns: ColumnNames = None) -> Iterator[ParsedGeometry]:
    """Read a file in chunks of about `CHUNK_POINT_COUNT` points, or whole if its format requires that."""
    if not count_points(path):
        yield read_geometry(path, columns)
        return
    chunks = _import_reader(path).read_chunks(path, CHUNK_POINT_COUNT, **_get_reader_options(path, columns))
    while True:
        with _reader_context(path):  # not around the yield: the error state would leak to the caller
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def is_table(path: Path) -> bool:
    """Whether the file's format has columns that may be unnamed."""
    return READERS.get(path.suffix.lower()) in TABLE_READERS


def _get_reader_options(path: Path, columns: ColumnNames) -> dict[str, ColumnNames]:
    return {"columns": columns} if is_table(path) else {}


@contextmanager
def _reader_context(path: Path) -> Iterator[None]:
    """Name `path` in errors, and allow NaN and infinity, which files contain and cleaning removes."""
    with file_error_context(path), np.errstate(all="ignore"):
        yield


def _import_reader(path: Path) -> ModuleType:
    suffix = path.suffix.lower()
    if suffix in READERS:
        return import_module(f"mfn3d.io.{READERS[suffix]}")
    for suffixes, format_name, remedy in UNSUPPORTED_FORMATS:
        if suffix in suffixes.split():
            raise InputError(f"{format_name} files cannot be read as scans. {remedy}.")
    raise InputError(f"the extension {suffix!r} names no known format. Use one of {', '.join(READERS)}.")
