"""Messages for the ways in which Open3D fails to start. `last_line` is the last line of its output."""

DISPLAY_ERROR = (
    "The viewer needs a display, and finds none. Run it on a desktop or through `ssh -X`, "
    "or write images with `mfn3d render`, which needs no display."
)
VULKAN_ERROR = (
    "The viewer needs Vulkan, which did not start. Install or update the graphics driver "
    "(on Debian and Ubuntu, mesa-vulkan-drivers), or write images with `mfn3d render`, which needs none."
)
SHARED_LIBRARY_ERROR = (
    "Open3D is installed, but cannot be loaded ({last_line}). "
    "On Debian and Ubuntu, run `apt install libusb-1.0-0 libgl1 libegl1`."
)
UNKNOWN_ERROR = (
    "The viewer's window failed ({last_line}). Try a newer graphics driver, or fewer files at once."
)
ERRORS_BY_LOG_TEXT = {
    "ImportError": SHARED_LIBRARY_ERROR,
    "headless": DISPLAY_ERROR,
    "createVkInstance": VULKAN_ERROR,
}


def diagnose_window_failure(log: str, exit_status: int) -> str:
    """The message for a window process that wrote `log` and exited with a non-zero `exit_status`."""
    template = next((error for text, error in ERRORS_BY_LOG_TEXT.items() if text in log), UNKNOWN_ERROR)
    last_line = log.strip().rpartition("\n")[2]
    return template.format(last_line=last_line or f"status {exit_status}")
