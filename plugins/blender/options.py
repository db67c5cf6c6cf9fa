"""The options that the sidebar and the operators share, and their command-line arguments."""

# Do not import `bpy` itself: the Blender 4.2 module crashes at exit if it is in a property group's globals.
from bpy.props import EnumProperty, FloatProperty, IntProperty
from bpy.types import PropertyGroup

TEXTURE_SIZES = ("512", "1024", "2048", "4096", "8192")
UNIT_LABELS = {"mm": "Millimeters", "cm": "Centimeters", "m": "Meters", "in": "Inches", "ft": "Feet"}


class MeshOptions:
    faces: IntProperty(
        name="Max Faces",
        description="A mesh with more faces is simplified. The model keeps full detail",
        default=5_000_000,
        min=1,
        soft_min=1000,
    )
    texture: EnumProperty(
        name="Color",
        description="Where colors are stored. A texture keeps color detail on a simplified mesh",
        items=[
            ("NONE", "On Vertices", "A color attribute, at the resolution of the mesh"),
            *((size, f"{size} Texture", f"A UV map and a {size} × {size} image") for size in TEXTURE_SIZES),
        ],
    )

    def get_mesh_arguments(self) -> list[object]:
        arguments = ["--faces", self.faces]
        if self.texture != "NONE":
            arguments += ["--texture", self.texture]
        return arguments


class CoordinateOptions:
    up: EnumProperty(
        name="Up",
        description="The file's axis that becomes Blender's Z",
        items=[
            ("AUTO", "Automatic", "From the format, the floor or the cameras, else Z"),
            *((axis, axis, "") for axis in ("X", "Y", "Z", "-X", "-Y", "-Z")),
        ],
    )
    units: EnumProperty(
        name="Units",
        description="The file's unit of length, which is scaled to meters",
        items=[
            ("AUTO", "From File", "Unscaled, if the file names no unit"),
            *((unit.upper(), name, "") for unit, name in UNIT_LABELS.items()),
        ],
    )

    def get_coordinate_arguments(self) -> list[object]:
        arguments = ["--up", self.up.lower()]
        if self.units != "AUTO":
            arguments += ["--units", self.units.lower()]
        return arguments


class ScanOptions:
    surface: EnumProperty(
        name="Surface",
        description="How to treat areas that were not scanned",
        items=[
            ("AUTO", "Automatic", "Closed for a solid, and open for a room or a landscape"),
            ("OPEN", "Open", "Mesh only the scanned area"),
            ("CLOSED", "Closed", "Fill every hole"),
        ],
    )
    smoothing: FloatProperty(
        name="Smoothing",
        description="Smoothing follows the scan's noise. Above 1 is smoother, and below 1 is sharper",
        default=1,
        min=0.1,
        max=10,
    )

    def get_scan_arguments(self) -> list[object]:
        return ["--surface", self.surface.lower(), "--smoothing", f"{self.smoothing:.4g}"]


class CaptureOptions:
    minutes: FloatProperty(
        name="Minutes",
        description="The time limit of the fit",
        default=5,
        min=0.01,
        soft_min=0.5,
        precision=1,
    )


class SidebarSettings(MeshOptions, CoordinateOptions, ScanOptions, CaptureOptions, PropertyGroup):
    """The settings that the sidebar shows, and passes to the operators."""
