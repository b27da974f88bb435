"""Index configurations, by LanceDB's names.

Upwell has one index of each kind: vector, text and scalar. Every configuration of a kind builds
that index, and the options of other structures, which only tune speed, have no effect.
"""

from dataclasses import dataclass
from typing import Any

from upwell._options import METRICS, choose, refuse

_VECTOR, _TEXT, _SCALAR = 1, 2, 3
_NO_TEXT_OPTIONS = (None, False, False, False, False)


@dataclass
class BTree:
    """A sorted index on a scalar column, for equality and ranges."""

    def _fields(self) -> tuple[Any, ...]:
        return (_SCALAR, 0, 0, 0, *_NO_TEXT_OPTIONS)


@dataclass
class FTS:
    """A BM25 index on a column of text. It always holds positions."""

    with_position: bool = False
    base_tokenizer: str = "simple"
    language: str = "English"
    max_token_length: int | None = 40
    lower_case: bool = True
    stem: bool | None = True  # None, LanceDB's default for these two, means True.
    remove_stop_words: bool | None = True
    ascii_folding: bool = True
    ngram_min_length: int = 3
    ngram_max_length: int = 3
    prefix_only: bool = False
    block_size: int = 128
    custom_stop_words: list[str] | None = None
    memory_limit: int | None = None
    num_workers: int | None = None

    def _fields(self) -> tuple[Any, ...]:
        refuse(
            base_tokenizer=self.base_tokenizer != "simple",
            max_token_length=self.max_token_length != 40,
            custom_stop_words=self.custom_stop_words is not None,
        )
        stem, drop = (given is None or given for given in (self.stem, self.remove_stop_words))
        keep_case, keep_accents = not self.lower_case, not self.ascii_folding
        return (_TEXT, 0, 0, 0, self.language, drop, keep_case, keep_accents, not stem)


@dataclass
class HnswSq:
    """A graph index on a vector column. `m` and `ef_construction` default to the engine's."""

    distance_type: str = "l2"
    num_partitions: int | None = None
    num_sub_vectors: int | None = None
    num_bits: int = 8
    max_iterations: int = 50
    sample_rate: int = 256
    m: int | None = None
    ef_construction: int | None = None
    target_partition_size: int | None = None
    accelerator: str | None = None

    def _fields(self) -> tuple[Any, ...]:
        metric = choose("distance_type", self.distance_type, METRICS)
        return (_VECTOR, metric, self.m or 0, self.ef_construction or 0, *_NO_TEXT_OPTIONS)


Bitmap = BTree
HnswPq = HnswFlat = IvfHnswPq = IvfHnswSq = IvfHnswFlat = HnswSq
IvfFlat = IvfSq = IvfPq = IvfRq = HnswSq
Config = BTree | FTS | HnswSq
