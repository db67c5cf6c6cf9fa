"""The operators. Each defines the commands that it runs, and imports their results."""

import json
from collections.abc import Generator
from pathlib import Path

import bpy
from bpy.props import BoolProperty, CollectionProperty, IntProperty, StringProperty

from . import cameras, objects, ply_export
from .command import UserError
from .glb import Surface, read_surface
from .jobs import Job, JobSteps
from .options import CaptureOptions, CoordinateOptions, MeshOptions, ScanOptions
from .paths import create_path_property, resolve_path
from .preferences import create_model_path, get_device_arguments, get_preferences

SCAN_EXTENSIONS = "ply pcd las laz e57 ptx pts xyz xyzn xyzrgb csv tsv txt asc npy glb gltf obj stl off"
# The file browser truncates each pattern to 15 characters, which `poses_bounds.npy` exceeds.
SCAN_GLOB = ";".join(f"*.{extension}" for extension in SCAN_EXTENSIONS.split())
CAPTURE_GLOB = "*.json;*_bounds.npy"
HIDDEN = {"HIDDEN", "SKIP_SAVE"}


class FileJob(Job):
    """A job that opens a file browser, unless `filepath` is set."""

    filepath: create_path_property("FILE_PATH", HIDDEN)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.filepath:
            return self.execute(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def get_input_path(self) -> Path:
        if not self.filepath:
            raise UserError("No file was chosen.")
        return resolve_path(self.filepath)


class Reconstruct(ScanOptions, CoordinateOptions, MeshOptions, FileJob, bpy.types.Operator):
    bl_idname = "mfn3d.reconstruct"
    bl_label = "Reconstruct"

    directory: create_path_property("DIR_PATH", HIDDEN)
    files: CollectionProperty(type=bpy.types.OperatorFileListElement, options=HIDDEN)
    filter_glob: StringProperty(default=SCAN_GLOB, options=HIDDEN)
    use_active: BoolProperty(description="Use the active object instead of a file", options=HIDDEN)

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        if properties.use_active:
            return "Fit a surface to the active point cloud or mesh, and add it with the same transform"
        return "Fit a surface to a scan file, or to several of one scene"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return self.execute(context) if self.use_active else FileJob.invoke(self, context, event)

    def run_steps(self, temporary_directory: Path) -> JobSteps:
        scan_paths = [resolve_path(self.directory) / file.name for file in self.files if file.name]
        if scan_paths or self.filepath:
            return self._reconstruct_files(scan_paths or [self.get_input_path()])
        return self._reconstruct_active_object(temporary_directory)

    def _reconstruct_files(self, scan_paths: list[Path]) -> JobSteps:
        name = scan_paths[0].stem
        model_path = create_model_path(name)
        surface = yield from self._fit_surface([*scan_paths, *self.get_coordinate_arguments()], model_path)
        mesh_object = objects.add_upright_object(name, surface, model_path)
        return _describe_result(mesh_object.name, surface)

    def _reconstruct_active_object(self, temporary_directory: Path) -> JobSteps:
        source = bpy.context.view_layer.objects.active
        if not ply_export.can_export(source):
            raise UserError("Select a point cloud or a mesh, or choose a scan file.")
        objects.leave_edit_mode()
        name = f"{source.name} Surface"
        source_uid = source.session_uid
        matrix_world = source.matrix_world.copy()
        scan_path = temporary_directory / f"{bpy.path.clean_name(source.name)}.ply"
        ply_export.export_object(source, scan_path)

        model_path = create_model_path(name)
        surface = yield from self._fit_surface([scan_path], model_path)
        mesh_object = objects.add_object_on_source(name, surface, model_path, source_uid, matrix_world)
        return _describe_result(mesh_object.name, surface)

    def _fit_surface(
        self, input_arguments: list[object], model_path: Path
    ) -> Generator[list[object], str, Surface]:
        glb_path = model_path.with_suffix(".glb")  # `fit-sdf` writes the model beside the mesh
        options = self.get_scan_arguments() + self.get_mesh_arguments() + get_device_arguments()
        try:
            yield ["fit-sdf", *input_arguments, "-o", glb_path, *options]
            return read_surface(glb_path)
        finally:
            glb_path.unlink(missing_ok=True)


class FitCapture(CaptureOptions, CoordinateOptions, MeshOptions, FileJob, bpy.types.Operator):
    """Fit a radiance field to a directory of photographs, and import its mesh and cameras"""

    bl_idname = "mfn3d.fit_capture"
    bl_label = "Fit Capture"

    filter_glob: StringProperty(default=CAPTURE_GLOB, options=HIDDEN)
    steps: IntProperty(
        description="The number of training steps, for a repeatable fit", min=0, options=HIDDEN
    )

    def run_steps(self, temporary_directory: Path) -> JobSteps:
        capture_path = self.get_input_path()
        name = capture_path.parent.name if capture_path.is_file() else capture_path.name
        model_path = create_model_path(name)
        options = ["--minutes", f"{self.minutes:.4g}", *self.get_coordinate_arguments()]
        if self.steps:
            options += ["--steps", self.steps]
        yield ["fit-nerf", capture_path, "-o", model_path, *options, *get_device_arguments()]
        mesh_options = [*self.get_mesh_arguments(), "--with-cameras"]
        try:
            return (yield from _import_model(name, model_path, mesh_options, temporary_directory))
        except UserError as error:
            raise UserError(f"{error}\nThe fitted model is kept in {model_path}.") from error


class ImportModel(MeshOptions, FileJob, bpy.types.Operator):
    """Import the mesh of a .mfn3d model, and the cameras of a radiance field"""

    bl_idname = "mfn3d.import_model"
    bl_label = "Import Model"

    filter_glob: StringProperty(default="*.mfn3d", options=HIDDEN)

    def run_steps(self, temporary_directory: Path) -> JobSteps:
        model_path = self.get_input_path()
        options = self.get_mesh_arguments()
        model_info = yield ["info", model_path, "--json"]
        if "cameras.poses" in json.loads(model_info).get("arrays", ()):
            options.append("--with-cameras")
        return (yield from _import_model(model_path.stem, model_path, options, temporary_directory))


class Remesh(MeshOptions, Job, bpy.types.Operator):
    """Replace the active object's mesh with a new one from its model, with no refit"""

    bl_idname = "mfn3d.remesh"
    bl_label = "Remesh"

    def run_steps(self, temporary_directory: Path) -> JobSteps:
        mesh_object, model_path = _get_active_object_and_model_path()
        name = mesh_object.name
        mesh_uid = mesh_object.data.session_uid
        surface = yield from _extract_surface(model_path, self.get_mesh_arguments(), temporary_directory)
        objects.replace_mesh(mesh_uid, surface)
        return _describe_result(name, surface)


class RenderField(Job, bpy.types.Operator):
    bl_idname = "mfn3d.render"
    bl_label = "Render"
    bl_options = set()  # noqa: RUF012 (no UNDO, since it does not change the scene)

    directory: create_path_property("DIR_PATH", HIDDEN)
    animation: BoolProperty(name="Animation", description="Every frame of the scene's range", default=True)
    overwrite: BoolProperty(name="Overwrite", description="Replace existing frames in the directory")

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        frames = "every frame" if properties.animation else "the current frame"
        return f"Render the active object's model through the scene's camera, at {frames}, into a directory"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.directory:
            return self.execute(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def run_steps(self, temporary_directory: Path) -> JobSteps:
        mesh_object, model_path = _get_active_object_and_model_path()
        if not self.directory:
            raise UserError("No output directory was chosen for the frames.")
        scene = bpy.context.scene
        if self.animation:
            frame_numbers = range(scene.frame_start, scene.frame_end + 1, scene.frame_step)
        else:
            frame_numbers = [scene.frame_current]
        transforms_path = temporary_directory / "transforms.json"
        transforms_path.write_text(json.dumps(cameras.export_transforms(scene, mesh_object, frame_numbers)))
        output_directory = resolve_path(self.directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        options = ["--background", "none", *get_device_arguments()]
        if self.overwrite:
            options.append("--overwrite")
        yield ["render", model_path, "--cameras", transforms_path, "-o", output_directory, *options]
        noun = "frame" if len(frame_numbers) == 1 else "frames"
        return f"Rendered {len(frame_numbers)} {noun} into {output_directory}"


class CheckProgram(Job, bpy.types.Operator):
    """Find the mfn3d program, and run it"""

    bl_idname = "mfn3d.check"
    bl_label = "Check"
    bl_options = {"INTERNAL"}  # noqa: RUF012

    def run_steps(self, temporary_directory: Path) -> JobSteps:
        get_preferences().check_result = ""
        version = yield ["--version"]
        if not version.startswith("mfn3d "):
            raise UserError(f"{self.program} is not mfn3d. Choose the file named mfn3d or mfn3d.exe.")
        get_preferences().check_result = f"{version.strip()} works: {self.program}"
        return get_preferences().check_result


def _extract_surface(
    model_path: Path, options: list[object], temporary_directory: Path
) -> Generator[list[object], str, Surface]:
    glb_path = temporary_directory / "mesh.glb"
    yield ["mesh", model_path, "-o", glb_path, *options, *get_device_arguments()]
    return read_surface(glb_path)


def _import_model(name: str, model_path: Path, options: list[object], temporary_directory: Path) -> JobSteps:
    surface = yield from _extract_surface(model_path, options, temporary_directory)
    mesh_object = objects.add_upright_object(name, surface, model_path)
    return _describe_result(mesh_object.name, surface)


def _get_active_object_and_model_path() -> tuple[bpy.types.Object, Path]:
    mesh_object = bpy.context.view_layer.objects.active
    if not objects.has_model(mesh_object):
        raise UserError("Select an object that mfn3d created.")
    model_path = resolve_path(mesh_object.data.mfn3d_model)
    if not model_path.is_file():
        raise UserError(
            f"The model of {mesh_object.name} is missing: {model_path}\nChoose it again in the sidebar."
        )
    return mesh_object, model_path


def _describe_result(name: str, surface: Surface) -> str:
    camera_clause = f", and {len(surface.cameras)} cameras" if surface.cameras else ""
    return f"{name} has {len(surface.faces):,} faces{camera_clause}"
