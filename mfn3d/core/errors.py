"""The exception for errors that the user can correct, and the warning for input that is read in part."""

import warnings


class InputError(ValueError):
    """An invalid file or option. The message names it, the cause and the remedy."""


class DegenerateScanError(InputError):
    """Points that define no surface. The code that knows their files adds the paths to the message."""


class InputWarning(UserWarning):
    """Part of an input is skipped, or is read from an unexpected location. The message names the file."""


def warn_about_input(message: str) -> None:
    """Issue an InputWarning. The command prints it, and repeats it in its summary."""
    warnings.warn(message, InputWarning, stacklevel=2)


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Raise an InputError unless the parameter `name` has a `value` among `choices`."""
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. Choose one of {', '.join(map(repr, choices))}.")
