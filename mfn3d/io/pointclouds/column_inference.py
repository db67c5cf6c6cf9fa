"""Infer the roles of unnamed columns from their values."""

from collections.abc import Sequence

import numpy as np

from mfn3d.io.pointclouds.column_roles import (
    COLOR_ROLES,
    NORMAL_ROLES,
    POSITION_ROLES,
    ColumnRoles,
    make_ambiguity_error,
    swap_horizontal_roles,
)

MIN_SEQUENCE_ROW_COUNT = 8  # in fewer rows, x may be sorted by chance
UNIT_LENGTH_TOLERANCE = 0.02  # normals are often printed with two decimals
MIN_MATCHING_FRACTION = 0.9  # the rest may be invalid normals, or gaps in a numbering
MIN_INTEGER_COLOR_PEAK = 32  # return numbers and class codes are smaller integers
MIN_TIMESTAMP = 1e8  # GPS and Unix times exceed every map coordinate
UTM_EASTING_RANGE = (1e5, 9e5)
UTM_NORTHING_RANGE = (1e6, 1e7)  # beyond 9° from the equator


def infer_column_roles(sample: np.ndarray, column_indices: Sequence[int]) -> ColumnRoles:
    """Assign roles to K ≥ 3 numeric columns, or raise an InputError that names two readings.

    `sample` [N, K] has rows in file order, and `column_indices` [K] are the columns' indices in the file.
    """
    sample = sample[np.isfinite(sample).all(axis=1)]

    def assign_from(x_index: int) -> ColumnRoles:
        roles = assign_roles(sample[:, x_index:])
        return {role: column_indices[x_index + index] for role, index in roles.items()}

    if not len(sample):
        return assign_from(0)
    x_index = int(sample.shape[1] > 3 and _is_row_identifier(sample))
    alternative_offset = _find_alternative_x_index(sample[:, x_index:])
    roles = assign_from(x_index)
    if alternative_offset:
        cause = f"there is no header, and column {roles['x'] + 1} may be x, or an index or a time"
        raise make_ambiguity_error(cause, roles, assign_from(x_index + alternative_offset))
    if roles["x"] > 0 and _resembles_northing_and_easting(sample[:, x_index : x_index + 2]):
        cause = f"there is no header, and column {roles['x'] + 1} may be the easting or the northing"
        raise make_ambiguity_error(cause, roles, swap_horizontal_roles(roles))
    return roles


def assign_roles(sample: np.ndarray) -> ColumnRoles:
    """Take the first three columns of finite rows [N, K] as x, y and z, and find attributes after them."""
    roles = {role: index for index, role in enumerate(POSITION_ROLES)}

    def get_unassigned_triples() -> dict[int, np.ndarray]:
        assigned = set(roles.values())
        starts = range(3, sample.shape[1] - 2) if len(sample) else range(0)
        return {
            start: sample[:, start : start + 3]
            for start in starts
            if assigned.isdisjoint(range(start, start + 3))
        }

    triples = get_unassigned_triples()
    normal_starts = [start for start, values in triples.items() if _have_unit_length(values)]
    normal_starts += [start for start, values in triples.items() if _have_both_signs(values)]
    if normal_starts:
        roles |= {role: normal_starts[0] + offset for offset, role in enumerate(NORMAL_ROLES)}

    # Intensity may precede or follow the colors. The color channels are the three that differ least.
    channel_deviations = {
        start: values.std(axis=1).mean()
        for start, values in get_unassigned_triples().items()
        if _are_colors(values)
    }
    if channel_deviations:
        color_start = min(reversed(channel_deviations), key=channel_deviations.__getitem__)
        roles |= {role: color_start + offset for offset, role in enumerate(COLOR_ROLES)}

    for index in (3, 6):
        if index < sample.shape[1] and index not in roles.values():
            return roles | {"intensity": index}
    return roles


def _is_row_identifier(sample: np.ndarray) -> bool:
    """Whether the first column of `sample` [N, K ≥ 4] is certainly a point number or a timestamp."""
    column, is_fractional = sample[:, 0], _find_fractional_columns(sample)
    steps = np.diff(column)
    if column.min() >= MIN_TIMESTAMP > np.abs(sample[:, 1:4]).max():
        return True
    if is_fractional[0] or column.min() < 0 or not len(steps):
        return False
    if is_fractional[1:3].all():  # x would be rounded like y and z
        is_distinct = len(np.unique(column)) >= MIN_MATCHING_FRACTION * len(column)
        return bool(is_distinct or (steps > 0).mean() >= MIN_MATCHING_FRACTION)
    # An integer x that is sorted repeats its values, or is sparse.
    return bool(len(column) >= MIN_SEQUENCE_ROW_COUNT and (steps > 0).all() and _count_by_one(steps))


def _count_by_one(steps: np.ndarray) -> bool:
    """Only the start of a sample has consecutive rows."""
    return bool((steps[:100] == 1).mean() >= MIN_MATCHING_FRACTION)


def _find_alternative_x_index(sample: np.ndarray) -> int:
    """The index of another column of `sample` [N, K] that is as plausible an x as the first, or 0."""
    if len(sample) < MIN_SEQUENCE_ROW_COUNT or sample.shape[1] < 4:
        return 0
    is_fractional, steps = _find_fractional_columns(sample), np.diff(sample[:, 0])
    if not is_fractional[0] and (steps > 0).all():
        return 1  # point numbers with gaps, before integer coordinates
    has_float_attributes = sample.shape[1] >= 6 and (
        _have_unit_length(sample[:, 3:6]) or (is_fractional[3:6].all() and _are_colors(sample[:, 3:6]))
    )
    if has_float_attributes:
        return 0
    if is_fractional[0]:  # a time in seconds, or a sorted x
        has_unit_intensity = sample[:, 3].min() >= 0 and sample[:, 3].max() <= 1
        return int((steps >= 0).all() and is_fractional[1:4].all() and not has_unit_intensity)
    # Station numbers or grid indices, before fractional coordinates.
    for index in range(1, sample.shape[1] - 2):
        if is_fractional[index : index + 3].all():
            return 0 if _have_unit_length(sample[:, index : index + 3]) else index
    return 0


def _resembles_northing_and_easting(pairs: np.ndarray) -> bool:
    """Surveyors list the northing first as often as the easting."""
    first, second = np.median(pairs, axis=0)
    return bool(
        UTM_NORTHING_RANGE[0] < first < UTM_NORTHING_RANGE[1]
        and UTM_EASTING_RANGE[0] < second < UTM_EASTING_RANGE[1]
    )


def _find_fractional_columns(sample: np.ndarray) -> np.ndarray:
    return (sample % 1).any(axis=0)


def _have_unit_length(vectors: np.ndarray) -> bool:
    lengths = np.linalg.norm(vectors[vectors.any(axis=1)], axis=1)
    is_unit = abs(lengths - 1) < UNIT_LENGTH_TOLERANCE
    return len(lengths) > 0 and bool(is_unit.mean() >= MIN_MATCHING_FRACTION)


def _have_both_signs(vectors: np.ndarray) -> bool:
    return bool(((vectors < 0).any(axis=0) & (vectors > 0).any(axis=0)).all())


def _are_colors(values: np.ndarray) -> bool:
    if values.min() < 0:
        return False
    peak = values.max()
    return bool(peak <= 1 or (not (values % 1).any() and MIN_INTEGER_COLOR_PEAK <= peak <= 65535))
