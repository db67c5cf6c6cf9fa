"""The coordinate reference system in the metadata records of a LAS file: WKT or GeoTIFF keys."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mfn3d.io.crs import Georeference, get_epsg_unit_length, parse_georeference
from mfn3d.io.pointclouds.laspy_import import laspy

# GeoTIFF keys.
MODEL_TYPE = 1024
GEODETIC_CRS, GEODETIC_LINEAR_UNIT = 2048, 2052
PROJECTED_CRS, PROJECTED_LINEAR_UNIT, PROJECTED_LINEAR_UNIT_SIZE = 3072, 3076, 3077
VERTICAL_CRS, VERTICAL_UNIT = 4096, 4099
# Their values.
PROJECTED_MODEL, GEOGRAPHIC_MODEL, GEOCENTRIC_MODEL = 1, 2, 3
USER_DEFINED = 32767


def read_georeference(records: Sequence[Any]) -> Georeference:
    """Interpret the WKT record, and take from the GeoTIFF keys whatever it leaves unknown."""
    wkt_record = _find_record(records, laspy.vlrs.known.WktCoordinateSystemVlr)
    wkt = wkt_record.string.strip("\0 \r\n'\"") if wkt_record else ""
    keys = _read_geotiff_keys(records)
    if not wkt:
        return _parse_geotiff_keys(keys)
    georeference = parse_georeference(wkt)
    if georeference.horizontal_unit is None and not georeference.is_geographic:
        fallback = _parse_geotiff_keys(keys)
        vertical_unit = georeference.vertical_unit or fallback.vertical_unit
        return replace(fallback, crs=fallback.crs or wkt, vertical_unit=vertical_unit)
    return replace(georeference, vertical_unit=georeference.vertical_unit or _get_vertical_unit(keys))


def _find_record(records: Sequence[Any], record_type: type) -> Any:
    return next((record for record in records if isinstance(record, record_type)), None)


def _read_geotiff_keys(records: Sequence[Any]) -> dict[int, float]:
    """The keys with numeric values, which are stored inline or in a record of doubles."""
    doubles = getattr(_find_record(records, laspy.vlrs.known.GeoDoubleParamsVlr), "doubles", [])
    entries = getattr(_find_record(records, laspy.vlrs.known.GeoKeyDirectoryVlr), "geo_keys", [])
    keys = {}
    for entry in entries:
        if entry.tiff_tag_location == 0:
            keys[entry.id] = entry.value_offset
        elif entry.id == PROJECTED_LINEAR_UNIT_SIZE and entry.value_offset < len(doubles):
            keys[entry.id] = doubles[entry.value_offset].value
    return keys


def _parse_geotiff_keys(keys: dict[int, float]) -> Georeference:
    model = keys.get(MODEL_TYPE)
    # A projected CRS without a code still has a geodetic one, which does not describe x and y.
    has_projection = PROJECTED_LINEAR_UNIT in keys or keys.get(PROJECTED_CRS, 0) > 0
    is_projected = model == PROJECTED_MODEL or (
        model not in (GEOGRAPHIC_MODEL, GEOCENTRIC_MODEL) and has_projection
    )
    georeference = _parse_epsg_code(keys.get(PROJECTED_CRS if is_projected else GEODETIC_CRS, 0))
    if model == GEOCENTRIC_MODEL:
        crs = georeference.crs if georeference.is_geocentric else None
        return Georeference(crs, _get_unit(keys, GEODETIC_LINEAR_UNIT) or 1.0, is_geocentric=True)
    if model == GEOGRAPHIC_MODEL and not georeference.is_geocentric:
        return replace(georeference, is_geographic=True)
    unit_size = keys.get(PROJECTED_LINEAR_UNIT_SIZE, 0)
    unit = _get_unit(keys, PROJECTED_LINEAR_UNIT) or (unit_size if 0 < unit_size < 1e6 else None)
    return replace(
        georeference,
        horizontal_unit=unit or georeference.horizontal_unit,
        vertical_unit=_get_vertical_unit(keys) or georeference.vertical_unit,
    )


def _parse_epsg_code(code: float) -> Georeference:
    return parse_georeference(f"EPSG:{code}") if 0 < code < USER_DEFINED else Georeference()


def _get_unit(keys: dict[int, float], key: int) -> float | None:
    return get_epsg_unit_length(int(keys[key])) if key in keys else None


def _get_vertical_unit(keys: dict[int, float]) -> float | None:
    """An explicit unit overrides that of the vertical CRS, whose code often names only the datum."""
    return _get_unit(keys, VERTICAL_UNIT) or _parse_epsg_code(keys.get(VERTICAL_CRS, 0)).vertical_unit
