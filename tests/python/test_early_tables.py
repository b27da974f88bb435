"""Tables whose manifests do not say, or say wrongly, which version their data files have."""

import struct

import lance
import pyarrow as pa
import pytest

import upwell

ROWS = pa.table({"id": [1, 2]})
FOOTER_BYTES = 16


def data_format(version):
    """Field 15 of the manifest."""
    return b"\x7a\x0c\x0a\x05lance\x12\x03" + version.encode()


def write_with_format(path, version, recorded):
    lance.write_dataset(ROWS, path, data_storage_version=version)
    (manifest,) = path.glob("_versions/*.manifest")
    stored = manifest.read_bytes()
    footer = stored[-FOOTER_BYTES:]
    (start,) = struct.unpack("<Q", footer[:8])
    message = stored[start + 4 : -FOOTER_BYTES]
    assert message.count(data_format(version)) == 1
    message = message.replace(data_format(version), recorded)
    manifest.write_bytes(stored[:start] + struct.pack("<I", len(message)) + message + footer)


@pytest.mark.parametrize("recorded", [b"", data_format("0.1")], ids=["0.15", "0.16"])
def test_files_of_2_0_are_not_taken_for_legacy_ones(tmp_path, recorded):
    write_with_format(tmp_path / "t.lance", "2.0", recorded)
    with upwell.connect(tmp_path) as db:
        table = db.open_table("t")
        assert table.to_arrow() == ROWS
        table.add([{"id": 3}])
    dataset = lance.dataset(tmp_path / "t.lance")
    assert dataset.to_table()["id"].to_pylist() == [1, 2, 3]
    assert dataset.data_storage_version == "2.0"


def test_legacy_files_are_refused_whatever_the_manifest_says(tmp_path):
    write_with_format(tmp_path / "t.lance", "0.1", b"")
    with pytest.raises(upwell.errors.UnsupportedError, match="legacy format"):
        upwell.connect(tmp_path).open_table("t")
