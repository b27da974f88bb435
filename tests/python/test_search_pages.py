"""The pages of a search neither repeat nor skip a row."""

import numpy as np
import pyarrow as pa
import pytest

import upwell
from upwell.rerankers import LinearCombinationReranker, RRFReranker

ROWS, DIMENSION = 20_000, 48
DRAW = np.random.default_rng(1)
VECTORS = DRAW.standard_normal((ROWS, DIMENSION), np.float32)
QUERIES = DRAW.standard_normal((4, DIMENSION), np.float32)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Few distinct texts, so that many scores tie, and vectors that are hard to search."""
    texts = [" ".join(f"w{n}" for n in DRAW.integers(0, 40, 1 + i % 4)) for i in range(ROWS)]
    vectors = pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), DIMENSION)
    rows = pa.table({"id": range(ROWS), "vector": vectors, "text": texts})
    made = upwell.connect(tmp_path_factory.mktemp("pages")).create_table("t", rows)
    made.create_index("vector", config=upwell.index.HnswSq())
    made.create_fts_index("text")
    return made


def pages(search, size, count):
    return [search().offset(i * size).limit(size).to_list() for i in range(count)]


def ids(found):
    return [row["id"] for page in found for row in page]


def hybrid(table, vector):
    return table.search(query_type="hybrid").vector(vector).text("w1 w2")


RERANKERS = [RRFReranker(), *(LinearCombinationReranker(weight) for weight in (0, 0.7, 1))]


@pytest.mark.parametrize("reranker", RERANKERS)
@pytest.mark.parametrize("where", ["true", "id < 700"])
def test_hybrid_pages_are_cut_from_one_ranking(table, reranker, where):
    for vector in QUERIES[:2]:

        def search(vector=vector):
            return hybrid(table, vector).where(where).rerank(reranker).bypass_vector_index()

        found = pages(search, 20, 15)
        assert len(set(ids(found))) == 300
        assert ids(found) == ids(pages(search, 100, 3))
        scores = [row["_relevance_score"] for page in found for row in page]
        assert scores == sorted(scores, reverse=True) and scores[-1] >= 0


def test_a_half_without_weight_does_not_disturb_the_other(table):
    by_vector = table.search(QUERIES[0]).bypass_vector_index().limit(300)
    fused = hybrid(table, QUERIES[0]).rerank(LinearCombinationReranker(1)).bypass_vector_index()
    assert ids(pages(lambda: fused, 20, 15)) == ids([by_vector.to_list()])


@pytest.mark.parametrize("size", [20, 130])
def test_hybrid_pages_through_an_index_do_not_overlap(table, size):
    for vector in QUERIES:
        found = pages(lambda vector=vector: hybrid(table, vector).target_recall(0.1), size, 10)
        assert len(set(ids(found))) == 10 * size


def test_vector_pages_through_an_index_do_not_overlap(table):
    for vector in QUERIES:

        def search(vector=vector):
            return table.search(vector).target_recall(0.1)

        found = pages(search, 10, 16)
        assert len(set(ids(found))) == 160
        # One deep search has found rows that the first page lacks, so cutting it would not do.
        assert ids(found[:1]) != ids([search().limit(160).to_list()[:10]])
        for page in found:
            distances = [row["_distance"] for row in page]
            assert distances == sorted(distances)


def test_text_pages_are_cut_from_one_ranking(table):
    found = pages(lambda: table.search("w1 w2"), 20, 15)
    assert ids(found) == ids([table.search("w1 w2").limit(300).to_list()])
    assert len(set(ids(found))) == 300


def test_an_ordering_may_be_a_dict(table):
    found = table.search().order_by([{"column_name": "id", "ascending": False}]).limit(2)
    assert ids([found.to_list()]) == [ROWS - 1, ROWS - 2]
