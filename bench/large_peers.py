"""The dedicated vector libraries on the large sets. Each index is built once, on every core."""

import importlib.util
import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import hnswlib
import numpy as np

from bench.harness import TOP
from bench.kept import kept
from bench.large_sets import LargeSet
from bench.real_data import Numbers
from bench.tuning import Way, ladder

M, EF_CONSTRUCTION = 16, 100
TRAINING_ROWS_PER_LIST = 50
EFS = ladder(TOP, 8_000)
RERANKED = (2_560, 1_280, 640, 320, 160, 80, 40, 20)

Families = list[list[Way]]  # As tuning.tune takes them.


# ---- Building ----


def _faiss_metric(data: LargeSet) -> Any:
    return faiss.METRIC_L2 if data.metric == "l2" else faiss.METRIC_INNER_PRODUCT


def _faiss_file(data: LargeSet, factory: str, training_rows: int, settings: str = "") -> Path:
    def build(path: Path) -> None:
        faiss.omp_set_num_threads(len(os.sched_getaffinity(0)))
        index = faiss.index_factory(data.vectors.shape[1], factory, _faiss_metric(data))
        if isinstance(index, faiss.IndexHNSW):
            index.hnsw.efConstruction = EF_CONSTRUCTION
        sample = np.random.default_rng(1).permutation(len(data.vectors))[:training_rows]
        index.train(data.vectors[np.sort(sample)])
        index.add(data.vectors)
        faiss.write_index(index, str(path))

    return kept(f"{data.label}-{factory}{settings}.faiss", build)


def faiss_graph_file(data: LargeSet) -> Path:
    return _faiss_file(data, f"HNSW{M},SQ8", len(data.vectors), f"-efc{EF_CONSTRUCTION}")


def faiss_lists_file(data: LargeSet, residuals: bool) -> Path:
    rows, dimension = data.vectors.shape
    lists = 2 ** round(math.log2(3 * math.sqrt(rows)))
    factory = f"IVF{lists},PQ{dimension // 2}x4fs{'r' if residuals else ''}"
    return _faiss_file(data, factory, lists * TRAINING_ROWS_PER_LIST)


def _empty_hnswlib(data: LargeSet) -> Any:
    """The inner product of vectors of length 1 is their cosine, and spares scaling them."""
    return hnswlib.Index("l2" if data.metric == "l2" else "ip", data.vectors.shape[1])


def hnswlib_file(data: LargeSet) -> Path:
    def build(path: Path) -> None:
        index = _empty_hnswlib(data)
        index.init_index(len(data.vectors), M=M, ef_construction=EF_CONSTRUCTION)
        index.add_items(data.vectors)
        index.save_index(str(path))

    return kept(f"{data.label}-M{M}-efc{EF_CONSTRUCTION}.hnswlib", build)


def _scann_leaves(data: LargeSet) -> int:
    return round(2 * math.sqrt(len(data.vectors)))


def scann_folder(data: LargeSet) -> Path:
    """SOAR and anisotropic quantization are for inner products only."""
    from scann.scann_ops.py import scann_ops_pybind as scann

    rows = len(data.vectors)
    leaves, by_product = _scann_leaves(data), data.metric != "l2"

    def build(path: Path) -> None:
        builder = scann.builder(data.vectors, TOP, "dot_product" if by_product else "squared_l2")
        soar = {"spherical": True, "soar_lambda": 1.5, "overretrieve_factor": 2.0}
        builder.tree(
            leaves,
            leaves // 20,
            training_sample_size=min(rows, 250_000),
            quantize_centroids=True,
            **(soar if by_product else {}),
        )
        builder.score_ah(2, anisotropic_quantization_threshold=0.2 if by_product else math.nan)
        path.mkdir()
        builder.reorder(100).build().serialize(str(path), relative_path=True)

    return kept(f"{data.label}-{leaves}-leaves{'-soar' if by_product else ''}-ah2.scann", build)


# ---- Searching, on one thread ----


def _exact_faiss(data: LargeSet) -> Any:
    exact = faiss.IndexFlat(data.vectors.shape[1], _faiss_metric(data))
    exact.add(data.vectors)
    return exact


def _read_faiss(path: Path, exact: Any) -> tuple[Any, Any]:
    """The index, and the same with exact reranking."""
    faiss.omp_set_num_threads(1)
    index = faiss.read_index(str(path))
    return index, faiss.IndexRefine(index, exact)


def faiss_graph(data: LargeSet) -> Families:
    graph, refined = _read_faiss(faiss_graph_file(data), _exact_faiss(data))
    refined.k_factor = 2

    def prepare(index: Any, ef: int) -> Callable[[], Numbers]:
        graph.hnsw.efSearch = ef
        return lambda: index.search(data.queries, TOP)[1]

    reranking = Way(f"ef {{}}, {2 * TOP} reranked", EFS, partial(prepare, refined))
    return [[reranking, Way("ef {}", EFS, partial(prepare, graph))]]


def _faiss_lists(data: LargeSet, residuals: bool, exact: Any) -> list[Way]:
    lists, refined = _read_faiss(faiss_lists_file(data, residuals), exact)

    def prepare(reranked: int, probes: int) -> Callable[[], Numbers]:
        lists.nprobe, refined.k_factor = probes, reranked / TOP
        # One query after another, with the heap or the reservoir as FAISS itself would choose.
        lists.implem = 10 if reranked <= 20 else 11
        return lambda: refined.search(data.queries, TOP)[1]

    name, probes = "{} lists" + " of residuals" * residuals, ladder(1, lists.nlist)
    return [Way(f"{name}, {rows} reranked", probes, partial(prepare, rows)) for rows in RERANKED]


def faiss_lists(data: LargeSet) -> Families:
    """Codes of residuals are the more exact, but under L2 they need a lookup table for each list
    probed, which may not pay.
    """
    forms = (True, False) if data.metric == "l2" else (True,)
    exact = _exact_faiss(data)
    return [_faiss_lists(data, residuals, exact) for residuals in forms]


def scann_tree(data: LargeSet) -> Families:
    from scann.scann_ops.py import scann_ops_pybind as scann

    index = scann.load_searcher(str(scann_folder(data)))

    def prepare(reranked: int, leaves: int) -> Callable[[], Numbers]:
        return lambda: index.search_batched(data.queries, TOP, reranked, leaves)[0]

    leaves = ladder(1, _scann_leaves(data))
    return [[Way(f"{{}} leaves, {n} reranked", leaves, partial(prepare, n)) for n in RERANKED]]


def hnswlib_graph(data: LargeSet) -> Families:
    index = _empty_hnswlib(data)
    index.load_index(str(hnswlib_file(data)))

    def prepare(ef: int) -> Callable[[], Numbers]:
        index.set_ef(ef)
        return lambda: index.knn_query(data.queries, TOP, num_threads=1)[0]

    return [[Way("ef {}", EFS, prepare)]]


PEERS = {"FAISS HNSW-SQ": faiss_graph, "FAISS IVF": faiss_lists, "hnswlib": hnswlib_graph}
if importlib.util.find_spec("scann"):  # It is installed only on x86-64.
    PEERS["ScaNN"] = scann_tree
