import os

import numpy as np
import pytest

from streamsfa.core import archive

FIELDS = {"name": "pompe à eau", "rows": 2**40}
ARRAYS = {
    "columns": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    "flags": np.array([True, False, True]),
    "bad": np.array([np.nan, -np.inf]),
    "none": np.empty((0, 4), np.int32),
    "scalar": np.array(2.5),
}


def test_fields_and_arrays_come_back_as_they_were():
    fields, arrays = archive.unpack("SFA", archive.pack("SFA", FIELDS, ARRAYS))
    assert fields == FIELDS
    assert list(arrays) == list(ARRAYS)
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.writeable and array.flags.aligned


def test_any_cut_or_changed_byte_is_noticed():
    data = archive.pack("SFA", FIELDS, ARRAYS)
    for i in range(len(data)):
        for damaged in data[:i], data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :]:
            with pytest.raises(ValueError, match=r"not a saved|damaged"):
                archive.unpack("SFA", damaged)


def test_another_kind_is_named():
    with pytest.raises(ValueError, match="expected a saved SFA, found a saved Monitor"):
        archive.unpack("SFA", archive.pack("Monitor", {}, {}))


def test_a_later_format_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "VERSION", archive.VERSION + 1)
        data = archive.pack("SFA", {}, {})
    with pytest.raises(ValueError, match="upgrade streamsfa"):
        archive.unpack("SFA", data)


def test_arrays_of_objects_are_never_loaded():
    with pytest.raises(ValueError, match=r"(?i)object"):
        archive.unpack("SFA", archive.pack("SFA", {}, {"code": np.array([print])}))


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    path = tmp_path / "model"
    archive.write(path, b"old")

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        archive.write(path, b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model", b"old")]
