#include "index/text/analyzer.h"

#include <libstemmer.h>
#include <stdatomic.h>
#include <utf8proc.h>

#include "base/hash.h"
#include "index/text/part.h"

typedef struct language {
    const char *name, *code;
} language;

enum { ENGLISH, NO_LANGUAGE };
static const language languages[] = {
    {"english", "en"},    {"none", "none"},     {"arabic", "ar"},     {"armenian", "hy"},
    {"basque", "eu"},     {"catalan", "ca"},    {"danish", "da"},     {"dutch", "nl"},
    {"finnish", "fi"},    {"french", "fr"},     {"german", "de"},     {"greek", "el"},
    {"hindi", "hi"},      {"hungarian", "hu"},  {"indonesian", "id"}, {"irish", "ga"},
    {"italian", "it"},    {"lithuanian", "lt"}, {"nepali", "ne"},     {"norwegian", "no"},
    {"portuguese", "pt"}, {"romanian", "ro"},   {"russian", "ru"},    {"serbian", "sr"},
    {"spanish", "es"},    {"swedish", "sv"},    {"tamil", "ta"},      {"turkish", "tr"},
    {"yiddish", "yi"},
};

/* Making a stemmer costs as much as several words of a short query, so one English stemmer is kept
 * between uses. */
static _Atomic(struct sb_stemmer *) spare_stemmer;

static const char *const stop_words[] = {
    "a",     "am",   "an",   "and",   "are",  "as",   "at",   "be",    "been",  "but",  "by",
    "for",   "from", "had",  "has",   "have", "if",   "in",   "into",  "is",    "it",   "its",
    "nor",   "of",   "on",   "or",    "so",   "than", "that", "the",   "their", "then", "there",
    "these", "they", "this", "those", "to",   "was",  "were", "which", "with",
};

static bool equals_in_any_case(slice text, const char *lower) {
    for (size_t i = 0; i < text.size; i++) {
        int c = text.data[i] >= 'A' && text.data[i] <= 'Z' ? text.data[i] + 32 : text.data[i];
        if (!lower[i] || c != lower[i]) return false;
    }
    return !lower[text.size];
}

static const language *find_language(slice name) {
    if (name.size == 0) return &languages[ENGLISH];
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        if (equals_in_any_case(name, languages[i].name) ||
            equals_in_any_case(name, languages[i].code))
            return &languages[i];
    return NULL;
}

static upw_status unknown_language(slice name, upw_error *err) {
    error_set(err, UPW_INVALID, "unknown text language '%.*s'; use one of", (int)MIN(name.size, 64),
              (const char *)name.data);
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        error_append(err, "%s %s", i ? "," : ":", languages[i].name);
    return UPW_INVALID;
}

static slice language_name(const text_options *options) {
    return slice_of(options->language, strnlen(options->language, sizeof options->language));
}

upw_status text_options_set_language(text_options *options, const char *name, upw_error *err) {
    const language *found = find_language(slice_of_text(name));
    if (!found) return unknown_language(slice_of_text(name), err);
    memset(options->language, 0, sizeof options->language);
    memcpy(options->language, found->name, strlen(found->name));
    return UPW_OK;
}

upw_status text_options_check(const text_options *options, upw_error *err) {
    const language *found = find_language(language_name(options));
    if (!found) return unknown_language(language_name(options), err);
    if (options->drop_stop_words && found > &languages[NO_LANGUAGE])
        return FAIL(err, UPW_UNSUPPORTED, "there are stop words for english only, not for %s",
                    found->name);
    return UPW_OK;
}

/* NULL without stemming. */
static const char *stemmer_name(const text_options *options) {
    const language *found = find_language(language_name(options));
    return !found || found == &languages[NO_LANGUAGE] || options->keep_suffixes ? NULL
                                                                                : found->name;
}

uint64_t text_options_fingerprint(const text_options *options) {
    const char *stemmer = stemmer_name(options);
    uint64_t seed = TEXT_FORMAT_VERSION << 8 | options->keep_case << 2 |
                    options->keep_accents << 1 | options->drop_stop_words;
    return hash_bytes(stemmer ? stemmer : "", stemmer ? strlen(stemmer) : 0, seed);
}

upw_status analyzer_init(text_analyzer *a, const text_options *options, upw_error *err) {
    *a = (text_analyzer){.options = *options};
    TRY(text_options_check(options, err));
    const char *stemmer = stemmer_name(options);
    if (!stemmer) return UPW_OK;
    a->english = stemmer == languages[ENGLISH].name;
    if (a->english && (a->stemmer = atomic_exchange(&spare_stemmer, NULL))) return UPW_OK;
    if ((a->stemmer = sb_stemmer_new(stemmer, NULL))) return UPW_OK;
    for (const char **name = sb_stemmer_list(); *name; name++)
        if (strcmp(*name, stemmer) == 0) return FAIL_MEMORY(err);
    return FAIL(err, UPW_UNSUPPORTED, "the installed libstemmer has no stemmer for %s", stemmer);
}

void analyzer_free(text_analyzer *a) {
    if (a->english && a->stemmer) a->stemmer = atomic_exchange(&spare_stemmer, a->stemmer);
    if (a->stemmer) sb_stemmer_delete(a->stemmer);
    a->stemmer = NULL;
}

/* Marks that writers often leave out. The vowel signs of Indic scripts and the voicing signs of
 * kana are part of the spelling, and stay. */
static bool is_accent(int32_t c) {
    return (c >= 0x0300 && c <= 0x036f) || (c >= 0x0591 && c <= 0x05c7) ||
           (c >= 0x064b && c <= 0x065f) || c == 0x0670 || (c >= 0x1ab0 && c <= 0x1aff) ||
           (c >= 0x1dc0 && c <= 0x1dff) || (c >= 0xfe20 && c <= 0xfe2f);
}

/* The plain spelling of a Latin letter that Unicode does not decompose, or NULL. */
static const char *plain_spelling(int32_t c) {
    static const struct {
        int32_t letter;
        char plain[3];
    } letters[] = {{0xc6, "AE"}, {0xd0, "D"},   {0xd8, "O"},  {0xde, "TH"}, {0xdf, "ss"},
                   {0xe6, "ae"}, {0xf0, "d"},   {0xf8, "o"},  {0xfe, "th"}, {0x110, "D"},
                   {0x111, "d"}, {0x126, "H"},  {0x127, "h"}, {0x131, "i"}, {0x141, "L"},
                   {0x142, "l"}, {0x152, "OE"}, {0x153, "oe"}};
    for (size_t i = 0; i < COUNT_OF(letters) && c >= letters[i].letter; i++)
        if (c == letters[i].letter) return letters[i].plain;
    return NULL;
}

static void encode_word(const int32_t *points, size_t count, bool fold_accents, text_word *word) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const char *plain = fold_accents ? plain_spelling(points[i]) : NULL;
        size_t added =
            plain ? strlen(plain) : (size_t)utf8proc_encode_char(points[i], word->text + size);
        if (plain) memcpy(word->text + size, plain, added);
        if (size + added > WORD_BYTES) break;
        size += added;
    }
    word_end_at(word, size);
}

static void normalize(const text_analyzer *a, bool fold_accents, text_word *word) {
    enum { MOST_POINTS_PER_BYTE = 6 }; /* U+FDFA: 3 bytes, 18 code points. */
    int32_t points[WORD_BYTES * MOST_POINTS_PER_BYTE];
    utf8proc_option_t form = UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_STABLE |
                             UTF8PROC_IGNORE | (a->options.keep_case ? 0 : UTF8PROC_CASEFOLD);
    utf8proc_ssize_t count =
        utf8proc_decompose(word->text, word->size, points, COUNT_OF(points), form);
    if (count < 0 || (size_t)count > COUNT_OF(points)) return;
    utf8proc_ssize_t kept = 0;
    for (utf8proc_ssize_t i = 0; i < count; i++)
        if (!fold_accents || !is_accent(points[i])) points[kept++] = points[i];
    kept = utf8proc_normalize_utf32(points, kept, form);
    encode_word(points, (size_t)MAX(kept, 0), fold_accents, word);
}

void analyzer_fold(const text_analyzer *a, text_word *word) {
    if (!word->normal) normalize(a, !a->options.keep_accents, word);
}

static bool is_stop_word(const text_word *word) {
    for (size_t i = 0; i < COUNT_OF(stop_words); i++)
        if (equals_in_any_case(word_slice(word), stop_words[i])) return true;
    return false;
}

/* Whether the word ends as some suffix of the English rules does. The stemmer takes far longer to
 * find that it does not. */
static bool may_have_english_suffix(const text_word *word) {
    if (word->size < 3) return false;
    const char *before;
    switch (word->text[word->size - 1]) {
    case 'e':
    case 's':
    case 'y': return true;
    case 'c': before = "i"; break;
    case 'd': before = "e"; break;
    case 'g': before = "n"; break;
    case 'i': before = "cglt"; break;
    case 'l': before = "alu"; break;
    case 'm': before = "s"; break;
    case 'n': before = "o"; break;
    case 'r': before = "eo"; break;
    case 't': before = "ns"; break;
    default: return false;
    }
    return strchr(before, word->text[word->size - 2]) != NULL;
}

static upw_status stem(text_analyzer *a, text_word *word, upw_error *err) {
    if (a->english && !a->options.keep_case && !may_have_english_suffix(word)) return UPW_OK;
    const uint8_t *stemmed = sb_stemmer_stem(a->stemmer, word->text, (int)word->size);
    if (!stemmed) {
        a->english = false; /* Its stemmer has lost its buffer, and must not be kept. */
        return FAIL_MEMORY(err);
    }
    size_t size = (size_t)sb_stemmer_length(a->stemmer);
    if (size == 0 || size > WORD_BYTES) return UPW_OK;
    memcpy(word->text, stemmed, size);
    word_end_at(word, size);
    return UPW_OK;
}

upw_status analyzer_make_term(text_analyzer *a, text_word *word, upw_error *err) {
    /* The rules of other languages are written for accented text, and may add accents. */
    bool fold_last = !a->options.keep_accents && a->stemmer && !a->english;
    if (!word->normal) normalize(a, !a->options.keep_accents && !fold_last, word);
    if (a->options.drop_stop_words && is_stop_word(word)) word_end_at(word, 0);
    if (a->stemmer && word->size && !word->unspaced) TRY(stem(a, word, err));
    if (fold_last) normalize(a, true, word);
    return UPW_OK;
}
