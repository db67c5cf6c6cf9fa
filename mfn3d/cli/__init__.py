"""The `mfn3d` command. Each command's module parses its options, calls the library and prints a summary.

Modules that need torch or Numba are imported inside the commands, so that help and usage errors are fast.
"""

import atexit
import gc
import io
import os
import signal
import sys

INTERRUPTED_STATUS = 130  # the exit status that shells and Typer use for Ctrl-C
GC_THRESHOLD = 200_000  # allocations; at the default, importing torch triggers many useless collections
TERMINATION_SIGNAL_NAMES = ("SIGTERM", "SIGHUP", "SIGBREAK")  # each platform has a subset


def main() -> None:
    """Configure the process, run the command line and exit."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # otherwise idle torch threads spin beside Numba's
    gc.set_threshold(GC_THRESHOLD)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # the console may not be UTF-8
    _install_termination_handlers()
    try:
        status = run()
    except KeyboardInterrupt:  # raised before Typer handles it
        status = INTERRUPTED_STATUS
    if status == INTERRUPTED_STATUS:
        print("Interrupted.", file=sys.stderr)
    _exit_process(status)


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status. An error that the user can correct prints a message.

    With no `arguments`, Typer reads `sys.argv`, and on Windows also expands its wildcards.
    """
    from mfn3d.cli.app import app
    from mfn3d.cli.terminal import USER_ERRORS, print_error, report_input_warnings

    try:
        with report_input_warnings():
            app(arguments, prog_name="mfn3d")
    except USER_ERRORS as error:
        print_error(error)
        return 1
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    return 0


def _install_termination_handlers() -> None:
    """Make termination signals raise KeyboardInterrupt, so that cleanup runs as it does for Ctrl-C."""
    for name in TERMINATION_SIGNAL_NAMES:
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(number, signal.default_int_handler)


def _exit_process(status: int) -> None:
    """Run the exit handlers and finalizers, and skip the slow deallocation of torch and Numba."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
