"""The files that a mesh file refers to. They are inputs too, so no output may replace them."""

from contextlib import suppress
from pathlib import Path

from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.io import ply
from mfn3d.io.meshes.gltf.accessors import is_data_uri, list_uri_spellings
from mfn3d.io.meshes.gltf.document import read_document
from mfn3d.io.meshes.linked_files import LinkedFiles
from mfn3d.io.meshes.obj.materials import find_libraries, list_texture_maps
from mfn3d.io.meshes.obj.statements import Statements


def list_side_files(path: PathLike) -> list[Path]:
    """The existing material libraries, textures and buffers of an OBJ, glTF or PLY file.

    Any other path has none. Errors are left for the file's reader to report.
    """
    linked_files = LinkedFiles(Path(path))
    find_side_files = SIDE_FILE_FINDERS.get(Path(path).suffix.lower())
    with suppress(InputError, OSError):
        if find_side_files and Path(path).is_file():
            find_side_files(linked_files)
    return linked_files.list_found_files()


def _find_obj_side_files(linked_files: LinkedFiles) -> None:
    arguments = Statements(linked_files.mesh_path).list_arguments(b"mtllib")
    for library_path in find_libraries(arguments, linked_files):
        for texture_map in list_texture_maps(library_path, linked_files):
            linked_files.find_file(texture_map.spellings, texture_map.directory)


def _find_gltf_side_files(linked_files: LinkedFiles) -> None:
    document = read_document(linked_files.mesh_path)
    for resource in document.get_objects("buffers") + document.get_objects("images"):
        uri = resource.get_string("uri")
        if uri and not is_data_uri(uri):
            linked_files.find_file(list_uri_spellings(uri))


def _find_ply_side_files(linked_files: LinkedFiles) -> None:
    with linked_files.mesh_path.open("rb") as file:
        for name in ply.list_texture_names(ply.read_header(file)):
            linked_files.find_file([name])


SIDE_FILE_FINDERS = {
    ".obj": _find_obj_side_files,
    ".gltf": _find_gltf_side_files,
    ".glb": _find_gltf_side_files,
    ".ply": _find_ply_side_files,
}
