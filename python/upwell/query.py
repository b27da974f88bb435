"""Queries. One builder serves scans and vector, text and hybrid searches."""

import asyncio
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
from upwell._options import Names, Options, choose, names, optional_names, parameters, refuse
from upwell._running import Deadline, heeding_signals, in_thread, stoppable, threaded
from upwell.errors import CancelledError, InvalidError
from upwell.rerankers import LinearCombinationReranker, RRFReranker

Q = TypeVar("Q", bound="_Builder")


class FullTextOperator(str, Enum):
    AND = "AND"
    OR = "OR"


@dataclass
class MatchQuery:
    """Words in one column."""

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


Ordering = str | ColumnOrdering | dict[str, str | bool]
Text = str | MatchQuery | MultiMatchQuery | PhraseQuery


def _text_query(text: Text) -> str | Options:
    if isinstance(text, str):
        return text
    if isinstance(text, MultiMatchQuery):
        return {"multi_match": vars(text)}
    members = vars(text).copy()
    members["terms"] = members.pop("query")
    return {"phrase" if isinstance(text, PhraseQuery) else "match": members}


def _packed(vectors: Any) -> list[bytes]:
    """One vector or several, each as float32 bytes."""
    if hasattr(vectors, "astype") and hasattr(vectors, "tobytes") and vectors.dtype.kind in "fiu":
        if vectors.ndim not in (1, 2):
            raise InvalidError(f"expected one vector or several, got {vectors.ndim} dimensions")
        rows = vectors.astype("f")
        return [rows.tobytes()] if rows.ndim == 1 else [row.tobytes() for row in rows] or [b""]
    vectors = plain(vectors)
    try:
        several = isinstance(plain(vectors[0]), list | tuple)
        return [
            array("f", list(plain(row))).tobytes() for row in (vectors if several else [vectors])
        ]
    except (TypeError, LookupError):
        raise InvalidError("a vector is a list of one or more numbers") from None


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


def read_all(cursor: object, schema: object) -> pa.Table:
    batches = list(_Batches(cursor, Deadline(None)))
    return pa.Table.from_batches(batches, None if batches else _data.arrow_schema(schema))


class _Builder:
    """Each step changes the query and returns it. Nothing runs until a result is asked for."""

    def __init__(self, lease: Lease, hybrid: bool = False) -> None:
        self._lease, self._hybrid = lease, hybrid
        self._places: tuple[bytes, bool] | None = None
        # The query's options by name. Steps replace these dicts, so a copy of the builder is apart.
        self._given: Options = {}
        self._text: Options = {}

    def _set(self: Q, **options: Any) -> Q:
        self._given = self._given | options
        return self

    def _set_text(self: Q, **options: Any) -> Q:
        self._text = self._text | options
        return self

    def where(
        self: Q, where: str, prefilter: bool | None = None, *, params: Iterable[Any] | None = None
    ) -> Q:
        """Keeps the rows for which this SQL holds, with `params` for its `?`. Calls add up."""
        if not isinstance(where, str):
            raise InvalidError(f"a filter is SQL text, not {type(where).__name__}")
        if prefilter is not None:
            self._set(prefilter=prefilter)
        return self._set(
            where=(*self._given.get("where", ()), where),
            params=self._given.get("params", ()) + parameters(params),
        )

    def postfilter(self: Q) -> Q:
        """Filters the top hits, rather than the rows that they are chosen from."""
        return self._set(prefilter=False)

    def select(self: Q, columns: Names | Mapping[str, str]) -> Q:
        """Chooses columns by name, or computes them from a dict of SQL expressions."""
        return self._set(select=dict(columns) if isinstance(columns, Mapping) else names(columns))

    def order_by(self: Q, ordering: str | Sequence[Ordering] | None) -> Q:
        """Sorts the rows, or the top hits of a search. A bare name sorts upwards."""
        given = [ordering] if isinstance(ordering, str) else ordering or []
        orders = [ColumnOrdering(each) if isinstance(each, str) else each for each in given]
        return self._set(order_by=[dict(o if isinstance(o, dict) else vars(o)) for o in orders])

    def limit(self: Q, limit: int | None) -> Q:
        """The most rows to return. The default is all for a scan, and 10 for a search."""
        return self._set(limit=None if limit is None or limit < 0 else limit)

    def offset(self: Q, offset: int | None) -> Q:
        """Skips this many rows."""
        return self._set(offset=offset)

    def with_row_id(self: Q, with_row_id: bool = True) -> Q:
        """Adds `_rowid`. A table with a write spec needs `use_lsm(False)` for it."""
        return self._set(with_row_id=with_row_id)

    def use_lsm(self: Q, enable: bool) -> Q:
        """True requires a write spec. False reads the base table alone."""
        return self._set(use_lsm=enable)

    def fresh_only(self: Q) -> Q:
        """Reads only the rows that are not yet compacted."""
        return self._set(fresh_only=True)

    def nearest_to(self: Q, query_vector: Any) -> Q:
        """Searches near a vector and adds `_distance`. Several vectors also add `query_index`."""
        return self._set(vector=_packed(query_vector))

    def column(self: Q, column: str | None) -> Q:
        """The vector column. The default is the only one of the query's dimension."""
        return self._set(vector_column=column)

    def distance_type(self: Q, distance_type: str) -> Q:
        """`l2` (squared), `cosine`, `dot` or `hamming`. The default is the index's, else `l2`."""
        return self._set(distance_type=distance_type)

    def distance_range(
        self: Q, lower_bound: float | None = None, upper_bound: float | None = None
    ) -> Q:
        """Keeps the hits with lower_bound <= distance < upper_bound."""
        return self._set(lower_bound=lower_bound, upper_bound=upper_bound)

    def bypass_vector_index(self: Q) -> Q:
        """Searches exactly."""
        return self._set(bypass_vector_index=True)

    def target_recall(self: Q, target_recall: float) -> Q:
        """The share of the true nearest rows to find, on average. More is slower, and 1 exact."""
        return self._set(target_recall=target_recall)

    def ef(self: Q, ef: int) -> Q:
        """A vector search's effort, as HNSW's `ef`. More is slower, and finds more."""
        return self._set(ef=ef)

    def refine_factor(self: Q, refine_factor: int) -> Q:
        """Measures this many times the limit exactly, before choosing the hits."""
        return self._set(refine_factor=refine_factor)

    def nprobes(self: Q, nprobes: int) -> Q:
        """Has no effect: the index has no partitions."""
        return self

    def search_effort(self: Q, search_effort: float) -> Q:
        """Has no effect: `target_recall` trades speed for recall."""
        return self

    def fast_search(self: Q) -> Q:
        """Has no effect: rows outside an index are always searched."""
        return self

    def nearest_to_text(self: Q, query: Text, columns: Names | None = None) -> Q:
        """Searches for words and adds `_score`. With a vector too, the search is hybrid."""
        if not isinstance(query, Text):
            raise InvalidError(f"a text search needs words, not {type(query).__name__}")
        chosen = optional_names(columns) or self._text.get("columns")
        return self._set_text(query=_text_query(query), columns=chosen, inferred=False)

    def operators(self: Q, operators: bool = True) -> Q:
        """Reads operators such as -word, AND and prefix* in the search's string."""
        return self._set_text(operators=operators)

    def phrase_query(self: Q, phrase_query: bool = True) -> Q:
        """Takes all the words as one phrase."""
        return self._set_text(phrase_query=phrase_query)

    def rerank(
        self: Q,
        reranker: RRFReranker | LinearCombinationReranker | None = None,
        normalize: str = "score",
    ) -> Q:
        """Chooses how a hybrid search is fused, from `upwell.rerankers`."""
        reranker = reranker or RRFReranker()
        known = isinstance(reranker, RRFReranker | LinearCombinationReranker)
        refuse(reranker=not known)
        return self._set(reranker=vars(reranker) | {"normalize": normalize})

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

    def _options(self, batch_rows: int | None = None) -> Options:
        refuse(take=self._places)
        if self._hybrid and not ("vector" in self._given and "query" in self._text):
            raise InvalidError("a hybrid search needs both .vector(...) and .text(...)")
        text = self._text if "query" in self._text else None
        return self._given | {"full_text_query": text, "max_batch_length": batch_rows}

    def _taken(self, places: bytes, by_offset: bool) -> pa.Table:
        options = self._given.copy()
        with_row_id, limit = options.pop("with_row_id", False), options.pop("limit", None)
        offset = options.pop("offset", None) or 0
        refuse(select=isinstance(options.get("select"), dict), text="query" in self._text)
        refuse(with_row_id=with_row_id and by_offset)
        rows = read_all(*_native.take(self._lease.handle, places, by_offset, options))
        if with_row_id:
            refuse(with_row_id=len(rows) * 8 != len(places))
            rows = rows.append_column("_rowid", pa.array(array("Q", places), pa.uint64()))
        return rows.slice(offset, limit)

    def _start(
        self, batch_rows: int | None, timeout: timedelta | None
    ) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        deadline = Deadline(timeout)
        if self._places:
            rows = deadline.run(self._taken, *self._places)
            return rows.schema, iter(rows.to_batches(batch_rows))
        cursor, schema = deadline.run(_native.run, self._lease.handle, self._options(batch_rows))
        return _data.arrow_schema(schema), _Batches(cursor, deadline)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        if self._places:
            return self._taken(*self._places).__arrow_c_stream__()
        return stoppable(_native.stream(self._lease.handle, self._options()))

    def __repr__(self) -> str:
        given = self._given
        parts = {
            "where": given.get("where"),
            "text": self._text.get("query"),
            "limit": given.get("limit"),
        }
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
        return heeding_signals(_native.count, self._lease.handle, self._options())

    def output_schema(self) -> pa.Schema:
        """The result's columns."""
        return self._start(None, None)[0]

    def explain_plan(self, verbose: bool = False) -> str:
        """Runs the query, and describes each segment's method and row counts as JSON."""
        return json.dumps(
            json.loads(heeding_signals(_native.explain, self._lease.handle, self._options())),
            indent=2,
        )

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
        vars(query).update(vars(self))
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
    if column is not None:
        builder.column(column)
    builder._set_text(columns=optional_names(text_columns))
    builder._hybrid = kind == "hybrid"
    if query is None:
        return builder
    if isinstance(query, Text):
        if kind in ("vector", "hybrid"):
            raise InvalidError("Upwell does not embed text; give the vector with .vector(...)")
        inferred = kind == "auto" and isinstance(query, str)
        return builder.nearest_to_text(query)._set_text(inferred=inferred)
    if kind == "fts":
        raise InvalidError(f"a text search needs words, not {type(query).__name__}")
    return builder.nearest_to(query)
