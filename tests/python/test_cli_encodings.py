"""Text arrives as it was written, whatever its encoding."""

import gzip
import time

import pytest
from command import create, created_from, json_lines, rows_of, run, start_stream, write

# Detectors take each of these for some other encoding, in one of its forms.
WESTERN = [
    "Café",
    "crème",
    "Muñoz",
    "Bjørn",
    "£5",
    "€20",
    "it’s",
    "20°C",
    "½",
    "¸",
    "à è ì ò ù " * 5,
]
ENGLISH = "the red running shoes and the other things in the shop"


def as_csv(names):
    return "id,name\n" + "".join(f'{i},"{name}"\n' for i, name in enumerate(names))


def names_in(table):
    return [row["name"] for row in rows_of(table)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("around", [[], [ENGLISH] * 20])
def test_a_few_accents_are_kept(tmp_path, encoding, around):
    groups = [[*around, word, *around] for word in WESTERN]
    files = [write(tmp_path, f"{i}.csv", as_csv(g).encode(encoding)) for i, g in enumerate(groups)]
    table = create(tmp_path, "id int64, name string", key=None)
    said = run("upsert", table, *files).stderr
    assert [row["name"] for row in json_lines("query", table)] == [n for g in groups for n in g]
    assert said.count("Windows-1252") == (len(files) if encoding == "cp1252" else 0)


WIDE = [f"utf-{bits}-{order}" for bits in (16, 32) for order in ("le", "be")]


@pytest.mark.parametrize("encoding", WIDE)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_wide_text_needs_no_mark(tmp_path, encoding, mark):
    names = ["一番", "Zoë 😀"]
    table, said = created_from(tmp_path, gzip.compress((mark + as_csv(names)).encode(encoding)))
    assert (names_in(table), said) == (names, "")


OTHER_SCRIPTS = {
    "cp1251": ["Красные кроссовки для бега по городу", "Это не только удобно, но и красиво"],
    "cp932": ["赤いランニングシューズを表に出しています", "C:\\表\\~靴 ①"],
    "gbk": ["这是我们的红色跑步鞋", "在中国的一个大城市有人要"],
    "cp949": ["이것은 우리의 빨간 운동화입니다", "서울에서 사고 있는 사람이 많다"],
}


@pytest.mark.parametrize("encoding", OTHER_SCRIPTS)
def test_other_scripts_are_detected(tmp_path, encoding):
    table, said = created_from(tmp_path, as_csv(OTHER_SCRIPTS[encoding]).encode(encoding))
    assert names_in(table) == OTHER_SCRIPTS[encoding]
    assert "--encoding" in said


def test_a_named_encoding_is_not_second_guessed(tmp_path):
    table, said = created_from(tmp_path, as_csv(["Łódź"]).encode("cp1250"), "--encoding", "cp1250")
    assert (names_in(table), said) == (["Łódź"], "")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
def test_a_slow_stream_is_committed_row_by_row(tmp_path, encoding):
    """Each row comes in two writes, which part inside its accented letter where that is wide."""
    table = create(tmp_path, "id int64, name string")
    names = ["plain", "Café", "Muñoz"]
    with start_stream("upsert", table, "-") as writer:
        writer.stdin.write("id,name\n".encode(encoding))
        for i, name in enumerate(names):
            row = f"{i},{name}\n".encode(encoding)
            middle = len(f"{i},Caf".encode(encoding)) + 1
            writer.stdin.write(row[:middle])
            time.sleep(0.03)
            writer.stdin.write(row[middle:])
            assert writer.stdout.readline() == b"%d\n" % (i + 1)
    assert (writer.returncode, names_in(table)) == (0, names)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_query_vector_is_decoded_too(tmp_path, encoding):
    table, _ = created_from(tmp_path, '{"id": 1, "emb": [0.5, 1]}')
    near = write(tmp_path, "near.json", "[0.5, 3]".encode(encoding))
    assert json_lines("query", table, "--near", f"@{near}")[0]["_distance"] == 4
