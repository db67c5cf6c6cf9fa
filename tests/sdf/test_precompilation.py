import os
import subprocess
import sys

# Prints the second process's exit status, how often it was started, and how often the first one compiled.
SCRIPT = """
import subprocess
from mfn3d.meshing.marching_cubes import _traverse_dual_grid
from mfn3d.sdf import precompilation

processes = []

class RecordedProcess(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        processes.append(self)

subprocess.Popen = RecordedProcess
precompilation.start_precompilation()
exit_status = processes[0].wait()
precompilation.start_precompilation()
precompilation.compile_meshing_kernels()
print(exit_status, len(processes), len(_traverse_dual_grid.stats.cache_misses))
"""


def test_a_second_process_fills_an_empty_cache_once(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert output.split() == ["0", "1", "0"]
