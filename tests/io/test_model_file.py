import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from mfn3d.core.errors import InputError
from mfn3d.io import model_file
from mfn3d.io.model_file import describe_model, read_model, write_model

ARRAYS = {"coefficients": np.arange(12, dtype=np.float32).reshape(3, 4).T, "none": np.zeros((0, 3), np.int32)}


def test_a_model_survives_a_round_trip_and_always_has_the_same_bytes(tmp_path):
    write_model(tmp_path / "a.mfn3d", "sdf", ARRAYS, {"cell": np.float32(0.5), "name": "é"})
    write_model(tmp_path / "b.mfn3d", "sdf", dict(reversed(ARRAYS.items())), {"name": "é", "cell": 0.5})
    kind, arrays, settings = read_model(tmp_path / "a.mfn3d")
    assert (kind, settings) == ("sdf", {"cell": 0.5, "name": "é"})
    np.testing.assert_equal(arrays, ARRAYS)
    assert (tmp_path / "a.mfn3d").read_bytes() == (tmp_path / "b.mfn3d").read_bytes()
    assert describe_model(tmp_path / "a.mfn3d")["arrays"] == {"coefficients": [4, 3], "none": [0, 3]}


def test_a_model_with_any_byte_changed_or_missing_is_refused(tmp_path):
    path = tmp_path / "a.mfn3d"
    write_model(path, "sdf", ARRAYS, {"cell": 0.5})
    data = path.read_bytes()
    for offset in range(len(data)):
        for corrupted in (data[:offset], data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]):
            path.write_bytes(corrupted)
            with pytest.raises(InputError, match=r"a\.mfn3d"):
                read_model(path)


@pytest.mark.parametrize(
    ("metadata", "cause"), [(None, "not an mfn3d"), ({"mfn3d": '{"format_version":2}'}, "Upgrade")]
)
def test_foreign_and_newer_models_are_named_as_such(tmp_path, metadata, cause):
    save_file({"a": np.zeros(1)}, tmp_path / "a.mfn3d", metadata)
    with pytest.raises(InputError, match=cause):
        read_model(tmp_path / "a.mfn3d")


def test_the_safetensors_library_reads_a_model(tmp_path):
    arrays = {"flags": np.array([True, False]), "half": np.ones((2, 2), np.float16), "one": np.array(7.5)}
    write_model(tmp_path / "a.mfn3d", "sdf", ARRAYS | arrays, {})
    np.testing.assert_equal(load_file(tmp_path / "a.mfn3d"), ARRAYS | arrays)


@pytest.mark.parametrize("record", ["{", "[]", '{"format_version": "1"}', '{"format_version": 1}'])
def test_a_malformed_record_is_reported_as_damaged(tmp_path, record):
    save_file({"a": np.zeros(1)}, tmp_path / "a.mfn3d", {"mfn3d": record})
    with pytest.raises(InputError, match=r"a\.mfn3d: the file is truncated or damaged"):
        read_model(tmp_path / "a.mfn3d")


def test_a_bug_in_the_reader_is_not_reported_as_a_damaged_model(tmp_path, monkeypatch):
    write_model(tmp_path / "a.mfn3d", "sdf", ARRAYS, {})
    monkeypatch.setattr(model_file, "_compute_arrays_checksum", lambda arrays: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        read_model(tmp_path / "a.mfn3d")
