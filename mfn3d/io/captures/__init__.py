"""Captures: photographs with their cameras. The layout is recognized from a directory's contents."""

from mfn3d.io.captures.description import describe_capture
from mfn3d.io.captures.layouts import is_capture
from mfn3d.io.captures.reading import read_capture

__all__ = ["describe_capture", "is_capture", "read_capture"]
