import numpy as np
import pytest

from mfn3d.execution.column_store import ColumnStore

PARTS = [
    {"a": np.arange(index, index + 2.0), "b": np.full((index + 1, 3), 7, np.uint8)} for index in range(3)
]


def append_missing_parts(store):
    for index in range(len(store), len(PARTS)):
        store.append(PARTS[index], {"index": index})


@pytest.mark.parametrize("name", ["a", "b", "manifest"])
def test_any_changed_or_missing_byte_invalidates_its_part(tmp_path, monkeypatch, name):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    append_missing_parts(ColumnStore(tmp_path))
    path = tmp_path / name
    content = path.read_bytes()
    for offset in range(len(content)):
        flipped = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        for corrupted in content[:offset], flipped:
            path.write_bytes(corrupted)
            store = ColumnStore(tmp_path)
            assert len(store) < len(PARTS)
            append_missing_parts(store)
            assert path.read_bytes() == content
    np.testing.assert_equal(ColumnStore(tmp_path).get_parts(), PARTS)


def test_only_the_parts_from_the_first_invalid_one_are_dropped(tmp_path):
    append_missing_parts(ColumnStore(tmp_path))
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-1])
    store = ColumnStore(tmp_path)
    assert store.metadata == [{"index": 0}, {"index": 1}]
    assert store.to_columns()["a"].tolist() == [0, 1, 1, 2]
    (tmp_path / "b").unlink()
    assert len(ColumnStore(tmp_path)) == 0
