"""The settings that every task's `paper` recipe shares.

The command line imports this module, so it must not import torch.
"""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import ClassVar, Self

from mfn3d.core.errors import InputError
from mfn3d.networks.names import check_filter

# Each is well above anything in the paper, and keeps a typo from exhausting memory or time.
MAX_WIDTH = 2048
MAX_DEPTH = 16
MAX_STEPS = 10_000_000
MAX_LR = 1.0
MAX_INPUT_SCALE = 10_000.0


@dataclass(frozen=True)
class PaperSettings:
    """The size of one global network and the length of its training.

    The defaults suit a distance field on a few CPU cores. Other tasks subclass this with their own defaults.
    """

    width: int = 128
    depth: int = 4  # filters, or a baseline's layers
    steps: int = 10_000
    lr: float | None = None  # the peak learning rate
    input_scale: float | None = None  # higher gives finer detail, but more noise and spurious surfaces

    # Each network's default `lr` and `input_scale`. `relu` and `ff-basic` ignore the scale.
    NETWORK_DEFAULTS: ClassVar[dict[str, tuple[float, float]]] = {
        "gabor": (5e-3, 56.0),
        "fourier": (5e-3, 56.0),
        "siren": (1e-4, 30.0),
        "relu": (2e-3, 1.0),
        "ff-basic": (2e-3, 1.0),
        "ff-positional": (3e-3, 20.0),
        "ff-gaussian": (3e-3, 5.0),
    }

    def __post_init__(self) -> None:
        self._validate_field("width", int, MAX_WIDTH)
        self._validate_field("depth", int, MAX_DEPTH)
        self._validate_field("steps", int, MAX_STEPS)
        if self.lr is not None:
            self._validate_field("lr", float, MAX_LR)
        if self.input_scale is not None:
            self._validate_field("input_scale", float, MAX_INPUT_SCALE)

    def suited_to(self, filter: str) -> Self:
        """A copy in which an `lr` or `input_scale` of None is replaced by the default for `filter`."""
        check_filter(filter)
        lr, input_scale = self.NETWORK_DEFAULTS[filter]
        return replace(self, lr=self.lr or lr, input_scale=self.input_scale or input_scale)

    def _validate_field(self, name: str, number_type: type, maximum: float) -> None:
        """Require the field `name` to be in (0, `maximum`], and convert it to `number_type`."""
        value = getattr(self, name)
        accepted_type = Integral if number_type is int else Real
        description = "a whole number" if number_type is int else "a number"
        if not isinstance(value, accepted_type) or not 0 < number_type(value) <= maximum:
            raise InputError(
                f"--{name.replace('_', '-')} must be {description} above 0 and at most {maximum:,.0f}, "
                f"not {value!r}. Leave it out to use the default."
            )
        object.__setattr__(self, name, number_type(value))  # a NumPy scalar is not JSON-serializable
