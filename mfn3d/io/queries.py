"""Read query points, and write their signed distances."""

from pathlib import Path

import numpy as np

from mfn3d.core.atomic import PathLike, atomic_write
from mfn3d.core.errors import InputError
from mfn3d.io.meshes.files import restore_scan_frame
from mfn3d.io.ply import write_ply
from mfn3d.io.pointclouds.column_roles import ColumnNames
from mfn3d.io.scans import check_columns_apply, read_scan
from mfn3d.io.text_numbers import write_rows

DISTANCE_SUFFIXES = (".npy", ".csv", ".ply")
PALETTE = np.array([[30, 90, 180], [245, 245, 245], [190, 30, 40]])  # inside, on the surface, outside
UNOBSERVED_GRAY = 110
SATURATING_PERCENTILE = 95  # of |distance|, so that a few outliers do not set the color scale


def read_query_points(path: PathLike, columns: ColumnNames = None) -> np.ndarray:
    """Read every row of an .npy or a scan as float64 [N, 3], in stored order."""
    check_columns_apply([Path(path)], columns)
    return restore_scan_frame(path, read_scan(path, columns).points)[0]


def check_distances_format(path: PathLike) -> None:
    """Refuse an extension that `write_distances` cannot write."""
    suffix = Path(path).suffix.lower()
    if suffix not in DISTANCE_SUFFIXES:
        choices = ", ".join(DISTANCE_SUFFIXES)
        raise InputError(f"{path}: distances cannot be written as {suffix!r}. Use {choices}.")


def write_distances(path: PathLike, points: np.ndarray, distances: np.ndarray, observed: np.ndarray) -> None:
    """Write signed distances [N]; a .csv or .ply adds the points [N, 3] and the `observed` mask [N]."""
    check_distances_format(path)
    observed = np.asarray(observed, bool)
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        match Path(path).suffix.lower():
            case ".npy":
                np.save(file, distances, allow_pickle=False)
            case ".csv":
                file.write(b"x,y,z,distance,observed\n")
                write_rows(file, "%.15g,%.15g,%.15g,%.9g,%d\n", points, distances, observed)
            case ".ply":
                columns = dict(zip("xyz", np.asarray(points, np.float64).T, strict=True))
                colors = _map_distances_to_colors(distances, observed)
                columns |= zip(("red", "green", "blue"), colors.T, strict=True)
                columns |= {"distance": distances.astype(np.float64), "observed": observed.astype(np.uint8)}
                write_ply(file, columns)


def _map_distances_to_colors(distances: np.ndarray, observed: np.ndarray) -> np.ndarray:
    is_valid = observed & np.isfinite(distances)
    colors = np.full((len(distances), 3), UNOBSERVED_GRAY, np.uint8)
    if is_valid.any():
        magnitudes = np.abs(distances[is_valid])
        limit = np.percentile(magnitudes, SATURATING_PERCENTILE) or magnitudes.max() or 1
        for channel, levels in enumerate(PALETTE.T):
            colors[is_valid, channel] = np.rint(np.interp(distances[is_valid], [-limit, 0, limit], levels))
    return colors
