"""The manual's links, its glossary, and the tables that repeat what the source says."""

import re

import pyarrow as pa
import pytest
from paths import ROOT

import upwell
from upwell.errors import InvalidError, UnsupportedError
from upwell.index import FTS, BTree, HnswSq

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
LINK = r"\[[^\[\]]*\]\(([^)\s]+)\)"


def prose(page):
    """A page's text without its blocks of code."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def table_rows(page, first_heading):
    """The cells of the table whose first column has that heading."""
    (body,) = re.findall(rf"(?m)^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", page.read_text())
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in body.splitlines()]


def codes(cell):
    return re.findall("`([^`]+)`", cell)


# ---- Links ----


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    broken = []
    for link in re.findall(LINK, re.sub("`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and (
            not target.exists() or (anchor and anchor not in anchors(target))
        ):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in DOCS.glob("*.md")}


# ---- The glossary ----

# The entries that a newcomer cannot guess, and the forms in which each is used.
TERMS = {
    "base-table": r"base\s+table",
    "checkpoint": r"checkpoint(?:s|ed)?",
    "compaction": r"compact(?:s|ed|ing|ions?)?",
    "fencing": r"fenc(?:es?|ed|ing)",
    "flush": r"flush(?:es|ed|ing)?",
    "fragment": r"fragments?",
    "fresh-rows": r"fresh\s+rows?",
    "generation": r"generations?",
    "handle": r"handles?",
    "lsm-path": r"LSM(?:\s+path)?",
    "manifest": r"manifests?",
    "memtable": r"memtables?",
    "memwal": r"MemWAL",
    "segment": r"segments?",
    "shard": r"shard(?:s|ed|ing)?",
    "sidecar": r"sidecars?",
    "sstable": r"SSTables?",
    "tombstone": r"tombstones?",
    "wal": r"WAL|(?<=the\s)log|log(?=\s+entr)",
    "write-spec": r"write\s+specs?",
}


def first_bare_use(text, anchor):
    """Where the text first uses the term, unless it links or defines it there. Else None."""
    term = rf"\b(?:{TERMS[anchor]})\b"
    skipped = rf"`[^`]*`|^#.*|{LINK}|\*\*{term}\*\*"
    for found in re.finditer(rf"(?P<skipped>{skipped})|{term}", text, re.IGNORECASE | re.MULTILINE):
        if not found["skipped"]:
            return found
        if found[0].startswith("**") or found[0].endswith(f"concepts.md#{anchor})"):
            return None
    return None


# The first defines the terms, and the second is for readers who know them.
USERS_PAGES = [page for page in PAGES if page.name not in ("concepts.md", "architecture.md")]


@pytest.mark.parametrize("page", USERS_PAGES, ids=lambda page: page.name)
def test_a_term_is_linked_or_defined_before_it_is_used(page):
    assert set(TERMS) <= anchors(DOCS / "concepts.md")
    assert [anchor for anchor in TERMS if first_bare_use(prose(page), anchor)] == []


def test_a_term_that_is_linked_too_late_is_noticed():
    link = "[shard](concepts.md#shard)"
    assert first_bare_use(f"Each shard is a {link}.", "shard")
    assert not first_bare_use(f"`--shard` names a {link}. Each shard has a writer.", "shard")


# ---- Column types ----

TYPE_ROWS = table_rows(DOCS / "types.md", "Schema")
SPELLINGS = table_rows(DOCS / "types.md", "You can write")
TYPES = [
    pytest.param(name, arrow, row, id=name)
    for row in TYPE_ROWS
    for name, arrow in zip(codes(row[0]), codes(row[1]), strict=True)
]
# The first of these that a column takes is the value with which it is tried.
SAMPLES = ["01", 1, [1, 2], [("a", 1)], {"x": 1}, b"ab", b"16 bytes of uuid", True, ["a"], None]


def succeeds(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except (InvalidError, UnsupportedError):
        return False
    return True


@pytest.fixture
def db(tmp_path):
    with upwell.connect(tmp_path, durability="os") as connection:
        yield connection


def test_the_page_has_every_type_that_the_parser_knows():
    (parser,) = (path.read_text() for path in ROOT.glob("src/**/type_parse.c"))
    (printer,) = (path.read_text() for path in ROOT.glob("src/**/type_format.c"))
    keywords = re.findall(r'"(\w+)"', re.search(r"keywords\[\] = \{([^}]*)", printer)[1])
    aliases = re.findall(r'\{"(\w+)", TYPE_', parser)
    grammar = {"primary", "key", "not", "item", "tz", "precision"}
    special = set(re.findall(r'take_word\(p, "(\w+)"\)', parser)) - grammar
    names = [name for row in TYPE_ROWS + SPELLINGS for name in codes(row[0])]
    assert {re.match(r"\w+", name)[0] for name in names} == {*keywords, *aliases, *special}


def test_each_other_spelling_means_what_the_page_says(db):
    pairs = [(other, codes(usual)[0]) for others, usual in SPELLINGS for other in codes(others)]
    columns = [f"a{i} {other}, b{i} {usual}" for i, (other, usual) in enumerate(pairs)]
    types = db.create_table("t", schema=", ".join(columns)).schema.types
    assert types[0::2] == types[1::2]


@pytest.mark.parametrize(("name", "arrow", "row"), TYPES)
def test_a_type_can_do_just_what_its_row_says(db, name, arrow, row):
    python, _, key, sharding, index, comparisons = row[2:]
    schema = f"id int64, c {name}"
    table = db.create_table("t", schema=schema, primary_key="id")
    assert table.schema.field("c").type == eval(arrow, dict(vars(pa)))

    assert any(succeeds(table.upsert, {"id": 1, "c": value}) for value in SAMPLES)
    value = table.get(1)["c"]
    assert ("None" if value is None else type(value).__name__) == codes(python)[0]
    assert table.count_rows("c IS NULL") == (value is None)

    def compares(condition, rows):
        return succeeds(table.count_rows, condition) and table.count_rows(condition) == rows

    can_compare = {"=": compares("c = c", 1), "<": compares("NOT (c < c)", 1)}
    assert [operator for operator, can in can_compare.items() if can] == codes(comparisons)

    assert succeeds(db.create_table, "keyed", schema=schema, primary_key="c") == (key == "yes")

    specs = {
        "bucket": upwell.LsmWriteSpec.bucket("c", 2),
        "identity": upwell.LsmWriteSpec.identity("c"),
    }
    assert sharding == ", ".join(
        kind
        for kind, spec in specs.items()
        if succeeds(db.create_table, kind, schema=schema, primary_key="id", write_spec=spec)
    )

    configs = {"scalar": BTree(), "text": FTS(), "vector": HnswSq()}
    assert index == ", ".join(
        kind for kind, config in configs.items() if succeeds(table.create_index, "c", config=config)
    )


# ---- Limits ----


def test_the_page_has_each_limit_of_the_header():
    header = (ROOT / "include" / "upwell.h").read_text()
    limits = {
        name: eval(value) for name, value in re.findall(r"#define (UPW_MAX_\w+) ([^/]+)", header)
    }

    def number(text):
        for written, meant in {",": "", "^": "**", " MiB": "<<20", " GiB": "<<30"}.items():
            text = text.replace(written, meant)
        return eval(text)

    page = DOCS / "limits.md"
    stated = {codes(name)[0]: number(limit) for _, limit, name in table_rows(page, "What") if name}
    for limit, name in re.findall(r"([\d,]+)\s+\w+\s+\(`(UPW_MAX_\w+)`\)", page.read_text()):
        stated[name] = number(limit)
    assert stated == limits
