"""Several real processes write one table on MinIO, with nothing configured."""

import many_writers
import pytest

SHARDINGS = pytest.mark.parametrize("buckets", [None, 4], ids=["unsharded", "buckets"])


@pytest.fixture
def place(minio, s3_folder, tmp_path):
    storage = {**minio.storage_options(), "cache_directory": str(tmp_path / "cache")}
    return many_writers.Place(s3_folder, storage)


def test_four_processes_that_each_add_1_200_times_leave_800(place):
    many_writers.check_additions(place, 200)


def test_additions_that_span_shards_are_each_made_once(place):
    many_writers.check_additions(place, 25, buckets=4)


@SHARDINGS
def test_writers_go_on_when_one_is_killed(place, buckets):
    many_writers.check_kills(place, 3, buckets)


@SHARDINGS
def test_writers_go_on_while_one_is_stopped_and_it_does_when_it_wakes(place, buckets):
    many_writers.check_stops(place, 2, buckets, entries_stay_seconds=1.2)
