"""Fashion-MNIST with WordNet text: every kind of read against brute force, in every tier.

The same history runs through the command, which reopens the table for each step, and through one
handle of the library, which reads its own writes. UPWELL_REAL_ROWS sets the size, up to 60,000.
"""

import json
import math
import os
import re
import subprocess
from collections import Counter

import lance
import lancedb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from paths import UPWELL

from bench import library, real_data

ROWS = int(os.environ.get("UPWELL_REAL_ROWS", 1500))
TOP = 10
FILTERS = {
    None: pc.scalar(True),
    "kind IN ('boot', 'bag') AND price < 40": pc.field("kind").isin(["boot", "bag"])
    & (pc.field("price") < 40),
    "about LIKE '%water%' OR price BETWEEN 7 AND 8": pc.match_like(pc.field("about"), "%water%")
    | ((pc.field("price") >= 7) & (pc.field("price") <= 8)),
}
WORDS = ["a small person", "used water light"]


class Command:
    """The calls of library.Table that the test uses, made through the command line."""

    def __init__(self, path, columns=None):
        self.path = path
        if columns:
            self.run("create", "--key", "id", "--schema", columns)

    def run(self, command, *arguments, rows=None):
        stream = b"" if rows is None else real_data.ipc_stream(rows)
        line = [UPWELL, command, self.path, *map(str, arguments)]
        done = subprocess.run(line, input=stream, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def read(self, *arguments):
        return pa.ipc.open_stream(self.run(*arguments, "--output", "arrow")).read_all()

    def close(self):
        """There is no handle between commands."""

    def upsert(self, rows):
        self.run("upsert", "-", rows=rows)

    def delete(self, keys):
        self.run("delete", "--file", "-", rows=keys)

    def get(self, key):
        row = self.read("get", key)
        return row if len(row) else None

    def get_many(self, keys):
        return self.read("get", *keys["id"].to_pylist())

    def count(self, where=None):
        return int(self.run("query", "--count", *(["--where", where] if where else [])))

    def query(self, select=(), near=None, exact=False, **flags):
        flags["select"] = ",".join(select)
        flags["near"] = None if near is None else json.dumps(near.tolist())
        words = [word for flag, value in flags.items() if value for word in (f"--{flag}", value)]
        return self.read("query", *words, *(["--exact"] if exact else []))

    def create_index(self, column, kind, language=None):
        words = ["--language", language, "--keep-stop-words"] if language else []
        self.run("index", column, "--type", kind, *words)

    def upkeep(self, step):
        self.run(step)


class Model:
    """The live rows in order of key, and brute-force answers about them."""

    def __init__(self, rows):
        self.rows = rows.sort_by("id").combine_chunks()
        self.keys = self.rows["id"].to_numpy()
        self.images = real_data.vectors_of(self.rows["image"]).astype(np.float64)
        self.squares = np.einsum("ij,ij->i", self.images, self.images)
        texts = self.rows["about"].to_pylist()
        self.terms = [Counter(re.findall("[a-z0-9]+", text.lower())) for text in texts]

    def passing(self, where):
        return np.isin(self.keys, self.rows.filter(FILTERS[where])["id"].to_numpy())

    def distances(self, near, metric):
        near = near.astype(np.float64)
        dots = self.images @ near
        if metric == "l2":
            return self.squares - 2 * dots + near @ near
        return 1 - (dots if metric == "dot" else dots / np.sqrt(self.squares * (near @ near)))

    def scores(self, words, k1=1.2, b=0.75):
        lengths = np.array([terms.total() for terms in self.terms])
        scores = np.zeros(len(lengths))
        for word in words.split():
            counts = np.array([terms[word] for terms in self.terms])
            holders = np.count_nonzero(counts)
            idf = math.log(1 + (len(lengths) - holders + 0.5) / (holders + 0.5))
            scores += (
                idf * counts * (k1 + 1) / (counts + k1 * (1 - b + b * lengths / lengths.mean()))
            )
        return scores

    def assert_rows(self, found, keys):
        expected = self.rows.take(np.searchsorted(self.keys, keys)).select(found.column_names)
        assert found["id"].to_pylist() == list(keys)
        assert found.cast(expected.schema).equals(expected)

    def assert_hits(self, hits, column, values, qualifies):
        """Each hit is a distinct qualifying row, with its true value. Returns the values."""
        keys = hits["id"].to_numpy()
        assert len(set(keys)) == len(keys) == min(TOP, qualifies.sum())
        assert set(keys) <= set(self.keys[qualifies])
        self.assert_rows(hits.drop_columns(column), keys)
        found = hits[column].to_numpy()
        assert found == close_to(values[np.searchsorted(self.keys, keys)])
        return found


def close_to(values):
    return pytest.approx(values, rel=1e-4, abs=1e-5)


def check_lookups(table, model):
    asked = np.random.default_rng(3).permutation(ROWS + 20)[:300]
    live = np.isin(asked, model.keys)
    model.assert_rows(table.get_many(pa.table({"id": asked})), asked[live])
    model.assert_rows(table.get(int(asked[live][0])), asked[live][:1])
    assert table.get(int(np.setdiff1d(np.arange(ROWS + 1), model.keys)[0])) is None
    listed = table.query(where=f"id IN ({', '.join(map(str, asked))})")
    model.assert_rows(listed.sort_by("id"), np.sort(asked[live]))


def check_scans(table, model):
    for where in FILTERS:
        keys = model.keys[model.passing(where)]
        assert table.count(where) == len(keys) > 0
        model.assert_rows(table.query(where=where).sort_by("id"), keys)
    order = table.query(select=["id"])["id"].to_numpy()
    page = table.query(select=["price", "id"], offset=ROWS // 2, limit=50)
    assert page.column_names == ["price", "id"]
    model.assert_rows(page, order[ROWS // 2 :][:50])


def check_vector_searches(table, model):
    recalled = []
    photos = real_data.query_images(len(FILTERS))
    for where, metric, near in zip(FILTERS, ["l2", "cosine", "dot"], photos, strict=True):
        passing = model.passing(where)
        distances = model.distances(near, metric)
        hits = table.query(near=near, metric=metric, where=where, exact=True)
        found = model.assert_hits(hits, "_distance", distances, passing)
        assert found == close_to(np.sort(distances[passing])[:TOP])

        distances = model.distances(near, "l2")
        hits = table.query(near=near, where=where)
        found = model.assert_hits(hits, "_distance", distances, passing)
        recalled.extend(found <= np.sort(distances[passing])[TOP - 1] * 1.0001)
    assert np.mean(recalled) >= 0.9


def check_text_searches(table, model):
    for words, where in zip(WORDS, FILTERS, strict=False):
        scores = model.scores(words)
        matching = model.passing(where) & (scores > 0)
        found = model.assert_hits(table.query(text=words, where=where), "_score", scores, matching)
        assert len(found) > 0
        assert found == close_to(np.sort(scores[matching])[::-1][:TOP])


def check_reads(table, model):
    check_lookups(table, model)
    check_scans(table, model)
    check_vector_searches(table, model)
    check_text_searches(table, model)


def stream(table, rows):
    for start in range(0, len(rows), ROWS // 4):
        table.upsert(rows.slice(start, ROWS // 4))


@pytest.mark.parametrize("opened", [Command, library.Table], ids=["command", "library"])
def test_reads_agree_with_brute_force_and_with_lance(opened, tmp_path):
    random = np.random.default_rng(1)
    first = real_data.catalogue(random.permutation(ROWS))
    second = real_data.catalogue(random.permutation(ROWS)[: ROWS // 3], edition=1)
    deleted = pa.table({"id": random.permutation(ROWS)[: ROWS // 10]})
    kept = first.filter(~pc.field("id").isin(second["id"]))
    model = Model(pa.concat_tables([kept, second]).filter(~pc.field("id").isin(deleted["id"])))

    # The changes hide rows of the base table, of an SSTable and of the memtable.
    path = tmp_path / "shop.lance"
    table = opened(path, real_data.CATALOGUE_COLUMNS)
    table.create_index("about", "text", language="none")
    table.create_index("image", "vector")
    stream(table, first[: ROWS // 2])
    table.upkeep("checkpoint")
    stream(table, first[ROWS // 2 : ROWS * 3 // 4])
    table.upkeep("flush")
    stream(table, first[ROWS * 3 // 4 :])
    stream(table, second)
    table.delete(deleted)

    for step in ["flush", "compact", "optimize"]:
        check_reads(table, model)
        table.close()
        table = opened(path)
        if opened is not Command:
            check_reads(table, model)
        table.upkeep(step)
    check_reads(table, model)
    table.close()

    model.assert_rows(lance.dataset(path).to_table().sort_by("id"), model.keys)
    theirs = lancedb.connect(tmp_path).open_table("shop")
    assert theirs.count_rows() == len(model.keys)
    model.assert_rows(theirs.to_arrow().sort_by("id"), model.keys)
    assert theirs.schema.names == model.rows.column_names
