"""Runs a Python program, and measures its time and peak memory."""

import subprocess
import sys
import tempfile
from typing import NamedTuple

# A child's peak memory starts at its parent's, so this small process launches the measured one.
LAUNCHER_SOURCE = """
import resource, subprocess, sys, time
report_path, *command = sys.argv[1:]
start_time = time.perf_counter()
exit_status = subprocess.call(command)
bytes_per_unit = 1 if sys.platform == "darwin" else 1024
peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit
open(report_path, "w").write(f"{time.perf_counter() - start_time} {peak_bytes / 1e9}")
sys.exit(exit_status)
"""


class Measurement(NamedTuple):
    seconds: float
    peak_gigabytes: float
    output: str


def measure_python(*arguments: object) -> Measurement:
    """Run `python ARGUMENTS`. If it fails, exit with its standard error."""
    with tempfile.NamedTemporaryFile("r") as report:
        command = [sys.executable, "-c", LAUNCHER_SOURCE, report.name, sys.executable, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            sys.exit(process.stderr)
        seconds, peak_gigabytes = map(float, report.read().split())
    return Measurement(seconds, peak_gigabytes, process.stdout)
