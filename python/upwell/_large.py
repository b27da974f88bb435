"""Input that takes several commits, and that a bad row must not leave half written."""

import itertools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from upwell import _data
from upwell._data import Commit, Piece


def checked_commits(
    schema: object, data: Any, partial: bool, check: Callable[[Commit], object]
) -> Iterator[Commit]:
    """If there are several, `check` has passed them all before the first comes.

    Rows that were not in memory to begin with wait in a temporary file meanwhile.
    """
    every = _data.commits_of(schema, _data.pieces_of(data, schema, partial), _data.COMMIT_BYTES)
    ahead = list(itertools.islice(every, 2))
    if len(ahead) == 1:
        yield ahead.pop()
        return
    in_memory = isinstance(data, list | tuple) or hasattr(data, "shape")
    with tempfile.TemporaryFile() as spool:
        waiting: list[list[Piece] | None] = []
        while commit := ahead.pop(0) if ahead else next(every, None):
            check(commit)
            waiting.append(commit.pieces if in_memory else None)
            if not in_memory:
                pickle.dump(list(map(_packed, commit.pieces)), spool, pickle.HIGHEST_PROTOCOL)
        spool.seek(0)
        for pieces in waiting:
            yield from _data.commits_of(
                schema, pieces or map(_unpacked, pickle.load(spool)), math.inf
            )


def _packed(piece: Piece) -> Any:
    """Pickling a slice would store the whole of its buffers."""
    if isinstance(piece, tuple):
        return piece
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, piece.schema) as writer:
        writer.write_batch(piece)
    return stream.getvalue()


def _unpacked(packed: Any) -> Piece:
    return packed if isinstance(packed, tuple) else pa.ipc.open_stream(packed).read_next_batch()
