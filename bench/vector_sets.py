"""The two sets of vectors that are searched. Embeddings are made once and kept under build/."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import real_data
from bench.harness import PREPARED, Run
from bench.library import Table
from bench.real_data import Numbers, Vectors

MODEL = "Xenova/all-MiniLM-L6-v2"
CHUNK = 1_000  # Glosses in each kept file. The first chunk is the queries.


@cache
def _model() -> Callable[[list[str]], Vectors]:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    print(f"  (embedding glosses with {MODEL}; they are kept for later runs)", flush=True)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def embed(texts: list[str]) -> Vectors:
        """Texts of one length go through together, which needs no padding."""
        tokens = [[token for token in tokenizer.encode(text).ids if token] for text in texts]
        lengths = np.array([len(ids) for ids in tokens])
        vectors = np.empty((len(texts), 384), np.float32)
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            ids = np.array([tokens[row] for row in rows], np.int64)
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[rows] = session.run(None, inputs)[0].mean(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    return embed


def _embedded(chunk: int) -> Vectors:
    path = PREPARED / f"minilm-{chunk}.npy"
    if not path.exists():
        partial = PREPARED / "minilm-partial.npy"
        np.save(partial, _model()(real_data.glosses()[chunk * CHUNK : (chunk + 1) * CHUNK]))
        partial.rename(path)
    return np.asarray(np.load(path), np.float32)


@dataclass
class VectorSet:
    name: str
    vectors: Vectors
    queries: Vectors


def vector_sets(run: Run) -> Iterator[VectorSet]:
    """Embeddings have unit length, so L2 ranks them as cosine does."""
    queries = run.size(1_000, least=200)
    images = real_data.images(run.size(60_000))
    yield VectorSet("Fashion-MNIST", images, real_data.query_images(queries))
    embeddings = np.concatenate([_embedded(1 + chunk) for chunk in range(run.size(60))])
    yield VectorSet("MiniLM", embeddings, _embedded(0)[:queries])


def vector_table(path: Path, dimension: int, **options: int) -> Table:
    return Table(path, f"id int64, lot int64, emb vector({dimension})", "os", **options)


def lots(keys: Numbers) -> Numbers:
    """Spreads keys evenly over 0 to 999, for filters of a known share."""
    return keys * 7_919 % 1_000


def in_batches(write: Callable[[pa.Table], None], rows: pa.Table) -> None:
    for start in range(0, len(rows), 1_000):
        write(rows.slice(start, 1_000))


def put(table: Table, keys: Numbers, vectors: Vectors) -> None:
    rows = pa.table({"id": keys, "lot": lots(keys), "emb": real_data.vector_column(vectors)})
    in_batches(table.upsert, rows)
