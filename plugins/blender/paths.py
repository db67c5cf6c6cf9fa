"""Path properties, whose values may be relative to the .blend file (`//scan.ply`)."""

from collections.abc import Set
from pathlib import Path
from typing import Any

import bpy

# Blender 4.5 and later warn about a `//` prefix without this option. Earlier versions reject the option.
BLEND_RELATIVE_OPTIONS = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


def create_path_property(subtype: str, options: Set[str] = frozenset(), **keywords: Any) -> Any:
    """Return a StringProperty of `subtype` "FILE_PATH" or "DIR_PATH" that accepts a `//` prefix."""
    return bpy.props.StringProperty(subtype=subtype, options={*options, *BLEND_RELATIVE_OPTIONS}, **keywords)


def resolve_path(path: str) -> Path:
    """Return the absolute form of a path property's value, which no command can mistake for an option."""
    return Path(bpy.path.abspath(path)).absolute()
