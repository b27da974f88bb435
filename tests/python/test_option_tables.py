"""The library's tables of options, against their page of the manual and against hostile values."""

import re

import pytest
from paths import ROOT

import upwell
from upwell.errors import InvalidError, UnsupportedError

ROW = re.compile(r'\b(?!ONLY)[A-Z_]+\(((?:\s*"[a-z_|]+")+)')


def test_the_manual_has_every_option_that_is_not_refused():
    source = "".join(path.read_text() for path in (ROOT / "src/options").glob("*_options.c"))
    declared = {name for row in ROW.findall(source) for name in re.findall("[a-z_]+", row)}
    documented = set(re.findall("`([a-z_]+)`", (ROOT / "docs/options.md").read_text()))
    assert len(declared) > 100
    assert declared - documented == {"max_expansions"}  # It is refused where it would matter.


def test_a_bad_value_is_refused_by_the_name_that_was_given():
    db = upwell.connect("memory://")
    table = db.create_table("t", [{"id": 1, "s": "a"}], primary_key="id")
    circular = []
    circular.append(circular)
    for words, call in {
        "'threads' must be a whole number": lambda: db.open_table("t", threads=-1),
        "'memory_bytes' must be a whole number": lambda: db.open_table("t", memory_bytes=1.5),
        "'read_only' must be true or false": lambda: db.open_table("t", read_only="maybe"),
        "async, os or sync, not 'never'": lambda: table.upsert({"id": 1}, durability="never"),
        "'use_lsm' and 'use_rte' are the same": lambda: table.get(1, use_lsm=True, use_rte=True),
        "without NUL": lambda: table.count_rows("id = 1\0 OR true"),
        "'params' must be a list of": lambda: table.count_rows("id = ?", params=[object()]),
        "circular": lambda: db.open_table("t", buckets=circular),
    }.items():
        with pytest.raises(InvalidError, match=words):
            call()


def test_a_refusal_does_not_show_the_value():
    with pytest.raises(UnsupportedError, match="api_key") as refusal:
        upwell.connect("memory://", api_key="hunter2")
    assert "hunter2" not in str(refusal.value)


def test_options_that_ask_for_the_defaults_share_the_writer(tmp_path):
    db = upwell.connect(tmp_path)
    first = db.create_table("t", schema="id int64", primary_key="id")
    second = db.open_table("t", read_only=False, threads=0, region="us-east-1", session=object())
    first.upsert({"id": 1})
    second.upsert({"id": 2})
    assert len(first) == 2
