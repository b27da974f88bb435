"""Loading a local table into the page cache. tests/integration has the tables on S3."""

import ctypes
import json
import mmap
import os

import command
import lance
import numpy as np
import pyarrow as pa
import pytest
from serving import Server

import upwell
from upwell.errors import CorruptError, NotFoundError, UpwellError

ROWS, DIMENSION = 4_000, 64
VECTOR_BYTES = ROWS * DIMENSION * 4


def random_vectors(rows, dimension):
    numbers = np.random.default_rng(1).random(rows * dimension, np.float32)
    return pa.FixedSizeListArray.from_arrays(numbers, dimension)


@pytest.fixture
def path(tmp_path):
    words = [f"word{key} common" for key in range(ROWS)]
    rows = pa.table({"id": range(ROWS), "text": words, "vector": random_vectors(ROWS, DIMENSION)})
    db = upwell.connect(tmp_path, durability="os", manual_maintenance=True)
    with db.create_table("items", rows, primary_key="id") as table:
        table.optimize()
        table.create_fts_index("text")
    return tmp_path / "items.lance"


def opened(path):
    return upwell.connect(path.parent, manual_maintenance=True).open_table(path.stem)


def damage(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.unlink()
    file.write_bytes(content)


def cached_share(file):
    with file.open("rb") as source:
        mapped = np.frombuffer(mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ), np.uint8)
    pages = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
    where = ctypes.c_void_p(mapped.ctypes.data), ctypes.c_size_t(len(mapped))
    assert ctypes.CDLL(None).mincore(*where, ctypes.c_void_p(pages.ctypes.data)) == 0
    return (pages & 1).mean()


@pytest.mark.parametrize("version", ["2.0", "stable"])
def test_a_file_of_lances_comes_into_the_page_cache(tmp_path, version):
    lists = random_vectors(20_000, 256).cast(pa.list_(pa.float32()))
    rows = pa.table({"nested": pa.StructArray.from_arrays([lists], ["numbers"])})
    lance.write_dataset(rows, tmp_path / "items.lance", data_storage_version=version)
    (file,) = (tmp_path / "items.lance" / "data").iterdir()
    with file.open("rb") as source:
        os.fsync(source.fileno())
        os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_share(file) > 0.5:
        pytest.skip("this file system keeps its files in memory")
    with opened(tmp_path / "items.lance") as table:
        report = table.prewarm_data(["nested"])
    assert cached_share(file) > 0.99
    assert report == {"bytes": pytest.approx(file.stat().st_size, rel=0.002), "fetched_bytes": 0}


def test_it_loads_what_is_named(path):
    (sidecar,) = path.glob("_upwell/sidecars/*.text-*")
    with opened(path) as table:
        keys, vectors = (table.prewarm_data([name])["bytes"] for name in ("id", "vector"))
        assert vectors - keys == VECTOR_BYTES
        index = table.prewarm_index("text_idx")["bytes"]
        assert index == pytest.approx(sidecar.stat().st_size, rel=0.01)
        assert table.prewarm(["vector"], ["text_idx"])["bytes"] == vectors + index
        data = table.prewarm_data(filter="id > $1", parameters=[1], concurrency=4)["bytes"]
        assert data > vectors
        reports = []
        assert table.prewarm(progress=lambda *pair: reports.append(pair))["bytes"] == data + index
        assert reports[-1] == (data + index, data + index)
        with pytest.raises(NotFoundError, match="no index named 'other'; the table has 'text_idx'"):
            table.prewarm_index("other")
        with pytest.raises(UpwellError, match="colour"):
            table.prewarm_data(["colour"])


def test_damaged_rows_are_an_error(path):
    (file,) = (path / "data").iterdir()
    damage(file)
    with opened(path) as table:
        assert table.prewarm_index("text_idx")["bytes"]
        with pytest.raises(CorruptError, match=f"{file.name}.* fails its checksum"):
            table.prewarm()


@pytest.mark.parametrize("kind", ["key", "text"])
@pytest.mark.parametrize("harm", [damage, os.remove])
def test_a_lost_index_is_built_again(path, kind, harm):
    (sidecar,) = path.glob(f"_upwell/sidecars/*.{kind}-*")
    harm(sidecar)
    with opened(path) as table:
        table.prewarm()
    assert sidecar.exists()
    command.run("verify", path)


def test_the_command_and_the_server_load_what_the_package_does(path):
    with opened(path) as table:
        whole, data = table.prewarm(), table.prewarm_data()
        text, index = table.prewarm_data(["text"]), table.prewarm_index("text_idx")

    def by_command(*flags):
        return json.loads(command.run("prewarm", path, *flags).stdout)

    assert by_command() == whole
    assert by_command("--columns", "*") == data
    assert by_command("--columns", "text") == text
    assert by_command("--indexes", "text_idx") == index
    assert "no index named 'other'" in command.refusal("prewarm", path, "--indexes", "other")
    with Server(path.parent) as server:
        assert server.ask("items/page_cache/prewarm/", {"columns": []}).json() == data
        assert server.ask("items/page_cache/prewarm/", {"columns": ["text"]}).json() == text
        assert server.ask("items/index/text_idx/prewarm/").json() == index
        assert server.ask("items/index/other/prewarm/").refuses(404, "no index named 'other'")
        server.client().open_table("items").prewarm_index("text_idx")
