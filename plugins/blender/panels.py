"""The sidebar's mfn3d tab, and the entries in File > Import."""

import bpy

from . import objects, ply_export
from .coordinates import SCENE_OFFSET_KEY
from .jobs import Job
from .options import SidebarSettings


class SidebarPanel:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "mfn3d"

    def draw_settings(self, context: bpy.types.Context, *names: str) -> None:
        column = self.layout.column()
        column.use_property_split = True
        column.use_property_decorate = False
        for name in names:
            column.prop(context.scene.mfn3d, name)


class MainPanel(SidebarPanel, bpy.types.Panel):
    bl_idname = "MFN3D_PT_main"
    bl_label = "mfn3d"

    def draw(self, context: bpy.types.Context) -> None:
        if Job.running:
            row = self.layout.row(align=True)
            row.scale_y = 1.4
            row.prop(context.window_manager, "mfn3d_progress", text=Job.running.command.stage, slider=True)
            row.operator("mfn3d.cancel", text="", icon="X")
        self.draw_settings(context, "faces", "texture", "up", "units")
        if SCENE_OFFSET_KEY in context.scene:
            box = self.layout.box().column(align=True)
            box.label(text="The scene's origin is at", icon="WORLD")
            for axis, value in zip("XYZ", context.scene[SCENE_OFFSET_KEY], strict=True):
                box.label(text=f"{axis}  {value:,.0f}", icon="BLANK1")


class ScanPanel(SidebarPanel, bpy.types.Panel):
    bl_idname = "MFN3D_PT_scan"
    bl_label = "Scan"
    bl_parent_id = MainPanel.bl_idname

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_settings(context, "surface", "smoothing")
        column = self.layout.column(align=True)
        _draw_button(column, "mfn3d.reconstruct", "Reconstruct File...", "FILEBROWSER")
        row = column.row(align=True)
        row.enabled = ply_export.can_export(context.active_object)
        properties = _draw_button(row, "mfn3d.reconstruct", "Reconstruct Selected", "OUTLINER_OB_POINTCLOUD")
        properties.use_active = True


class CapturePanel(SidebarPanel, bpy.types.Panel):
    bl_idname = "MFN3D_PT_capture"
    bl_label = "Photographs"
    bl_parent_id = MainPanel.bl_idname

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_settings(context, "minutes")
        _draw_button(self.layout, "mfn3d.fit_capture", "Fit Capture...", "CAMERA_DATA")


class ModelPanel(SidebarPanel, bpy.types.Panel):
    bl_idname = "MFN3D_PT_model"
    bl_label = "Model"
    bl_parent_id = MainPanel.bl_idname

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        _draw_button(layout, "mfn3d.import_model", "Import Model...", "IMPORT")
        if not objects.has_model(context.active_object):
            return
        mesh = context.active_object.data
        column = layout.box().column()
        column.label(text=f"{len(mesh.polygons):,} faces", icon="MESH_DATA")
        column.prop(mesh, "mfn3d_model", text="")
        _draw_button(column, "mfn3d.remesh", "Remesh", "MOD_REMESH")
        shading = context.space_data.shading
        color_type = "TEXTURE" if mesh.uv_layers else "VERTEX"
        is_colored = mesh.uv_layers or mesh.color_attributes
        if is_colored and shading.type == "SOLID" and shading.color_type != color_type:
            column.prop_enum(shading, "color_type", color_type, text="Show Colors", icon="COLOR")
        column = column.column(align=True)
        column.operator("mfn3d.render", text="Render Frame...", icon="RENDER_STILL").animation = False
        column.operator("mfn3d.render", text="Render Animation...", icon="RENDER_ANIMATION").animation = True


class ImportMenu(bpy.types.Menu):
    bl_idname = "MFN3D_MT_import"
    bl_label = "mfn3d"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator_context = "INVOKE_DEFAULT"
        _draw_button(
            self.layout, "mfn3d.reconstruct", "Scan (.ply, .las, .e57, ...)", "OUTLINER_OB_POINTCLOUD"
        )
        _draw_button(self.layout, "mfn3d.fit_capture", "Photographs (folder)", "CAMERA_DATA")
        _draw_button(self.layout, "mfn3d.import_model", "Model (.mfn3d)", "MESH_DATA")


def draw_import_menu_entry(self: bpy.types.Menu, context: bpy.types.Context) -> None:
    self.layout.menu(ImportMenu.bl_idname)


def _draw_button(
    layout: bpy.types.UILayout, operator: str, text: str, icon: str
) -> bpy.types.OperatorProperties:
    """Draw a button, and pass `operator` each of the sidebar's settings that it has a property for."""
    properties = layout.operator(operator, text=text, icon=icon)
    for setting in SidebarSettings.bl_rna.properties:
        if setting.is_runtime and hasattr(properties, setting.identifier):
            setattr(properties, setting.identifier, getattr(bpy.context.scene.mfn3d, setting.identifier))
    return properties
