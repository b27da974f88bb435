"""upwell.h may only grow. test_install.py holds the libraries' symbols to the header."""

import re

import pytest
from api_baseline import BASELINE, HEADER, breaks, facts_of, parse


@pytest.fixture(scope="module")
def facts():
    return facts_of(HEADER)


def test_the_header_keeps_all_that_was_recorded(facts):
    assert breaks(parse(BASELINE.read_text()), facts) == []


def test_no_declaration_escapes_the_check(facts):
    header = HEADER.read_text()
    functions = re.findall(r"^UPW_(?:API|CALL) [^(]*\b(upw_\w+)\(", header, re.MULTILINE)
    structs = re.findall(r"^typedef struct (\w+) \{", header, re.MULTILINE)
    values = re.findall(r"^ +(UPW_\w+) = ", header, re.MULTILINE)
    names = {re.split(r"[ .]", subject)[-1] for subject in facts}
    assert set(functions + structs + values) <= names


EDITS = {
    "a value changes": ("UPW_BUSY = 9", "UPW_BUSY = 99", True),
    "a function goes": ("upw_flush(", "upw_flush_all(", True),
    "a parameter changes": ("uint64_t ticket, upw_error", "uint32_t ticket, upw_error", True),
    "members swap": ("inserted, updated, deleted", "updated, inserted, deleted", True),
    "a member's type changes": ("int32_t busy_timeout_ms;", "uint32_t busy_timeout_ms;", True),
    "a member fills padding": ("bool foreign_versions;", "bool foreign_versions, more;", True),
    "a struct without a size grows": ("} upw_order;", "size_t more; } upw_order;", True),
    "a limit falls": ("UPW_MAX_BUCKETS 1024", "UPW_MAX_BUCKETS 512", True),
    "a limit rises": ("UPW_MAX_BUCKETS 1024", "UPW_MAX_BUCKETS 2048", False),
    "options grow": ("} upw_query;", "size_t more; } upw_query;", False),
    "a parameter is renamed": ("uint64_t ticket, upw_error", "uint64_t receipt, upw_error", False),
}


@pytest.mark.parametrize("edit", EDITS)
def test_only_additions_pass(facts, tmp_path, edit):
    old, new, breaking = EDITS[edit]
    assert old in HEADER.read_text()
    (tmp_path / "upwell.h").write_text(HEADER.read_text().replace(old, new))
    assert bool(breaks(facts, facts_of(tmp_path / "upwell.h"))) == breaking
