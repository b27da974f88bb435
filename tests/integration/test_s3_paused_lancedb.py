"""Why clean-up keeps the shard manifest that begins an epoch (rule N2 of src/gc/gc_manifests.c).

To claim a shard, LanceDB reads the latest manifest and puts the next version. The proxy holds that
put back while Upwell takes the shard, and so publishes the same version first. Only the collision
tells LanceDB that it has lost.

Clean-up spares manifests for two hours, and MinIO's objects cannot be backdated. So these tests
delete manifests by hand.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import lancedb
import pytest
from peer import RTEWriteSpec
from pyarrow import fs
from s3_proxy import in_turn
from s3_rows import rows, words
from side_by_side import merge

FLUSHED = {0: "base", 1: "theirs", 10: "ours", 11: "ours", 12: "ours"}
PATIENCE = 60


def successor(path):
    """The next manifest's path. A name is the version's bits in reverse."""
    folder, _, name = path.rpartition("/")
    version = int(name.removesuffix(".binpb")[::-1], 2)
    return f"{folder}/{f'{version + 1:064b}'[::-1]}.binpb"


class PausedClaim:
    """The fault that holds back LanceDB's put, and what a test needs to go on from there."""

    def __init__(self):
        self.held, self.released = threading.Event(), threading.Event()
        self.path = self.status = self.upsert = self.ours = None

    def hold(self, request):
        self.path = request.path.lstrip("/")
        self.held.set()
        self.released.wait(PATIENCE)
        reply = request.forward()
        self.status = reply.status
        return reply

    def resume(self):
        """Ends as LanceDB's upsert does."""
        self.released.set()
        self.upsert.result(PATIENCE)


@pytest.fixture
def bucket(minio):
    options = minio.storage_options()
    return fs.S3FileSystem(
        access_key=options["access_key_id"],
        secret_key=options["secret_access_key"],
        region=options["region"],
        endpoint_override=options["endpoint"],
    )


@pytest.fixture
def their_db(minio, proxy, s3_folder):
    return lancedb.connect(s3_folder, storage_options=minio.storage_options(proxy.port))


@pytest.fixture
def theirs(their_db):
    table = their_db.create_table("items", rows([0], "base"))
    table.set_unenforced_primary_key("id")
    table.enable_rte(RTEWriteSpec.unsharded())
    merge(table, rows([1], "theirs"))
    table.close_rte_writers()
    return table


@pytest.fixture
def claim(theirs, proxy, connect, bucket):
    """LanceDB has slept through our claim, our flushes and the pruning of the first flush's
    manifest, in the middle of the claim for an upsert."""
    claim = PausedClaim()
    proxy.rule = in_turn(r"PUT .*/manifest/[01]+\.binpb", claim.hold)
    with ThreadPoolExecutor(1) as pool:
        try:
            claim.upsert = pool.submit(merge, theirs, rows([8], "late"))
            assert claim.held.wait(PATIENCE)
            claim.ours = connect(manual_maintenance=True).open_table("items")
            for key in (10, 11, 12):
                claim.ours.upsert(rows([key], "ours"))
                claim.ours.flush_lsm()
            bucket.delete_file(successor(claim.path))
            yield claim
        finally:
            claim.released.set()


def write_on_both_sides(ours, theirs, their_db):
    """What LanceDB reads once each side has written a row and LanceDB has flushed the log."""
    ours.upsert(rows([20], "ours"))
    merge(theirs, rows([9], "theirs"))
    theirs.close_rte_writers()
    return words(their_db.open_table("items").search().limit(None).to_arrow())


def test_the_epochs_first_manifest_refuses_a_paused_claim(claim, theirs, their_db, connect):
    with pytest.raises(RuntimeError, match="another writer claimed epoch 2"):
        claim.resume()
    assert claim.status == 412
    model = FLUSHED | {20: "ours", 9: "theirs"}
    assert write_on_both_sides(claim.ours, theirs, their_db) == model
    assert words(connect().open_table("items")) == model


def test_without_it_the_claim_succeeds_and_lancedb_misses_a_row(claim, theirs, their_db, bucket):
    bucket.delete_file(claim.path)
    claim.resume()
    assert claim.status == 200
    # Both sides now own epoch 2, so neither is fenced.
    assert 20 not in write_on_both_sides(claim.ours, theirs, their_db)
