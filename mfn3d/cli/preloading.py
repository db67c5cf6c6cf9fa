"""Importing torch concurrently with the steps that do not need it."""

import importlib
import threading
import warnings


def preload_torch() -> None:
    """Import torch on a background thread. Image decoding and point cloud kernels release the GIL."""
    # Torch filters this warning while it imports, but Numba resets the filters from another thread.
    warnings.filterwarnings("ignore", message="Warning only once for all operators")
    threading.Thread(target=importlib.import_module, args=["torch"], daemon=True).start()
