"""Index configurations, by LanceDB's names.

Upwell has one index of each kind: vector, text and scalar. Every configuration of a kind builds
that index, and the options of other structures, which only tune speed, have no effect.
"""

from dataclasses import dataclass
from typing import ClassVar


@dataclass
class BTree:
    """A sorted index on a scalar column or a struct's field, for equality and ranges.

    On a JSON column, `path` names the value to index, as "$.user.name".
    """

    index_type: ClassVar[str] = "scalar"
    path: str | None = None


@dataclass
class LabelList:
    """An index on the items of a list, for `array_has`, `array_has_any` and `array_has_all`."""

    index_type: ClassVar[str] = "scalar"


@dataclass
class FTS:
    """A BM25 index on a column of text. It always holds positions.

    None asks for the default: English, with each of the four steps from `lower_case` on.
    """

    index_type: ClassVar[str] = "text"
    with_position: bool = False
    base_tokenizer: str = "simple"
    language: str | None = None
    max_token_length: int | None = 40
    lower_case: bool | None = None
    stem: bool | None = None
    remove_stop_words: bool | None = None
    ascii_folding: bool | None = None
    ngram_min_length: int = 3
    ngram_max_length: int = 3
    prefix_only: bool = False
    block_size: int = 128
    custom_stop_words: list[str] | None = None
    memory_limit: int | None = None
    num_workers: int | None = None


@dataclass
class HnswSq:
    """The index of a vector column, whatever its name. `m` and `ef_construction` change nothing."""

    index_type: ClassVar[str] = "vector"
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


Bitmap = BTree
HnswPq = HnswFlat = IvfHnswPq = IvfHnswSq = IvfHnswFlat = HnswSq
IvfFlat = IvfSq = IvfPq = IvfRq = HnswSq
Config = BTree | LabelList | FTS | HnswSq
