"""Queries. One builder serves scans and vector, text and hybrid searches."""

import asyncio
import copy
import json
import threading
from array import array
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from enum import Enum
from typing import Any, TypeVar

import pyarrow as pa

from upwell import _data, _native
from upwell._handles import Lease
from upwell._hooks import plain
from upwell._options import (
    METRICS,
    Names,
    choose,
    names,
    optional_names,
    parameters,
    refuse,
    tiers,
)
from upwell._running import Deadline, in_thread, threaded
from upwell.errors import CancelledError, InvalidError
from upwell.rerankers import LinearCombinationReranker, RRFReranker

Q = TypeVar("Q", bound="_Builder")


class FullTextOperator(str, Enum):
    AND = "AND"
    OR = "OR"


@dataclass
class MatchQuery:
    """Words, with no operators among them, in one column."""

    query: str
    column: str
    _: KW_ONLY
    boost: float = 1.0
    fuzziness: int = 0
    operator: str = FullTextOperator.OR


@dataclass
class MultiMatchQuery:
    """The same in several columns, each with its own boost."""

    query: str
    columns: list[str]
    _: KW_ONLY
    boosts: list[float] | None = None
    fuzziness: int = 0
    operator: str = FullTextOperator.OR


@dataclass
class PhraseQuery:
    """Words in this order, with up to `slop` others between them."""

    query: str
    column: str
    _: KW_ONLY
    slop: int = 0


@dataclass
class ColumnOrdering:
    column_name: str
    ascending: bool = True
    nulls_first: bool = False


Text = str | MatchQuery | MultiMatchQuery | PhraseQuery


def _quoted(words: str) -> str:
    return '"' + words.replace('"', " ") + '"'


def _boosts(given: Sequence[float]) -> bytes:
    if not all(boost > 0 for boost in given):  # The engine would take 0 for 1.
        raise InvalidError("a boost must be a number above 0")
    return array("f", given).tobytes()


def _text_fields(text: Text, columns: tuple[str, ...] | None, phrase: bool) -> tuple[Any, ...]:
    if isinstance(text, str):
        return (_quoted(text) if phrase else text, columns, None, False, False, 0)
    own = names(text.columns if isinstance(text, MultiMatchQuery) else text.column)
    if columns and set(columns) != set(own):
        raise InvalidError(f"a {type(text).__name__} names its own columns; give no others")
    refuse(phrase_query=phrase and not isinstance(text, PhraseQuery))
    if isinstance(text, PhraseQuery):
        return (f"{_quoted(text.query)}~{text.slop}", own, None, False, False, 0)
    every = choose("operator", text.operator, {"and": True, "or": False})
    refuse(fuzziness=text.fuzziness is None)  # To LanceDB, that goes by each word's length.
    boosts = [text.boost] if isinstance(text, MatchQuery) else text.boosts
    return (text.query, own, _boosts(boosts) if boosts else None, every, True, text.fuzziness)


def _packed(vectors: Any) -> tuple[bytes, int]:
    """One vector or several, as float32 bytes and their count."""
    if hasattr(vectors, "astype") and hasattr(vectors, "tobytes") and vectors.dtype.kind in "fiu":
        if vectors.ndim not in (1, 2):
            raise InvalidError(f"expected one vector or several, got {vectors.ndim} dimensions")
        return vectors.astype("f").tobytes(), 1 if vectors.ndim == 1 else len(vectors)
    vectors = plain(vectors)
    try:
        several = isinstance(plain(vectors[0]), list | tuple)
        rows = [array("f", list(plain(row))) for row in (vectors if several else [vectors])]
    except (TypeError, LookupError):
        raise InvalidError("a vector is a list of one or more numbers") from None
    if len({len(row) for row in rows}) > 1:
        raise InvalidError("the vectors differ in length")
    return b"".join(rows), len(rows)


def _stopped_stream() -> CancelledError:
    return CancelledError(
        "an earlier read of this stream failed or was stopped; run the query again"
    )


class _Batches:
    """A cursor's rows. After a failure it goes on failing, where a generator would seem to end."""

    def __init__(self, cursor: object, deadline: Deadline) -> None:
        self._cursor, self._deadline = cursor, deadline
        self._lock, self._broken = threading.Lock(), False

    def __iter__(self) -> "_Batches":
        return self

    def __next__(self) -> pa.RecordBatch:
        with self._lock:
            if self._broken:
                raise _stopped_stream()
            self._broken = True
            batch = self._cursor and self._deadline.run(_native.cursor_next, self._cursor)
            rows = None if batch is None else _data.arrow_batch(batch)
            self._broken = False
            if rows is None:
                self._cursor = None
                raise StopIteration
            return rows


class _Builder:
    """Each step changes the query and returns it. Nothing runs until a result is asked for."""

    def __init__(self, lease: Lease, hybrid: bool = False) -> None:
        self._lease, self._hybrid = lease, hybrid
        self._places: tuple[bytes, bool] | None = None
        self._filters: list[str] = []
        self._params: tuple[Any, ...] = ()
        self._select: tuple[str, ...] | None = None
        self._computed: tuple[tuple[str, str], ...] = ()
        self._order: tuple[tuple[str, bool, bool], ...] = ()
        self._limit: int | None = None
        self._offset = self._metric = self._ef = self._refine_factor = 0
        self._postfilter = self._row_id = self._fresh_only = self._exact = self._phrase = False
        self._use_lsm: bool | None = None
        self._vectors: tuple[bytes, int] | None = None
        self._column: str | None = None
        self._bounds: tuple[float | None, float | None] = (None, None)
        self._text: Text | None = None
        self._text_inferred = False  # `search` took a string for words without being told to.
        self._text_columns: tuple[str, ...] | None = None
        self._fusion: tuple[float, float, float] | None = None

    def where(
        self: Q, where: str, prefilter: bool | None = None, *, params: Iterable[Any] | None = None
    ) -> Q:
        """Keeps the rows for which this SQL holds, with `params` for its `?`. Calls add up."""
        if not isinstance(where, str):
            raise InvalidError(f"a filter is SQL text, not {type(where).__name__}")
        self._params += parameters(params)
        self._filters.append(where)
        if prefilter is not None:
            self._postfilter = not prefilter
        return self

    def postfilter(self: Q) -> Q:
        """Filters the top hits, rather than the rows that they are chosen from."""
        self._postfilter = True
        return self

    def select(self: Q, columns: Names | Mapping[str, str]) -> Q:
        """Chooses columns by name, or computes them from a dict of SQL expressions."""
        if not columns:
            raise InvalidError("select needs at least one column")
        if isinstance(columns, Mapping):
            self._select, self._computed = None, tuple(columns.items())
        else:
            self._select, self._computed = names(columns), ()
        return self

    def order_by(self: Q, ordering: str | Sequence[str | ColumnOrdering] | None) -> Q:
        """Sorts the rows, or the top hits of a search. A bare name sorts upwards."""
        given = [ordering] if isinstance(ordering, str) else ordering or []
        orders = [ColumnOrdering(each) if isinstance(each, str) else each for each in given]
        self._order = tuple((o.column_name, not o.ascending, o.nulls_first) for o in orders)
        return self

    def limit(self: Q, limit: int | None) -> Q:
        """The most rows to return. The default is all for a scan, and 10 for a search."""
        self._limit = None if limit is None or limit < 0 else limit
        return self

    def offset(self: Q, offset: int | None) -> Q:
        """Skips this many rows."""
        self._offset = offset or 0
        return self

    def with_row_id(self: Q, with_row_id: bool = True) -> Q:
        """Adds `_rowid`. A table with a write spec needs `use_lsm(False)` for it."""
        self._row_id = with_row_id
        return self

    def use_lsm(self: Q, enable: bool) -> Q:
        """True requires a write spec. False reads the base table alone."""
        self._use_lsm = enable
        return self

    def fresh_only(self: Q) -> Q:
        """Reads only the rows that are not yet compacted."""
        self._fresh_only = True
        return self

    def nearest_to(self: Q, query_vector: Any) -> Q:
        """Searches near a vector and adds `_distance`. Several vectors also add `query_index`."""
        self._vectors = _packed(query_vector)
        return self

    def column(self: Q, column: str | None) -> Q:
        """The vector column. The default is the only one of the query's dimension."""
        self._column = column
        return self

    def distance_type(self: Q, distance_type: str) -> Q:
        """`l2` (squared), `cosine`, `dot` or `hamming`. The default is the index's, else `l2`."""
        self._metric = choose("distance_type", distance_type, METRICS)
        return self

    def distance_range(
        self: Q, lower_bound: float | None = None, upper_bound: float | None = None
    ) -> Q:
        """Keeps the hits with lower_bound <= distance < upper_bound."""
        self._bounds = (lower_bound, upper_bound)
        return self

    def bypass_vector_index(self: Q) -> Q:
        """Searches exactly."""
        self._exact = True
        return self

    def ef(self: Q, ef: int) -> Q:
        """The candidates that a graph search keeps. More is slower, and finds more."""
        self._ef = ef
        return self

    def refine_factor(self: Q, refine_factor: int) -> Q:
        """Measures this many times the limit exactly, before choosing the hits."""
        self._refine_factor = refine_factor
        return self

    def nprobes(self: Q, nprobes: int) -> Q:
        """Has no effect: the index has no partitions."""
        return self

    def search_effort(self: Q, search_effort: float) -> Q:
        """Has no effect: it chooses how many partitions to search. `ef` trades speed for recall."""
        return self

    def fast_search(self: Q) -> Q:
        """Has no effect: rows outside an index are always searched."""
        return self

    def nearest_to_text(self: Q, query: Text, columns: Names | None = None) -> Q:
        """Searches for words and adds `_score`. With a vector too, the search is hybrid."""
        self._text, self._text_inferred = query, False
        self._text_columns = optional_names(columns) or self._text_columns
        return self

    def phrase_query(self: Q, phrase_query: bool = True) -> Q:
        """Takes all the words as one phrase."""
        self._phrase = phrase_query
        return self

    def rerank(
        self: Q,
        reranker: RRFReranker | LinearCombinationReranker | None = None,
        normalize: str = "score",
    ) -> Q:
        """Chooses how a hybrid search is fused, from `upwell.rerankers`."""
        reranker = reranker or RRFReranker()
        known = isinstance(reranker, RRFReranker | LinearCombinationReranker)
        refuse(reranker=not known, normalize=normalize != "score")
        self._fusion = reranker._fields()
        return self

    vector = nearest_to
    text = nearest_to_text
    metric = distance_type
    minimum_nprobes = maximum_nprobes = nprobes

    # names/generate.py: methods
    use_rte = use_lsm
    # end of generated names

    def _take(self: Q, places: Iterable[int], by_offset: bool) -> Q:
        try:
            self._places = (array("Q", plain(places)).tobytes(), by_offset)
        except (TypeError, OverflowError):
            raise InvalidError("row ids and offsets are integers from 0") from None
        return self

    def _near_fields(self) -> tuple[Any, ...] | None:
        if self._vectors is None:
            if self._bounds != (None, None):
                raise InvalidError("distance_range needs a vector to search near")
            return None
        lower, upper = self._bounds
        bounds = (lower is not None, lower or 0, upper is not None, upper or 0)
        method = (self._metric, self._column, self._exact)
        return (*self._vectors, *method, *bounds, self._ef, self._refine_factor)

    def _text_fields(self) -> tuple[Any, ...] | None:
        if self._text is None:
            return None
        return (*_text_fields(self._text, self._text_columns, self._phrase), self._text_inferred)

    def _fields(self, batch_rows: int | None = None) -> tuple[Any, ...]:
        refuse(take=self._places)
        if (self._hybrid or self._fusion) and (self._vectors is None or self._text is None):
            raise InvalidError("a hybrid search needs both .vector(...) and .text(...)")
        filters = self._filters
        where = " AND ".join(f"({each}\n)" for each in filters) if filters[1:] else "".join(filters)
        return (
            tiers(self._use_lsm, self._fresh_only),
            where if filters else None,
            self._params,
            self._select,
            self._computed or None,
            self._order,
            self._limit is not None,
            self._limit or 0,
            self._offset,
            self._postfilter,
            self._row_id,
            batch_rows or 0,
            self._near_fields(),
            self._text_fields(),
            *(self._fusion or (0, 0, 0)),
        )

    def _taken(self, places: bytes, by_offset: bool) -> pa.Table:
        refuse(where=self._filters, order_by=self._order, select=self._computed)
        refuse(vector=self._vectors, text=self._text, with_row_id=self._row_id and by_offset)
        chosen = tiers(self._use_lsm, self._fresh_only)
        batch = _native.take(self._lease.handle, places, by_offset, self._select, chosen)
        rows = _data.arrow_table(batch)
        if self._row_id:
            refuse(with_row_id=len(rows) * 8 != len(places))
            rows = rows.append_column("_rowid", pa.array(array("Q", places), pa.uint64()))
        return rows.slice(self._offset, self._limit)

    def _start(
        self, batch_rows: int | None, timeout: timedelta | None
    ) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        deadline = Deadline(timeout)
        if self._places:
            rows = deadline.run(self._taken, *self._places)
            return rows.schema, iter(rows.to_batches(batch_rows))
        cursor, schema = deadline.run(_native.run, self._lease.handle, self._fields(batch_rows))
        return _data.arrow_schema(schema), _Batches(cursor, deadline)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        if self._places:
            return self._taken(*self._places).__arrow_c_stream__()
        return _native.stream(self._lease.handle, self._fields())

    def __repr__(self) -> str:
        parts = {"where": self._filters, "text": self._text, "limit": self._limit}
        shown = "".join(f", {name}={value!r}" for name, value in parts.items() if value)
        return f"{type(self).__name__}({self._lease.uri!r}{shown})"


class Query(_Builder):
    """A scan or a search. Each result comes from one snapshot, and outlives its table."""

    def to_batches(
        self,
        batch_size: int | None = None,
        *,
        max_batch_length: int | None = None,
        timeout: timedelta | None = None,
    ) -> pa.RecordBatchReader:
        """Streams the rows."""
        schema, batches = self._start(batch_size or max_batch_length, timeout)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def to_arrow(self, *, timeout: timedelta | None = None) -> pa.Table:
        """The rows as an Arrow table."""
        schema, batches = self._start(None, timeout)
        return pa.Table.from_batches(list(batches), schema)

    def to_list(self, *, timeout: timedelta | None = None) -> list[dict[str, Any]]:
        """The rows as dicts."""
        return list(self.to_arrow(timeout=timeout).to_pylist())

    def to_pandas(
        self,
        /,
        flatten: int | bool | None = None,
        *,
        timeout: timedelta | None = None,
        **options: Any,
    ) -> Any:
        """The rows as a DataFrame. `flatten` spreads structs: to that depth, or fully if True."""
        rows, depth = self.to_arrow(timeout=timeout), 0
        while (flatten is True or depth < (flatten or 0)) and any(
            map(pa.types.is_struct, rows.schema.types)
        ):
            rows, depth = rows.flatten(), depth + 1
        return rows.to_pandas(**options)

    def to_polars(self, *, timeout: timedelta | None = None) -> Any:
        """The rows as a Polars DataFrame."""
        import polars

        return polars.from_arrow(self.to_arrow(timeout=timeout))

    def to_pydantic(self, model: Any, *, timeout: timedelta | None = None) -> list[Any]:
        """The rows as instances of a Pydantic model."""
        rows = self.to_list(timeout=timeout)
        return [model(**{k: v for k, v in row.items() if k in model.model_fields}) for row in rows]

    def count(self) -> int:
        """The number of rows that the query would give."""
        return _native.count(self._lease.handle, self._fields())

    def output_schema(self) -> pa.Schema:
        """The result's columns."""
        return self._start(None, None)[0]

    def explain_plan(self, verbose: bool = False) -> str:
        """Runs the query, and describes each segment's method and row counts as JSON."""
        return json.dumps(json.loads(_native.explain(self._lease.handle, self._fields())), indent=2)

    analyze_plan = explain_plan


class AsyncRecordBatchReader:
    """Batches for `async for`."""

    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self.schema, self._batches = schema, batches
        self._abandoned = False

    def __aiter__(self) -> AsyncIterator[pa.RecordBatch]:
        return self

    async def __anext__(self) -> pa.RecordBatch:
        if self._abandoned:
            raise _stopped_stream()
        try:
            batch = await in_thread(lambda: next(self._batches, None))
        except asyncio.CancelledError:
            self._abandoned = True  # The thread may still take a batch, which nobody gets.
            raise
        if batch is None:
            raise StopAsyncIteration
        return batch

    async def read_all(self) -> list[pa.RecordBatch]:
        """The remaining batches."""
        return [batch async for batch in self]


class AsyncQuery(_Builder):
    """A query whose results are awaited."""

    @property
    def _sync(self) -> Query:
        query = Query(self._lease)
        vars(query).update(vars(self), _filters=copy.copy(self._filters))
        return query

    async def to_batches(
        self, *, max_batch_length: int | None = None, timeout: timedelta | None = None
    ) -> AsyncRecordBatchReader:
        """Streams the rows."""
        return AsyncRecordBatchReader(*await in_thread(self._start, max_batch_length, timeout))

    to_arrow = threaded(Query.to_arrow)
    to_list = threaded(Query.to_list)
    to_pandas = threaded(Query.to_pandas)
    to_polars = threaded(Query.to_polars)
    to_pydantic = threaded(Query.to_pydantic)
    count = threaded(Query.count)
    output_schema = threaded(Query.output_schema)
    explain_plan = analyze_plan = threaded(Query.explain_plan)


def searching(
    builder: Q, query: Any, column: str | None, query_type: str, text_columns: Names | None
) -> Q:
    """Sets a query up from the arguments of `search`."""
    kind = choose("query_type", query_type, {k: k for k in ("auto", "vector", "fts", "hybrid")})
    builder._column, builder._text_columns = column, optional_names(text_columns)
    builder._hybrid = kind == "hybrid"
    if query is None:
        return builder
    if isinstance(query, Text):
        if kind in ("vector", "hybrid"):
            raise InvalidError("Upwell does not embed text; give the vector with .vector(...)")
        builder.nearest_to_text(query)._text_inferred = kind == "auto" and isinstance(query, str)
        return builder
    if kind == "fts":
        raise InvalidError(f"a text search needs words, not {type(query).__name__}")
    return builder.nearest_to(query)
