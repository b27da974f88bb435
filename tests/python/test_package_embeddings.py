"""A column with an embedding function is never left null or stale, whichever way rows arrive."""

import asyncio
import json

import command
import lance
import lancedb
import peer
import pyarrow as pa
import pytest
from lancedb.embeddings import TextEmbeddingFunction, register
from lancedb.pydantic import LanceModel, Vector
from serving import ID, Server

import upwell
from upwell.errors import InvalidError, UnsupportedError
from upwell.query import MatchQuery

PYTHON = {"name": "length", "model": {}, "source_column": "text", "vector_column": "vector"}
TYPESCRIPT = {"name": "length", "model": {}, "sourceColumn": "text", "vectorColumn": "vector"}
RUST = {"source_column": "text", "dest_column": "vector", "embedding_name": "length"}
FORMS = {
    "python": {"embedding_functions": [PYTHON | {"model": {"seed": 2**70}}]},
    "typescript": {"embedding_functions": [TYPESCRIPT]},
    "rust": {"lancedb::column_definitions": [{"kind": "Physical"}, {"kind": {"Embedding": RUST}}]},
}
NAMES_ALL = "'vector' holds the embedding of 'text' by the function 'length'"
NULL, STALE = f"{NAMES_ALL}.*leave it null.*compute the vector", f"{NAMES_ALL}.*leave it stale"


@register("length")
class Length(TextEmbeddingFunction):
    def ndims(self):
        return 2

    def generate_embeddings(self, texts):
        return [[len(text), 1.0] for text in texts]


FUNCTION = Length.create()


class Note(LanceModel):
    id: int
    text: str = FUNCTION.SourceField()
    vector: Vector(2) = FUNCTION.VectorField()


def schema(form=FORMS["python"], vector="vector", nullable=True):
    columns = [ID, ("text", pa.string()), pa.field(vector, upwell.vector(2), nullable)]
    metadata = {key: v if isinstance(v, str) else json.dumps(v) for key, v in form.items()}
    return pa.schema([*columns, ("n", pa.int64())], metadata)


def row(key, text):
    return {"id": key, "text": text, "vector": text and [len(text), 1], "n": 0}


def notes(form=FORMS["python"]):
    rows = [row(1, "red hat"), row(2, None)]
    return upwell.connect("memory://").create_table("t", rows, schema(form))


def contents(table):
    return sorted(table.search().to_list(), key=lambda each: each["id"])


def merge(table, rows):
    merging = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    return merging.execute(rows)


NEW, CHANGED = {"id": 3, "text": "new"}, {"id": 1, "text": "changed"}
REFUSED = [
    (NULL, lambda t: t.add([NEW])),
    (NULL, lambda t: t.add([NEW], check_only=True)),
    (NULL, lambda t: t.add([NEW], use_lsm=False)),
    (NULL, lambda t: t.add([NEW], mode="overwrite")),
    (NULL, lambda t: t.add([row(4, "fine"), NEW | {"vector": None}])),
    (NULL, lambda t: t.upsert({"id": 1, "text": "red hat"})),
    (NULL, lambda t: t.upsert(NEW, partial=True)),
    (NULL, lambda t: t.upsert({"id": 2, "text": "was null"}, partial=True)),
    (NULL, lambda t: t.upsert({"id": 1, "vector": None}, partial=True)),
    (STALE, lambda t: t.upsert(CHANGED, partial=True)),
    (STALE, lambda t: t.upsert({"id": 1, "text": None}, partial=True)),
    (NULL, lambda t: t.apply([{"id": 1}, NEW], [True, False])),
    (STALE, lambda t: t.apply([CHANGED], [False], partial=True)),
    (NULL, lambda t: t.apply([{"id": 1, "text": "red hat"}] * 2, [True, False], partial=True)),
    (NULL, lambda t: merge(t, [NEW])),
    (STALE, lambda t: merge(t, [{"id": 2, "text": None}, CHANGED])),
    (NULL, lambda t: merge(t, [row(1, "a") | {"vector": None}])),
    (STALE, lambda t: t.update("id = 1", {"text": "changed"})),
    (STALE, lambda t: t.update(values_sql={"text": "upper(text)", "id": "id + 10"})),
    (NULL, lambda t: t.update("id = 2", {"text": "was null"})),
    (NULL, lambda t: t.update("id = 1", {"vector": None})),
]


@pytest.mark.parametrize("with_spec", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_a_write_without_the_vector_is_refused(form, with_spec):
    table = notes(FORMS[form])
    if not with_spec:
        table.disable_rte()
    before = contents(table)
    for words, write in REFUSED:
        with pytest.raises(InvalidError, match=words):
            write(table)
    assert contents(table) == before


@pytest.mark.parametrize("with_spec", [True, False])
def test_a_write_that_keeps_them_in_step_works(with_spec):
    table = notes()
    if not with_spec:
        table.disable_rte()
    table.add([row(3, "three"), row(4, "four"), {"id": 5}, row(6, "six"), row(7, "seven")])
    table.upsert({"id": 1, "n": 1}, partial=True)
    table.upsert([{"id": 8, "text": None}, {"id": 1, "text": "red hat"}], partial=True)
    table.update(values_sql={"text": "lower(text)", "n": "n + 1"})
    table.update("id = 3", {"text": "3", "vector": [1, 1]})
    table.update("id = 99", {"text": "no such row"})
    table.update("id = 4", {"text": None, "vector": None})
    table.merge_insert("id").when_not_matched_insert_all().execute([CHANGED])
    table.apply([{"id": 6, "text": "deleted"}, row(2, "two")], [True, False])
    table.delete_keys([7])
    table.delete("id IN (5, 8)")
    rows = [row(1, "red hat"), row(2, "two"), row(3, "3"), row(4, None)]
    assert contents(table) == [each | {"n": n} for each, n in zip(rows, [2, 0, 1, 1], strict=True)]


def test_a_vector_that_is_not_nullable_or_has_rusts_default_name():
    db = upwell.connect("memory://")
    strict = db.create_table("strict", schema=schema(nullable=False))
    for write in strict.add, lambda rows: merge(strict, rows):
        with pytest.raises(InvalidError, match=NULL):
            write([NEW])
    strict.apply([{"id": 1}], [True])
    form = {"lancedb::column_definitions": [{"kind": {"Embedding": RUST | {"dest_column": None}}}]}
    with pytest.raises(InvalidError, match="'text_embedding' holds"):
        db.create_table("implied", [NEW], schema(form, "text_embedding"))
    assert db.table_names() == ["strict"]


@pytest.mark.parametrize("text", ["[", "{}", '[{"name": "f"}]', "[" * 100_000], ids=len)
def test_metadata_that_cannot_be_read_stops_writes_but_not_reads(tmp_path, text):
    plain = pa.Table.from_pylist([row(1, "a"), row(2, "b")], schema({}))
    lance.write_dataset(
        plain.replace_schema_metadata({"embedding_functions": text}), tmp_path / "t.lance"
    )
    table = upwell.connect(tmp_path).open_table("t")
    for refused in (
        lambda: table.add([row(3, "c")]),
        lambda: table.update(values={"n": 1}),
        table.search("a").to_list,
    ):
        with pytest.raises(UnsupportedError, match="metadata 'embedding_functions'"):
            refused()
    table.delete("id = 2")
    assert contents(table) == [row(1, "a")]


@pytest.mark.parametrize("functions", [[], [PYTHON | {"vector_column": "dropped"}]])
def test_metadata_that_binds_no_two_columns_changes_nothing(functions):
    table = notes({"embedding_functions": functions})
    table.add([NEW])
    assert [hit["id"] for hit in table.search("new").to_list()] == [3]


def test_its_columns_keep_their_names():
    table = notes()
    for column in "text", "vector":
        with pytest.raises(InvalidError, match=f"'{column}' cannot be dropped.*'length'"):
            table.drop_columns([column])
        with pytest.raises(InvalidError, match=f"'{column}' cannot be renamed.*'length'"):
            table.alter_columns({"path": column, "rename": "other"})
    table.alter_columns({"path": "n", "rename": "m"}, {"path": "text", "rename": "text"})
    table.add_columns({"twice": "id * 2"})
    table.drop_columns(["m"])
    with pytest.raises(InvalidError, match=NULL):
        table.add([NEW])


def test_a_plain_string_does_not_become_a_text_search():
    table, advice = notes(), r"embed this text with the function 'length'.*vector search.*\"fts\""
    for refused in table.search("hat").to_list, table.search("hat").count:
        with pytest.raises(UnsupportedError, match=advice):
            refused()

    async def awaited():
        return await (await upwell.AsyncTable(table).search("hat")).to_list()

    with pytest.raises(UnsupportedError, match=advice):
        asyncio.run(awaited())
    for query in (
        table.search("hat", query_type="fts"),
        table.search(MatchQuery("hat", "text")),
        table.query().nearest_to_text("hat"),
        table.search("hat").vector([7, 1]),
        table.search([7, 1]),
        notes(FORMS["rust"]).search("hat"),  # LanceDB's search() knows nothing of that form.
    ):
        assert [hit["id"] for hit in query.to_list()] == [1]


def test_lancedbs_table_through_the_package_the_command_and_the_server(tmp_path):
    lancedb.connect(tmp_path).create_table("t", schema=Note).add([{"id": 1, "text": "one"}])
    with upwell.connect(tmp_path).open_table("t") as table:
        table.set_unenforced_primary_key("id")
        with pytest.raises(InvalidError, match=NULL):
            table.add([{"id": 2, "text": "two"}])
        table.add([Note(id=2, text="four", vector=[4, 1])])
    with Server(tmp_path) as server:
        for route in "insert/", "merge_insert/?on=id&when_not_matched_insert_all=true":
            assert server.ask(f"t/{route}", pa.Table.from_pylist([NEW])).refuses(400, NAMES_ALL)
        same, other = ({"updates": [["text", sql]]} for sql in ("lower(text)", "'x'"))
        assert server.ask("t/update/", other).refuses(400, "leave it stale")
        assert server.ask("t/update/", same).json()["rows_updated"] == 2
        assert server.ask("t/drop_columns/", {"columns": ["text"]}).refuses(400, "'length'")
        remote = server.client().open_table("t")
        remote.add([{"id": 3, "text": "eleven long"}])  # The client embeds it.
        query = "12 of these" if peer.RELEASE >= (0, 42) else [11, 1]  # 0.40 embeds no query.
        assert [hit["id"] for hit in remote.search(query).to_list()] == [3, 2, 1]
    assert NAMES_ALL in command.refusal("upsert", tmp_path / "t.lance", "-", stdin=json.dumps(NEW))
