import errno
import os
from pathlib import Path

import pytest

from mfn3d.core.atomic import atomic_write
from mfn3d.core.errors import InputError
from mfn3d.core.transaction import OutputTransaction


@pytest.fixture(params=["hard links", "no hard links"], autouse=True)
def _select_file_system(request, monkeypatch):
    def reject_link(source, destination):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(Path, "hardlink_to", reject_link)


def write_text(path, text):
    with atomic_write(path) as temporary:
        temporary.write_text(text)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}


def test_outputs_appear_only_on_commit_and_other_files_at_once(tmp_path):
    old, new, other = (tmp_path / name for name in ("old", "new", "other"))
    old.write_text("0")
    with OutputTransaction([old, new], [], overwrite=True):
        for path in old, new, other:
            write_text(path, "1")
        assert (old.read_text(), new.exists(), other.read_text()) == ("0", False, "1")
    assert read_files(tmp_path) == {"old": "1", "new": "1", "other": "1"}


@pytest.mark.parametrize("error", [PermissionError(errno.EACCES, "In use"), KeyboardInterrupt()])
def test_a_failure_at_the_last_file_restores_the_others(tmp_path, monkeypatch, error):
    paths = [tmp_path / name for name in ("replaced", "created", "last")]
    paths[0].write_text("old")
    paths[2].write_text("old")
    replace = os.replace

    def fail_for_last_file(source, destination):
        if destination == paths[2] and Path(source).read_text() == "new":
            raise error
        replace(source, destination)

    def write_all():
        with OutputTransaction(paths, [], overwrite=True):
            for path in paths:
                write_text(path, "new")

    monkeypatch.setattr(os, "replace", fail_for_last_file)
    with pytest.raises(InputError if isinstance(error, OSError) else KeyboardInterrupt):
        write_all()
    assert read_files(tmp_path) == {"replaced": "old", "last": "old"}
    if isinstance(error, OSError):
        (recovery_directory,) = tmp_path.glob("mfn3d-recovered-*")
        assert read_files(recovery_directory) == {"replaced": "new", "created": "new", "last": "new"}


def test_autocommit_replaces_its_own_file_but_not_one_that_appeared(tmp_path):
    own, foreign = tmp_path / "own", tmp_path / "foreign"
    with OutputTransaction([own, foreign], [], overwrite=False, autocommit=True):
        for text in "1", "2":
            write_text(own, text)
            assert own.read_text() == text
        foreign.write_text("other content")
        with pytest.raises(InputError, match="another program"):
            write_text(foreign, "1")
    assert read_files(tmp_path) == {"own": "2", "foreign": "other content"}


def test_a_symbolic_link_points_to_the_new_content(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    target.write_text("old")
    link.symlink_to(target)
    with OutputTransaction([link], [], overwrite=True):
        write_text(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"
