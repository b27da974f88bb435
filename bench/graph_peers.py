"""The dedicated vector libraries, each on one thread with the same graph settings."""

from collections.abc import Callable
from pathlib import Path

import faiss
import hnswlib
import numpy as np
import usearch.index
import zvec

from bench.harness import TOP
from bench.real_data import Numbers, Vectors

M, EF_CONSTRUCTION = 16, 200

# Given ef, prepares the search of every query; calling the result gives each one's keys.
Searcher = Callable[[int], Callable[[], Numbers]]


def build_hnswlib(vectors: Vectors, queries: Vectors, _: Path) -> list[Searcher]:
    index = hnswlib.Index("l2", vectors.shape[1])
    index.init_index(len(vectors), M=M, ef_construction=EF_CONSTRUCTION)
    index.add_items(vectors, num_threads=1)

    def searcher(ef: int) -> Callable[[], Numbers]:
        index.set_ef(ef)
        return lambda: index.knn_query(queries, TOP, num_threads=1)[0]

    return [searcher]


def build_usearch(vectors: Vectors, queries: Vectors, _: Path) -> list[Searcher]:
    """Half precision is the narrowest that keeps L2 on vectors of any scale."""
    index = usearch.index.Index(
        ndim=vectors.shape[1],
        metric="l2sq",
        dtype="f16",
        connectivity=M,
        expansion_add=EF_CONSTRUCTION,
    )
    index.add(np.arange(len(vectors)), vectors, threads=1)

    def searcher(ef: int) -> Callable[[], Numbers]:
        index.expansion_search = ef
        return lambda: np.asarray(index.search(queries, TOP, threads=1).keys)

    return [searcher]


def build_faiss(vectors: Vectors, queries: Vectors, _: Path) -> list[Searcher]:
    """HNSW on 8-bit codes, searched as it is and with the best 20 measured exactly."""
    faiss.omp_set_num_threads(1)
    graph = faiss.IndexHNSWSQ(vectors.shape[1], faiss.ScalarQuantizer.QT_8bit, M)
    graph.hnsw.efConstruction = EF_CONSTRUCTION
    refined = faiss.IndexRefineFlat(graph)
    refined.k_factor = 2
    refined.train(vectors)
    refined.add(vectors)

    def searcher_of(index: faiss.Index) -> Searcher:
        def searcher(ef: int) -> Callable[[], Numbers]:
            graph.hnsw.efSearch = ef
            return lambda: index.search(queries, TOP)[1]

        return searcher

    return [searcher_of(graph), searcher_of(refined)]


def build_zvec(vectors: Vectors, queries: Vectors, folder: Path) -> list[Searcher]:
    """HNSW on 8-bit codes, searched as it is and with its exact refiner.

    Its quickest call needs a read-only collection, and gives rows' positions, which are our keys.
    """
    graph = zvec.HnswIndexParam(
        zvec.MetricType.L2, M, EF_CONSTRUCTION, zvec.QuantizeType.INT8, use_contiguous_memory=True
    )
    column = zvec.VectorSchema("emb", zvec.DataType.VECTOR_FP32, vectors.shape[1], graph)
    collection = zvec.create_and_open(str(folder), zvec.CollectionSchema("rows", vectors=[column]))
    for keys in np.array_split(np.arange(len(vectors)), len(vectors) // 1_000 + 1):
        collection.insert([zvec.Doc(str(key), vectors={"emb": vectors[key]}) for key in keys])
    collection.optimize(zvec.OptimizeOption(concurrency=1))
    collection.close()
    collection = zvec.open(str(folder), zvec.CollectionOption(read_only=True))

    def searcher_of(refine: bool) -> Searcher:
        def searcher(ef: int) -> Callable[[], Numbers]:
            settings = zvec.HnswQueryParam(ef=ef, is_using_refiner=refine)
            asked = [zvec.Query("emb", vector=near, param=settings) for near in queries]
            return lambda: np.array([collection.query_internal_ids(q, topk=TOP) for q in asked])

        return searcher

    return [searcher_of(False), searcher_of(True)]


BUILDERS = {
    "hnswlib": build_hnswlib,
    "USearch": build_usearch,
    "FAISS": build_faiss,
    "zvec": build_zvec,
}
