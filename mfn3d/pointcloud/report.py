"""How a scan's normals were obtained."""

from dataclasses import dataclass
from typing import Literal

NormalMode = Literal["auto", "keep", "flip", "estimate"]
NormalSource = Literal["given", "estimated"]


@dataclass(frozen=True)
class NormalReport:
    """The origin of a scan's normals, and the changes made to them."""

    source: NormalSource  # "given" if any normal of the input was used
    flipped_count: int = 0  # given normals whose sign was reversed
    estimated_count: int = 0  # points without a given normal
    hypothesis: str = ""  # the side that the normals face, if the input did not determine it
    is_close: bool = False  # whether the opposite side explains the scan almost as well
    is_reversed: bool = False  # whether the result was then negated, as `--normals flip` requests

    def format(self, with_counts: bool = True) -> str:
        """Return the summary's text. Pass `with_counts=False` if the report is of a subsample."""
        parts: list[str] = [self.source]
        if self.source == "given":
            for count, change in ((self.flipped_count, "flipped"), (self.estimated_count, "estimated")):
                if count:
                    parts.append(f"{count:,} {change}" if with_counts else f"some {change}")
        if self.hypothesis:
            parts.append(self.hypothesis)
        if self.is_reversed:
            parts.append("then reversed")
        elif self.is_close:
            parts.append("a close decision (if the mesh is inside out, use --normals flip)")
        return ", ".join(parts)
