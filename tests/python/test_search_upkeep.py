"""What upkeep does for a table with a vector index."""

import numpy as np
import pyarrow as pa
import pytest

import upwell

DIMENSION, EACH = 1_024, 1_500


@pytest.mark.parametrize(("indexed", "fragments"), [(False, 3), (True, 1)])
def test_a_vector_index_has_fragments_merged_sooner(tmp_path, indexed, fragments):
    """Three fragments of 6 MB are one too few for their size tier."""
    schema = f"id int64, emb vector({DIMENSION})"
    table = upwell.connect(tmp_path).create_table("t", schema=schema, manual_maintenance=True)
    if indexed:
        table.create_index("emb", config=upwell.index.HnswSq())
    for seed in range(3):
        items = np.random.default_rng(seed).standard_normal(EACH * DIMENSION, np.float32)
        vectors = pa.FixedSizeListArray.from_arrays(items, DIMENSION)
        table.add(pa.table({"id": range(seed * EACH, (seed + 1) * EACH), "emb": vectors}))
    table.maintain()
    assert table.stats()["base"]["fragments"] == fragments
    assert table.count_rows() == 3 * EACH
