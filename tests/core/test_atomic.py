import errno

import numpy as np
import pytest

from mfn3d.core.atomic import atomic_write, check_outputs
from mfn3d.core.errors import InputError
from mfn3d.io.model_file import write_model

ARRAYS = {"coefficients": np.arange(12, dtype=np.float32).reshape(3, 4).T, "none": np.zeros((0, 3), np.int32)}


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Full"), InputError)],
)
def test_a_failed_write_leaves_only_the_old_file(tmp_path, failure, raised):
    def write():
        with atomic_write(tmp_path / "a.ply") as temporary:
            temporary.write_text("half")
            raise failure

    (tmp_path / "a.ply").write_text("old")
    with pytest.raises(raised):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_written_file_has_ordinary_permissions(tmp_path):
    (tmp_path / "plain").touch()
    write_model(tmp_path / "a.mfn3d", "sdf", ARRAYS, {})
    assert (tmp_path / "a.mfn3d").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_outputs_that_would_fail_or_destroy_are_refused_before_the_work(tmp_path):
    scan, old = tmp_path / "scan.ply", tmp_path / "old.ply"
    scan.touch()
    old.touch()
    (tmp_path / "link.ply").hardlink_to(scan)
    check_outputs([old, tmp_path / "new.ply"], [scan], overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        check_outputs([old], [scan], overwrite=False)
    for name, cause in [("link.ply", "an input"), ("no/a.ply", "does not exist"), (".", "a directory")]:
        with pytest.raises(InputError, match=cause):
            check_outputs([tmp_path / name], [scan], overwrite=True)
    assert len(list(tmp_path.iterdir())) == 3
