"""A text search of a table that LanceDB indexed gives LanceDB's rows, with LanceDB's scores."""

import random
import re
from pathlib import Path

import lancedb
import lancedb.query
import pyarrow as pa
import pytest
from lancedb.index import FTS
from peer import RELEASE, since

import upwell
import upwell.query
from upwell.errors import UnsupportedError

EVERY_ROW = 100_000

AWKWARD = [
    "The RUNNERS were not running, no: they won't",
    "organ organic organization universe university interval internal evening even added",
    "geology geologist paste past pasted emerge emergency lateral later vying",
    "e-mail O'Brien snake_case 3.14 R2D2 foo(bar) a+b=c",
    "Résumé RESUME re\u0301sume\u0301 Straße STRAẞE ŁÓDŹ Ærø İstanbul ŋ ĸ",
    "ﬁsh ＦＵＬＬ soft\u00adware zero\u200bwidth no\u00a0break tab\there v\vt ½ x² Ⅻ Ⓐ",
    "ΟΔΌΣ οδός МОСКВА йод иод",
    "हिन्दी भाषा مُحَمَّد ไม่ดี",
    "我用C语言 我 ガス ｶﾞｽ 한글",
    "one—two😀three",
    "parseHTML2Json getUserName get user name __init__ _x a::b p->q x>>>=1 if(a!=b)",
    "new york",
    "New York",
    " new york",
    "york new",
    "x" * 39,
    "x" * 40,
    "é" * 20,
    "long" * 50 + "a",
    "long" * 50 + "b",
    "the of and",
    "...",
    "",
]

SETTINGS = {
    "default": {},
    "positions": {"with_position": True},
    "no stems": {"stem": False},
    "case": {"lower_case": False},
    "accents": {"ascii_folding": False},
    "all words": {"remove_stop_words": False, "with_position": True},
    "own stop words": {"custom_stop_words": ["person", "of", "run", "Organ", "résumé", ""]},
    "no own stop words": {"custom_stop_words": []},
    "short": {"max_token_length": 6},
    "any length": {"max_token_length": None},
    "whitespace": {"base_tokenizer": "whitespace", "with_position": True},
    "raw": {"base_tokenizer": "raw"},
    "raw of any length": {"base_tokenizer": "raw", "max_token_length": None, "stem": False},
    "ngram": {"base_tokenizer": "ngram", "stem": False, "remove_stop_words": False},
    "ngrams, stemmed": {
        "base_tokenizer": "ngram",
        "ngram_min_length": 2,
        "ngram_max_length": 5,
        "stem": True,
        "remove_stop_words": True,
    },
    "prefixes": {"base_tokenizer": "ngram", "ngram_max_length": 8, "prefix_only": True},
    "code": {"base_tokenizer": "code"},
}
CODE_SETTINGS = {
    "parts": {"split_identifiers": True, "with_position": True},
    "parts alone": {"split_identifiers": True, "preserve_original": False},
    "parts with digits": {"split_identifiers": True, "split_on_numerics": False},
    "operators": {"index_operators": True},
}

# Forms whose stems Snowball has changed since release 2.2, beside some that they meet or leave.
LANGUAGES = {
    "Arabic": "في الكتاب كتاب كتب إلى لا",
    "Danish": "og ikke huset huse jazz jazzen pc'en pc jens's jens",
    "Finnish": "ja ei talo talossa taloon gandhi gandhin hanhi hanhen puuhun puu show'hun show",
    "French": "le pas genou genoux japon japonais japonaises palais pal mauvais mauve nier ni nié "
    "l'avion avion qu'il",
    "German": "und nicht müller mueller muller quelle bauer bauen senden gesendet planet plan "
    "hügel hügeln lehrer lehrerin lehrerinnen system systeme bach bach's köln kölns",
    "Greek": "και δεν ίσα ίσος δρόμος δρόμοι",
    "Hungarian": "és nem ház házak házban",
    "Italian": "e non diva divano divani anno dell'anno città citta",
    "Norwegian": "og ikke tvers tver giver givers fôr fôret pc'en pc",
    "Portuguese": "e não informação informações informacao",
    "Romanian": "și nu naţional național naționale paştilor paști",
    "Russian": "и не книга книги ёлка елка",
    "Spanish": "y no información informacion informaciones solución solucion",
    "Swedish": "och inte hus huset husets frihet fri paket pak tröst tröstar trös",
    "Tamil": "அவர் ஒரு புத்தகம் புத்தகங்கள்",
    "Turkish": "ve değil kitap kitaplar kabil kabil'den 'ev ev",
}


@pytest.fixture(scope="module")
def glosses():
    chosen = []
    for part in ("noun", "verb"):
        lines = Path(f"/usr/share/wordnet/data.{part}").read_text().splitlines()
        found = [line.partition(" | ")[2].strip() for line in lines if " | " in line]
        chosen += random.Random(1).sample(found, 400)
    return chosen


class Pair:
    """One table that LanceDB made and indexed, opened by both."""

    def __init__(self, folder, columns, **indexes):
        rows = pa.table({"id": range(len(next(iter(columns.values())))), **columns})
        self.theirs = lancedb.connect(folder).create_table("t", rows)
        for column, settings in indexes.items():
            self.theirs.create_index(column, config=FTS(**settings))
        self.ours = upwell.connect(folder, read_only=True).open_table("t")

    def compare(self, query, scores=True):
        """`query` makes the query from a package's module. Returns the number of hits."""
        theirs, ours = hits(self.theirs, query(lancedb.query)), hits(self.ours, query(upwell.query))
        if scores:
            assert ours == pytest.approx(theirs, rel=1e-4), query(upwell.query)
        assert ours.keys() == theirs.keys(), query(upwell.query)
        return len(theirs)

    def match(self, words, operator="OR", scores=True):
        return self.compare(
            lambda m: m.MatchQuery(words, "text", operator=m.FullTextOperator[operator]), scores
        )


def hits(table, query):
    found = table.search(query, query_type="fts").select(["id", "_score"]).limit(EVERY_ROW)
    return {row["id"]: row["_score"] for row in found.to_list()}


def check_settings(folder, glosses, settings):
    pair = Pair(folder, {"text": [*AWKWARD, None, *glosses]}, text=settings)
    draw = random.Random(2)
    runs = []
    for gloss in draw.sample(glosses, 12):
        words = re.sub(r'["()]', "", gloss).split()
        start = draw.randrange(len(words))
        runs.append(" ".join(words[start : start + draw.randint(1, 4)]))
    words = sorted({word for text in AWKWARD for word in text.split(" ")})
    few_words = [" ".join(words[i : i + 4]) for i in range(0, len(words), 4)]
    # LanceDB 0.40 counts an n-gram once however often the query has it, and requires just one of
    # them under AND. We follow later releases.
    scores = RELEASE >= (0, 42) or settings.get("base_tokenizer") != "ngram"
    found = sum(pair.match(q, "OR", scores) for q in [*AWKWARD, *few_words, *runs, *glosses[:2]])
    if scores:
        found += sum(pair.match(q, "AND") for q in [*runs[:6], "getUserName", "new york"])
    found += sum(pair.compare(lambda _, q=q: q, scores) for q in ["new york", "foo(bar)"])
    assert found > 10
    if settings.get("with_position"):
        # Lance scores a phrase as its words, so only the rows are compared.
        for phrase in [*runs, "new york", "getUserName", "user name", "were not running"]:
            pair.compare(lambda _, q=phrase: f'"{q}"', scores=False)


@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting_gives_the_same_hits(tmp_path, glosses, name):
    check_settings(tmp_path, glosses, SETTINGS[name])


@since(0, 42)
@pytest.mark.parametrize("name", CODE_SETTINGS)
def test_each_setting_for_code_gives_the_same_hits(tmp_path, glosses, name):
    check_settings(tmp_path, glosses, {"base_tokenizer": "code", **CODE_SETTINGS[name]})


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_language_gives_the_same_hits(tmp_path, language):
    words = LANGUAGES[language].split()
    settings = {"language": language, "base_tokenizer": "whitespace"}
    pair = Pair(tmp_path, {"text": words}, text=settings)
    assert sum(pair.match(word) for word in words) > len(words) / 2


def test_every_word_of_wordnet_has_lances_stem(tmp_path):
    """A row holds the words that Lance gives one term, so each must find that row alone."""
    text = Path("/usr/share/wordnet/data.adj").read_text().lower()
    words = sorted(set(re.findall("[a-z]{2,30}", text)))
    terms = list(lancedb.tokenize(" ".join(words), remove_stop_words=False))
    groups = {}
    for word, term in zip(words, terms, strict=True):
        groups.setdefault(term.text, []).append(word)
    rows = [" ".join(group) for group in groups.values()]
    pair = Pair(tmp_path, {"text": rows}, text={"remove_stop_words": False})
    # A score counts the word as often as its row has it, and falls if another row has it too.
    for start in range(0, len(rows), 4000):
        firsts = " ".join(row.split()[0] for row in rows[start : start + 4000])
        found = hits(pair.ours, firsts)
        assert sorted(found) == list(range(start, min(start + 4000, len(rows))))
        by_size = {}
        for row, score in found.items():
            by_size.setdefault(len(rows[row].split()), set()).add(score)
        assert all(len(scores) == 1 for scores in by_size.values())


def test_the_indexed_columns_are_searched_and_the_best_one_scores(tmp_path, glosses):
    columns = {"title": glosses[:250], "body": glosses[200:450], "note": glosses[450:700]}
    pair = Pair(tmp_path, columns, title={"stem": False}, body={})
    for words in ["person", "small genus of plants", "make something move", glosses[220][:30]]:
        assert pair.compare(lambda _, q=words: re.sub(r"\W", " ", q))
        assert pair.compare(
            lambda m, q=words: m.MultiMatchQuery(q, ["title", "body"], boosts=[2, 1])
        )
    best = pair.ours.search("small genus of plants", query_type="fts").limit(5).to_list()
    every = sorted(hits(pair.theirs, "small genus of plants").values(), reverse=True)
    assert [row["_score"] for row in best] == pytest.approx(every[:5], rel=1e-4)


@pytest.mark.parametrize("settings", [{"with_position": True}, {"base_tokenizer": "raw"}])
def test_a_list_is_one_text(tmp_path, settings):
    lists = [["new", "york"], ["new york"], ["york", None, "new"], [], ["", "york"]]
    pair = Pair(tmp_path, {"text": lists}, text=settings)
    assert pair.match("new york") and pair.match("york")
    if "with_position" in settings:
        assert pair.compare(lambda _: '"new york"', scores=False) == 2


def test_a_phrases_slop_is_for_each_gap(tmp_path):
    rows = ["a b c", "a x b x c", "a x x b c", "a x b x x c", "a b b c", "c b a", "a b x b x c"]
    pair = Pair(tmp_path, {"text": rows}, text={"with_position": True, "remove_stop_words": False})
    for slop, wanted in enumerate([{0}, {0, 1, 4}, {0, 1, 2, 3, 4, 6}]):
        assert (
            hits(pair.ours, upwell.query.PhraseQuery("a b c", "text", slop=slop)).keys() == wanted
        )
        # LanceDB can pass over a match where a word is repeated.
        theirs = hits(pair.theirs, lancedb.query.PhraseQuery("a b c", "text", slop=slop)).keys()
        assert wanted - {6} <= theirs <= wanted


def test_our_rows_and_operators_follow_the_settings_too(tmp_path):
    pair = Pair(tmp_path, {"text": ["C++ guide", "C guide"]}, text={"base_tokenizer": "whitespace"})
    before = hits(pair.theirs, "not c++")
    ours = upwell.connect(tmp_path).open_table("t")
    ours.set_unenforced_primary_key("id")
    ours.set_lsm_write_spec(upwell.LsmWriteSpec.unsharded())
    ours.upsert([{"id": 2, "text": "c++ guides"}, {"id": 3, "text": "not"}])
    # Whether "not" is a stop word depends on the release of Lance, which our commits remember.
    with_not = {3} if list(lancedb.tokenize("not")) else set()
    for step in (ours.flush_lsm, ours.checkpoint_lsm, ours.maintain):
        for table in (ours, pair.ours):
            assert hits(table, "not c++").keys() == before.keys() | {2} | with_not
            for words, ids in {"guide -c++": {1}, "C+*": {0, 2}, "guida~": {0, 1, 2}}.items():
                assert {hit["id"] for hit in table.search(words).operators().to_list()} == ids
        step()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"base_tokenizer": "icu"}, "base_tokenizer is 'icu'"),
        ({"base_tokenizer": "icu/split"}, "base_tokenizer is 'icu/split'"),
        (
            {"base_tokenizer": "ngram", "ngram_max_length": 999, "max_token_length": None},
            "ngram_max_length is 999",
        ),
    ],
)
def test_a_setting_that_we_cannot_follow_is_an_error(tmp_path, settings, named):
    columns = {"text": ["red shoes"], "other": ["red hat"]}
    pair = Pair(tmp_path, columns, text=settings)
    with pytest.raises(UnsupportedError, match=f"'text_idx' on 'text'.*{named}.*drop 'text_idx'"):
        hits(pair.ours, "red")
    assert named in pair.ours.list_indices()[0].index_details["problem"]
    assert hits(pair.ours, upwell.query.MatchQuery("red", "other"))
    ours = upwell.connect(tmp_path).open_table("t")
    ours.add([{"id": 1, "text": "red socks", "other": ""}])
    ours.create_fts_index("text")
    assert hits(ours, "red").keys() == {0, 1}


def test_dutch_has_lances_stems_or_is_an_error(tmp_path):
    """Snowball 3 has other rules for it altogether."""
    pair = Pair(tmp_path, {"text": ["cel", "cellen", "veilig"]}, text={"language": "Dutch"})
    if "problem" not in pair.ours.list_indices()[0].index_details:
        assert pair.match("cellen") == 2
        return
    with pytest.raises(UnsupportedError, match=r"language dutch.*libstemmer 3"):
        hits(pair.ours, "cellen")
