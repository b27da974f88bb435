"""How many round trips and bytes it takes a new process to fetch scattered rows."""

import threading
import time

import lance
import numpy as np
import pyarrow as pa
import pytest

COUNT = 60_000
QUIET_SECONDS = 0.15


class Waves:
    """A rule that holds the requests for data files until no more come, and counts such waves."""

    def __init__(self):
        self.count, self.bytes, self.last, self.lock = 0, 0, 0.0, threading.Lock()

    def __call__(self, request):
        return self.hold if request.matches(r"^GET .*/data/") else None

    def hold(self, request):
        with self.lock:
            self.count += time.monotonic() > self.last + QUIET_SECONDS
            self.last = time.monotonic()
        while (left := self.last + QUIET_SECONDS - time.monotonic()) >= 0:
            time.sleep(left)
        reply = request.forward()
        with self.lock:
            self.bytes += len(reply.body)
        return reply


def make_rows():
    rng = np.random.default_rng(1)
    numbers = rng.integers(1 << 40, size=COUNT)
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(COUNT * 64, np.float32), 64)
    columns = {
        "packed": pa.array(numbers, mask=rng.random(COUNT) < 0.1),
        "few": rng.choice(["red", "green", "blue"], COUNT),
        "text": [f"order {number} of {number % 977}" * (number % 4) for number in numbers],
        "long": [f"{number:x} " * (number % 40) for number in numbers],
        "list": [list(range(number % 5)) for number in numbers],
        "vector": vectors,
    }
    return pa.table(columns)


@pytest.mark.parametrize("writer", ["pylance", "Upwell"])
def test_scattered_rows_of_several_files_take_two_round_trips(
    connect, proxy, minio, s3_folder, writer
):
    rows = make_rows()
    if writer == "pylance":
        options = {**minio.storage_options(minio.port), "allow_http": "true"}
        uri = f"{s3_folder}/items.lance"
        lance.write_dataset(rows, uri, max_rows_per_file=COUNT // 2, storage_options=options)
    else:
        with connect().create_table("items", rows[: COUNT // 2], manual_maintenance=True) as made:
            made.add(rows[COUNT // 2 :])

    proxy.requests.clear()
    table = connect().open_table("items", manual_maintenance=True)
    assert table.take_offsets([0, COUNT - 1]).select(["few"]).to_arrow().num_rows == 2
    tails = [r for r in proxy.seen(r"^GET .*/data/") if r.headers["range"].startswith("bytes=-")]
    assert len(tails) == 2

    def fetch(offsets, columns):
        proxy.rule = waves = Waves()
        found = table.take_offsets(offsets).select(columns).to_arrow()
        assert found.to_pylist() == rows.take(offsets).select(columns).to_pylist()
        return waves

    vectors = fetch([5_000, 20_000, 41_000, 50_000], ["vector"])
    assert vectors.count == 1
    assert vectors.bytes < 200_000
    whole = fetch([12_345, 45_678], rows.column_names)
    assert 1 <= whole.count <= 2
    assert whole.bytes < 1_500_000
    assert fetch([12_345, 45_678], rows.column_names).count == 0

    proxy.rule = waves = Waves()
    assert table.count_rows("packed < 1000000000 AND few != 'red'") > 0
    assert table.query().select(["packed"]).to_arrow()["packed"].equals(rows["packed"])
    assert waves.bytes < 1_000_000  # The vectors alone take 15 MB.
