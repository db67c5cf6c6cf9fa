"""The window process. It is the only part of the viewer that creates Open3D widgets."""
