/* The library still does the stemming. Where a new rule applies, the word is first rewritten into
 * one that the old rules treat as the new ones treat the original, or the stem is corrected after.
 *
 * R1 is Snowball's name for the part of a word after the first consonant that follows a vowel. Most
 * suffixes are removed only from there. A list of alternatives is written with '|' between them. */
#include "index/text/stem_amendments.h"

#include <libstemmer.h>

/* Each text has room for twice the word and then some. */
typedef struct amending {
    struct sb_stemmer *library;
    char *word, *variant, *stem;
    bool failed;
} amending;

/* ---- Texts ---- */

static void set_text(char *to, const char *from) {
    memmove(to, from, strlen(from) + 1);
}

static void splice(char *text, size_t at, size_t removed, const char *added) {
    size_t size = strlen(added);
    set_text(text + at + size, text + at + removed);
    for (size_t i = 0; i < size; i++) text[at + i] = added[i];
}

static void replace_end(char *text, size_t removed, const char *added) {
    set_text(text + strlen(text) - removed, added);
}

/* Both texts have the same size. */
static void replace_all(char *text, const char *from, const char *to) {
    size_t size = strlen(from);
    while ((text = strstr(text, from)))
        for (size_t i = 0; i < size; i++) *text++ = to[i];
}

/* The size of the longest alternative that is at the start, or else the end, of the text. */
static size_t longest_of(const char *list, const char *text, size_t size, bool at_end) {
    size_t longest = 0;
    for (size_t each; *list; list += each + (list[each] == '|')) {
        each = strcspn(list, "|");
        if (each > longest && each <= size &&
            strncmp(at_end ? text + size - each : text, list, each) == 0)
            longest = each;
    }
    return longest;
}

static size_t starts(const char *text, const char *list) {
    return longest_of(list, text, SIZE_MAX, false);
}

static size_t ends_at(const char *text, size_t size, const char *list) {
    return longest_of(list, text, size, true);
}

static size_t ends(const char *text, const char *list) {
    return ends_at(text, strlen(text), list);
}

static bool is_empty_or(const char *text, const char *list) {
    return !text[starts(text, list)];
}

static size_t skip_characters(const char *text, size_t at, size_t count) {
    for (; count && text[at]; count--)
        for (at++; (text[at] & 0xc0) == 0x80;) at++;
    return at;
}

static size_t previous_character(const char *text, size_t at) {
    while (at && (text[--at] & 0xc0) == 0x80) continue;
    return at;
}

/* Where R1 starts, given that some languages keep `least` characters before it. */
static size_t r1_of(const char *text, const char *vowels, size_t least) {
    size_t at = 0, earliest = skip_characters(text, 0, least);
    while (text[at] && !starts(text + at, vowels)) at = skip_characters(text, at, 1);
    while (starts(text + at, vowels)) at = skip_characters(text, at, 1);
    at = skip_characters(text, at, 1);
    return MAX(at, earliest);
}

/* ---- The library ---- */

static void stem_text(amending *a, const char *text) {
    const sb_symbol *stem =
        a->failed ? NULL : sb_stemmer_stem(a->library, (const sb_symbol *)text, (int)strlen(text));
    size_t size = stem ? (size_t)sb_stemmer_length(a->library) : 0;
    if (stem) memcpy(a->stem, stem, size);
    a->stem[size] = 0;
    a->failed = !stem;
}

/* Stems the word as if its first `size` bytes were `stand_in`, which is a way to move R1. */
static void stem_with_start(amending *a, size_t size, const char *stand_in) {
    set_text(a->variant, a->word);
    splice(a->variant, 0, size, stand_in);
    stem_text(a, a->variant);
    if (!starts(a->stem, stand_in)) {
        stem_text(a, a->word);
        return;
    }
    set_text(a->variant, a->word);
    a->variant[size] = 0;
    splice(a->stem, 0, strlen(stand_in), a->variant);
}

/* Stems the word as if `size` bytes at `at` were a suffix that the old rules know. If they leave
 * that suffix, the new rules would leave the real one. */
static void stem_with_suffix(amending *a, size_t at, size_t size, const char *stand_in) {
    set_text(a->variant, a->word);
    splice(a->variant, at, size, stand_in);
    stem_text(a, a->variant);
    if (strlen(a->stem) > at) stem_text(a, a->word);
}

/* What the library took off the word, if it changed nothing else. */
static const char *removed_suffix(const amending *a) {
    size_t size = strlen(a->stem);
    return strncmp(a->word, a->stem, size) == 0 ? a->word + size : "?";
}

static void drop_elision(char *word, const char *list) {
    size_t size = starts(word, list);
    if (word[size]) splice(word, 0, size, "");
}

static void drop_last_apostrophe(char *stem) {
    replace_end(stem, ends(stem, "'"), "");
}

/* ---- English ---- */

#define ENGLISH_VOWELS "a|e|i|o|u|y"
#define ENGLISH_PLURALS "s|'|'s|s'|s's|'s'"

/* The size of the stem of "evenings", "added" or "vying", which is written in place; else 0. */
static size_t english_exception(char *word) {
    if (starts(word, "evening") && is_empty_or(word + 7, ENGLISH_PLURALS)) return 7;
    if (starts(word, "a|e|o") && starts(word + 1, "bb|dd|ff|gg|mm|nn|pp|rr|tt")) {
        size_t suffix = starts(word + 3, "ed|edly|ing|ingly");
        if (suffix && is_empty_or(word + 3 + suffix, ENGLISH_PLURALS)) return 3;
    }
    if (!*word || starts(word, "a|e|i|o|u") || !starts(word + 1, "ying") ||
        !is_empty_or(word + 5, ENGLISH_PLURALS))
        return 0;
    set_text(word + 1, "ie");
    return 3;
}

static void english(amending *a) {
    /* R1 now starts after each of these. So it does after its stand-in, which ends alike. */
    static const char *const prefixes[][2] = {{"later|inter", "gener"},
                                              {"organ", "arsen"},
                                              {"emerg", "meeg"},
                                              {"univers", "bees"},
                                              {"past", "pot"}};
    char *word = a->word;
    if (word[0] == '\'' && word[1] != '\'' && strlen(word) > 4) splice(word, 0, 1, "");
    size_t size = english_exception(word), i = 0;
    if (size) {
        word[size] = 0;
        set_text(a->stem, word);
        return;
    }
    while (i < COUNT_OF(prefixes) && !(size = starts(word, prefixes[i][0]))) i++;
    if (size)
        stem_with_start(a, size, prefixes[i][1]);
    else
        stem_text(a, word);
    /* "geologist" joins "geology". */
    if (ends(a->stem, "ogist") && strlen(a->stem) - 5 >= r1_of(word, ENGLISH_VOWELS, 0) &&
        is_empty_or(removed_suffix(a), ENGLISH_PLURALS "|ed|ing"))
        replace_end(a->stem, 3, "");
}

/* ---- German ---- */

#define GERMAN_VOWELS "a|e|i|o|u|y|ä|ö|ü"

/* Reads "ae", "oe" and "ue" as umlauts. A "u" or "y" between vowels is a consonant, and is written
 * as a capital, as the library would write it. */
static void german_respell(char *word) {
    for (size_t at = 1; word[0] && word[at]; at++)
        if (starts(word + at, "u|y") && ends_at(word, at, GERMAN_VOWELS) &&
            starts(word + at + 1, GERMAN_VOWELS))
            word[at] = word[at] == 'u' ? 'U' : 'Y';
    replace_all(word, "ß", "ss");
    replace_all(word, "que", "qUe");
    replace_all(word, "ae", "ä");
    replace_all(word, "oe", "ö");
    replace_all(word, "ue", "ü");
    replace_all(word, "qUe", "que");
}

/* Whether the "et" that ends at `end` goes, as in "gebildet". */
static bool german_et_goes(const char *word, size_t end, size_t r1) {
    return ends_at(word, end, "et") && end - 2 >= r1 &&
           ends_at(word, end - 2, "d|f|g|k|l|m|n|r|s|t|U|z|ä") &&
           !ends_at(word, end - 2, "geordn|intern|plan|tick|tr");
}

static void german(amending *a) {
    char *word = a->word;
    german_respell(word);
    size_t r1 = r1_of(word, GERMAN_VOWELS, 3);
    size_t suffix = ends(word, "e|em|en|er|erin|erinnen|ern|es|ln|lns|s");
    size_t at = strlen(word) - suffix;
    if (at >= r1 && ends(word, "erin|erinnen")) set_text(word + at, "er");
    if (at >= r1 && ends(word, "ln|lns")) set_text(word + at, "l");
    if (!ends(word, "l|ln") && german_et_goes(word, at, r1)) set_text(word + at - 2, "ene");
    /* These endings now stay. A further letter hides them from the library. */
    bool hidden = ends(word, "system|lns");
    if (hidden) replace_end(word, 0, "x");
    stem_text(a, word);
    if (hidden) replace_end(a->stem, ends(a->stem, "x"), "");
    suffix = ends(a->stem, "'|'s|'sch");
    if (strlen(a->stem) - suffix > skip_characters(a->stem, 0, 1)) replace_end(a->stem, suffix, "");
}

/* ---- The Nordic languages ---- */

/* R1 now starts after an apostrophe, as in "pc'en". */
static void stem_after_apostrophe(amending *a) {
    const char *apostrophe = strchr(a->word, '\'');
    size_t before = apostrophe ? (size_t)(apostrophe - a->word) : 0;
    if (before)
        stem_with_start(a, before, before == skip_characters(a->word, 0, 1) ? "u" : "bu");
    else
        stem_text(a, a->word);
}

static void danish(amending *a) {
    stem_after_apostrophe(a);
    if (!a->word[skip_characters(a->word, 0, 2)]) return;
    /* Fewer consonants are undoubled: "jazz" stays. */
    const char *removed = removed_suffix(a);
    if (starts(removed, "c|h|j|q|v|w|x|z") && !starts(removed, "hed") &&
        ends(a->stem, (char[]){*removed, 0}))
        replace_end(a->stem, 0, (char[]){*removed, 0});
    if (ends(a->stem, "'s") && a->stem[skip_characters(a->stem, 0, 3)] && !*removed)
        replace_end(a->stem, 1, "");
    drop_last_apostrophe(a->stem);
}

static void norwegian(amending *a) {
    char *word = a->word;
    size_t size = strlen(word);
    if (ends(word, "ers") &&
        (size - 3 < r1_of(word, "a|e|ê|i|o|ò|ó|ô|u|y|æ|å|ø", 3) ||
         (ends_at(word, size - 3, "amm|ast|ind|kap|kk|lt|nk|omm|pp|v|øst") &&
          !ends_at(word, size - 3, "giv|hav|skap"))) &&
        !ends(word, "'ers")) {
        set_text(a->stem, word);
    } else if (strchr(word, '\'')) {
        stem_after_apostrophe(a);
    } else {
        /* Four more letters are vowels. "å" is in no suffix, and a stem is a start of its word. */
        set_text(a->variant, word);
        for (char *at = a->variant; *at; at++)
            if (starts(at, "ê|ò|ó|ô")) splice(at, 0, 2, "å");
        stem_text(a, a->variant);
        memcpy(a->stem, word, MIN(strlen(a->stem), size));
    }
    drop_last_apostrophe(a->stem);
}

#define SWEDISH_VOWELS "a|e|i|o|u|y|ä|å|ö"

/* Whether the "et" at `at` is the article, as in "huset", which now goes. */
static bool swedish_et_goes(const char *word, size_t at) {
    size_t consonant = previous_character(word, at), vowel = previous_character(word, consonant);
    return vowel && starts(word + vowel, SWEDISH_VOWELS) &&
           !starts(word + consonant, SWEDISH_VOWELS) &&
           !ends_at(word, at,
                    "h|iet|fab|kom|pak|rak|stak|alit|cit|dit|ilit|ivit|kvit|mit|nit|pit|rit|sit|"
                    "tit|uit|xit");
}

static void swedish(amending *a) {
    size_t suffix = ends(a->word, "et|ets");
    if (suffix && swedish_et_goes(a->word, strlen(a->word) - suffix))
        replace_end(a->word, suffix, "or");
    stem_text(a, a->word);
    /* "öst" loses its "t" after more letters than "l". */
    if (ends(a->stem, "iöst|köst|löst|nöst|pöst|röst|töst|uöst|vöst") &&
        strlen(a->stem) - strlen("öst") >= r1_of(a->word, SWEDISH_VOWELS, 3) &&
        !starts(removed_suffix(a), "ig|lig|els"))
        replace_end(a->stem, 1, "");
}

/* The illative ends in "h", the vowel before it again, and "n". Where the two vowels differ, the
 * old rules removed nothing, and the new ones see a genitive. They also know "uhun". */
static void finnish(amending *a) {
    char *word = a->word;
    size_t size = strlen(word), end = size - ends(word, "kin|kaan|kään|ko|kö|han|hän|pa|pä");
    if (!ends_at(word, end, "a|e|i|o|u|y|ä|ö|n|t") || end < r1_of(word, "a|e|i|o|u|y|ä|ö", 0))
        end = size;
    size_t illative = ends_at(word, end, "han|hen|hin|hon|hun|hän|hön"), at = end - illative;
    size_t after_apostrophe =
        ends_at(word, end, "'han|'hen|'hin|'hon|'hun|'hän|'hön|'siin|'den|'tten");
    if (after_apostrophe) {
        stem_with_suffix(a, end - after_apostrophe + 1, after_apostrophe - 1, "ssa");
    } else if (ends_at(word, end, "uhun|øhön")) {
        stem_with_suffix(a, at, illative, "ssa");
    } else if (illative && !ends_at(word, end, "ahan|ehen|ihin|ohon|ähän|öhön")) {
        /* Another consonant hides the ending, and a doubled one must stay doubled. */
        size_t first = at - ends_at(word, at, "h");
        memset(word + first, 'q', at + 1 - first);
        stem_text(a, word);
        for (size_t i = first, kept = strlen(a->stem); i <= at && i < kept; i++)
            if (a->stem[i] == 'q') a->stem[i] = 'h';
    } else {
        stem_text(a, word);
    }
    drop_last_apostrophe(a->stem);
}

/* ---- The Romance languages ---- */

static void french(amending *a) {
    char *word = a->word;
    drop_elision(word, "c'|d'|j'|l'|m'|n'|s'|t'|qu'");
    size_t size = strlen(word), suffix = ends(word, "ais|aise|aises"), at = size - suffix;
    bool keeps_ais = ends_at(word, at, "auv|épl") ||
                     (ends_at(word, at, "al") && at - 2 == skip_characters(word, 0, 1));
    if (ends(word, "boux|houx|joux|loux|noux|poux")) replace_end(word, 1, "");
    if (suffix == 3 && keeps_ais)
        set_text(a->stem, word);
    else if (starts(word, "ni") && starts(word + 2, "a|e|i|o|u|y|â|à|é|ê|è|î|ô|û|ù"))
        stem_with_start(a, 2, "aa"); /* The third letter of "nier" stays, as after two vowels. */
    else if (suffix > 3 && !keeps_ais)
        stem_with_suffix(a, at, suffix, "âmes");
    else
        stem_text(a, word);
}

static void italian(amending *a) {
    drop_elision(a->word,
                 "d'|l'|m'|s'|t'|v'|all'|dall'|dell'|gl'|nell'|quell'|quest'|sull'|tutt'|un'");
    stem_text(a, a->word);
    /* "divano" is no form of "diva". */
    if (starts(a->word, "divan") && strlen(a->stem) < 5) stem_with_start(a, 5, "aaaan");
}

/* The old rules have "ş" and "ţ" with a cedilla, and the new ones take a comma below as well. */
static void romanian(amending *a) {
    replace_all(a->word, "ș", "ş");
    replace_all(a->word, "ț", "ţ");
    stem_text(a, a->word);
    replace_all(a->stem, "ş", "ș");
    replace_all(a->stem, "ţ", "ț");
}

static void spanish(amending *a) {
    if (ends(a->word, "acion|ucion")) replace_end(a->word, 2, "ón");
    stem_text(a, a->word);
}

/* ---- The others ---- */

static void greek(amending *a) {
    stem_text(a, a->word);
    if (!*a->stem && *a->word && is_empty_or(a->word, "ισα|ίσα|Ισα|Ίσα|ΙΣΑ|ΊΣΑ"))
        set_text(a->stem, "ισ");
}

/* The suffixes of a name follow an apostrophe, and now go with it. */
static void turkish(amending *a) {
    char *word = a->word + strspn(a->word, "'");
    char *apostrophe = strchr(word + skip_characters(word, 0, 2), '\'');
    if (apostrophe) *apostrophe = 0;
    stem_text(a, word);
}

const stem_amendment stem_amendments[] = {
    {"danish", danish, {{"pc'en", "pc"}, {"jazzen", "jazz"}}},
    {"dutch", NULL, {{"cellen", "cel"}, {"veilige", "veil"}}},
    {"english",
     english,
     {{"organic", "organic"}, {"interval", "interval"}, {"added", "add"}, {"geologist", "geolog"}}},
    {"finnish", finnish, {{"gandhin", "gandh"}, {"show'hun", "show"}}},
    {"french", french, {{"genoux", "genou"}, {"japonaises", "japon"}, {"palais", "palais"}}},
    {"german", german, {{"mueller", "mull"}, {"gesendet", "gesend"}, {"bach's", "bach"}}},
    {"greek", greek, {{"ίσα", "ισ"}}},
    {"italian", italian, {{"dell'anno", "anno"}, {"divano", "divan"}}},
    {"norwegian", norwegian, {{"tvers", "tvers"}, {"pc'en", "pc"}}},
    {"romanian", romanian, {{"paştilor", "pașt"}}},
    {"spanish", spanish, {{"evaluacion", "evalu"}}},
    {"swedish", swedish, {{"slutet", "slut"}}},
    {"turkish", turkish, {{"kabil'den", "kabil"}}},
};

static size_t text_room_bytes(size_t word_bytes) {
    return 2 * word_bytes + 32;
}

size_t amendment_room_bytes(size_t word_bytes) {
    return 3 * text_room_bytes(word_bytes);
}

const char *amendment_stem(const stem_amendment *amendment, struct sb_stemmer *library, slice word,
                           char *room) {
    size_t each = text_room_bytes(word.size);
    amending a = {library, room, room + each, room + 2 * each};
    if (word.size) memcpy(room, word.data, word.size);
    room[word.size] = 0;
    amendment->stem(&a);
    return a.failed ? NULL : a.stem;
}
