import subprocess
import sys

import mfn3d


def test_a_work_directory_is_locked_against_other_processes_until_it_is_closed(tmp_path):
    program = "import sys, mfn3d; mfn3d.Resources(folder=sys.argv[1]).discard()"

    def discard_in_another_process():
        return subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)

    first_job, second_job = mfn3d.Resources(folder=tmp_path), mfn3d.Resources(folder=tmp_path)
    first_job.open_store("stage").append({}, {})
    assert len(second_job.open_store("stage")) == 1
    first_job.close()
    assert "another mfn3d run" in discard_in_another_process().stderr
    assert second_job.close()
    assert discard_in_another_process().returncode == 0
    assert not tmp_path.exists()
