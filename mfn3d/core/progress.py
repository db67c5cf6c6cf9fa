"""The progress callback. Long computations report through it, so the numerical core never prints."""

from collections.abc import Callable

type Progress = Callable[[str, float], None]
"""Called with the name of the current stage and its completed fraction, from 0 to 1."""


def ignore_progress(stage: str, fraction: float) -> None:
    """The default `Progress`, which reports nothing."""
