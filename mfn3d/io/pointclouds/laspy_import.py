"""Import laspy without pyproj, which is slow to import, and is needed only for a file with a CRS.

laspy imports pyproj, if it is installed, only for an annotation. Its functions that use it import it again.
"""

import sys

_is_pyproj_hidden = sys.modules.setdefault("pyproj", None) is None  # type: ignore[arg-type]
try:
    import laspy
finally:
    if _is_pyproj_hidden:
        del sys.modules["pyproj"]

__all__ = ["laspy"]
