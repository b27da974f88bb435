#include "index/text/analyzer.h"

#include <utf8proc.h>

#include "index/text/stop_words.h"

upw_status analyzer_init(text_analyzer *a, const text_options *options, upw_error *err) {
    *a = (text_analyzer){.options = *options};
    TRY(text_options_check(options, err));
    a->language = language_of(options);
    a->respells = options_respell(options);
    if (!options_stem(options)) return UPW_OK;
    a->english = language_is_english(a->language);
    return stemmer_open(&a->stemmer, a->language->name,
                        analyzer_is_lances(a) ? STEMS_OF_LANCE : STEMS_OF_LIBRARY, err);
}

void analyzer_free(text_analyzer *a) {
    stemmer_close(&a->stemmer);
    bytes_free(&a->lowered);
    bytes_free(&a->folded);
}

/* Marks that writers often leave out. The vowel signs of Indic scripts and the voicing signs of
 * kana are part of the spelling, and stay. */
static bool is_accent(int32_t c) {
    return (c >= 0x0300 && c <= 0x036f) || (c >= 0x0591 && c <= 0x05c7) ||
           (c >= 0x064b && c <= 0x065f) || c == 0x0670 || (c >= 0x1ab0 && c <= 0x1aff) ||
           (c >= 0x1dc0 && c <= 0x1dff) || (c >= 0xfe20 && c <= 0xfe2f);
}

const char *plain_spelling(int32_t c) {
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

/* A shortcut that folds case and accents, if the word has only ASCII and the letters of Latin-1. */
static bool fold_latin_1(text_word *word) {
    /* From U+00C0, and again from U+00E0. A space stands for one that takes the long way. */
    static const char plain[] = "aaaaaa ceeeeiiiidnooooo ouuuuy  ";
    uint8_t folded[WORD_BYTES];
    size_t size = 0;
    for (size_t at = 0; at < word->size; at++) {
        uint8_t c = word->text[at];
        if (c == 0xc3)
            c = (uint8_t)plain[word->text[++at] % 32];
        else if (c >= 'A' && c <= 'Z')
            c |= 0x20;
        if (c <= ' ' || c > 'z') return false;
        folded[size++] = c;
    }
    memcpy(word->text, folded, size);
    word_end_at(word, size);
    return true;
}

static void normalize(bool keep_case, bool fold_accents, text_word *word) {
    if (!keep_case && fold_accents && fold_latin_1(word)) return;
    enum { MAX_POINTS_PER_BYTE = 6 }; /* U+FDFA: 3 bytes, 18 code points. */
    int32_t points[WORD_BYTES * MAX_POINTS_PER_BYTE];
    utf8proc_option_t form = UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_STABLE |
                             UTF8PROC_IGNORE | (keep_case ? 0 : UTF8PROC_CASEFOLD);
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
    if (!word->normal) normalize(a->options.keep_case, !a->options.keep_accents, word);
}

/* The English list of 0.1.0, which its indexes were built with. */
static const char english_stop_words[] =
    "a am an and are as at be been but by for from had has have if in into is it its nor of on or "
    "so than that the their then there these they this those to was were which with ";

/* The lists are in lower case, and some of their words end in the final sigma that folding loses.
 */
static bool is_stop_word(const text_analyzer *a, text_word word) {
    if (a->options.stop_list == STOP_LIST_BUILT_IN &&
        language_has_english_stop_words(a->language)) {
        for (uint8_t *c = word.text; *c; c++) *c |= *c >= 'A' && *c <= 'Z' ? 0x20 : 0;
        return word_list_has(slice_of_text(english_stop_words), ' ', word_slice(&word));
    }
    if (!word.normal || a->options.keep_case) normalize(false, false, &word);
    if (stop_words_have(&a->options, a->language->name, word_slice(&word))) return true;
    if (word.size < 2 || load_u16(word.text + word.size - 2) != load_u16("σ")) return false;
    store_u16(word.text + word.size - 2, load_u16("ς"));
    return stop_words_have(&a->options, a->language->name, word_slice(&word));
}

/* Whether the word ends as some suffix of the English rules does. The stemmer takes far longer to
 * find that it does not. */
static bool may_have_english_suffix(const text_word *word) {
#define AFTER(letter) (UINT32_C(1) << (letter) % 32)
    /* For each last letter, those that may come before it. Other bytes may pass for letters. */
    static const uint32_t endings[256] = {
        ['c'] = AFTER('i'),
        ['d'] = AFTER('e'),
        ['e'] = UINT32_MAX,
        ['g'] = AFTER('n'),
        ['i'] = AFTER('c') | AFTER('g') | AFTER('l') | AFTER('t'),
        ['l'] = AFTER('a') | AFTER('l') | AFTER('u'),
        ['m'] = AFTER('s'),
        ['n'] = AFTER('o'),
        ['r'] = AFTER('e') | AFTER('o'),
        ['s'] = UINT32_MAX,
        ['t'] = AFTER('n') | AFTER('s'),
        ['y'] = UINT32_MAX,
    };
    return word->size >= 3 &&
           (endings[word->text[word->size - 1]] & AFTER(word->text[word->size - 2]));
#undef AFTER
}

static upw_status stem(text_analyzer *a, text_word *word, upw_error *err) {
    if (a->english && !a->options.keep_case && !may_have_english_suffix(word)) return UPW_OK;
    slice stemmed;
    TRY(stemmer_stem(&a->stemmer, word_slice(word), &stemmed, err));
    if (stemmed.size == 0 || stemmed.size > WORD_BYTES) return UPW_OK;
    memcpy(word->text, stemmed.data, stemmed.size);
    word_end_at(word, stemmed.size);
    return UPW_OK;
}

upw_status analyzer_make_term(text_analyzer *a, text_word *word, upw_error *err) {
    /* The stemmers and stop words of other languages are written for accented text. */
    bool stems = a->stemmer.library;
    bool fold_last = !a->options.keep_accents && !language_has_english_stop_words(a->language) &&
                     (stems || a->options.drop_stop_words);
    if (!word->normal)
        normalize(a->options.keep_case, !a->options.keep_accents && !fold_last, word);
    if (a->options.drop_stop_words && is_stop_word(a, *word)) word_end_at(word, 0);
    if (stems && word->size && !word->unspaced) TRY(stem(a, word, err));
    if (fold_last) normalize(a->options.keep_case, true, word);
    return UPW_OK;
}

/* Writes the letters that the language spells as two where a keyboard lacks them. */
static void spell_with_digraphs(const text_analyzer *a, const text_word *word, text_word *out) {
    static const char *const digraphs[][2] = {{"ä", "ae"}, {"ö", "oe"}, {"ü", "ue"}, {"å", "aa"},
                                              {"ø", "oe"}, {"Ä", "Ae"}, {"Ö", "Oe"}, {"Ü", "Ue"},
                                              {"Å", "Aa"}, {"Ø", "Oe"}};
    *out = *word;
    normalize(a->options.keep_case, false, out);
    for (size_t at = 0; at + 1 < out->size; at++)
        for (size_t i = 0; i < COUNT_OF(digraphs); i++)
            if (memcmp(out->text + at, digraphs[i][0], 2) == 0)
                memcpy(out->text + at, digraphs[i][1], 2);
}

upw_status analyzer_respell(text_analyzer *a, const text_word *word, const text_word *term,
                            respellings *out, upw_error *err) {
    out->count = 0;
    if (!a->respells || word->normal || word->unspaced || !term->size) return UPW_OK;
    text_word spellings[MAX_RESPELLINGS] = {*word};
    size_t count = 1;
    if (a->language->spelling == SPELT_WITH_DIGRAPHS)
        spell_with_digraphs(a, word, &spellings[count++]);
    for (text_word *each = spellings; each < spellings + count; each++) {
        normalize(a->options.keep_case, true, each);
        TRY(analyzer_make_term(a, each, err));
        bool is_new = each->size && !slice_equal(word_slice(each), word_slice(term)) &&
                      !(out->count && slice_equal(word_slice(each), word_slice(out->terms)));
        if (is_new) out->terms[out->count++] = *each;
    }
    return UPW_OK;
}
