"""What a distance field's fit did, for the user's summary."""

from dataclasses import dataclass
from typing import Any, Self

# The key in the summary, which a model also stores, of each field of FitReport.
SUMMARY_KEYS = {
    "point_count": "points",
    "dropped_counts": "dropped",
    "normals_description": "normals",
    "up_description": "up",
    "spacing": "spacing",
    "noise": "noise",
    "surface": "surface",
    "recipe": "recipe",
    "filter": "filter",
    "parameter_count": "parameters",
    "device_description": "device",
    "region_count": "regions",
}


@dataclass(frozen=True)
class FitReport:
    """Lengths are medians over the scan, in its units. The last fields are None until the fit has ended."""

    point_count: int
    dropped_counts: dict[str, int]  # by reason
    normals_description: str
    up_description: str
    spacing: float
    noise: float
    surface: str | None = None
    recipe: str | None = None
    filter: str | None = None
    parameter_count: int | None = None
    device_description: str | None = None
    region_count: int | None = None

    @classmethod
    def from_summary(cls, summary: dict[str, Any]) -> Self:
        return cls(**{name: summary[key] for name, key in SUMMARY_KEYS.items() if key in summary})

    def to_summary(self) -> dict[str, Any]:
        summary = {key: getattr(self, name) for name, key in SUMMARY_KEYS.items()}
        return {key: value for key, value in summary.items() if value is not None}
