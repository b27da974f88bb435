#include "index/text/options.h"

#include "base/hash.h"
#include "index/text/stemmer.h"
#include "index/text/stop_words.h"
#include "index/text/tokenizer.h"

/* Raise one when its terms change, and the sidecars that hold the old ones are built again. */
enum { RESPELLING_VERSION = 1, STOP_LISTS_VERSION = 1, LANCE_ANALYSIS_VERSION = 1 };
enum { ANALYSIS_VERSION = 1 }; /* The same for every sidecar. */

enum { ENGLISH, NO_LANGUAGE };
static const text_language languages[] = {
    {"english", "en"},
    {"none", "none"},
    {"arabic", "ar"},
    {"armenian", "hy"},
    {"basque", "eu", SPELT_WITHOUT_ACCENTS},
    {"catalan", "ca", SPELT_WITHOUT_ACCENTS},
    {"danish", "da", SPELT_WITH_DIGRAPHS},
    {"dutch", "nl", SPELT_WITHOUT_ACCENTS},
    {"finnish", "fi", SPELT_WITH_DIGRAPHS},
    {"french", "fr", SPELT_WITHOUT_ACCENTS},
    {"german", "de", SPELT_WITH_DIGRAPHS},
    {"greek", "el"},
    {"hindi", "hi"},
    {"hungarian", "hu", SPELT_WITHOUT_ACCENTS},
    {"indonesian", "id"},
    {"irish", "ga", SPELT_WITHOUT_ACCENTS},
    {"italian", "it", SPELT_WITHOUT_ACCENTS},
    {"lithuanian", "lt", SPELT_WITHOUT_ACCENTS},
    {"nepali", "ne"},
    {"norwegian", "no", SPELT_WITH_DIGRAPHS},
    {"portuguese", "pt", SPELT_WITHOUT_ACCENTS},
    {"romanian", "ro", SPELT_WITHOUT_ACCENTS},
    {"russian", "ru"},
    {"serbian", "sr", SPELT_WITHOUT_ACCENTS},
    {"spanish", "es", SPELT_WITHOUT_ACCENTS},
    {"swedish", "sv", SPELT_WITH_DIGRAPHS},
    {"tamil", "ta"},
    {"turkish", "tr", SPELT_WITHOUT_ACCENTS},
    {"yiddish", "yi"},
};

const char *text_tokenizer_name(text_tokenizer kind) {
    static const char *const names[] = {"words", "simple", "whitespace", "raw", "ngram", "code"};
    return names[kind];
}

static bool equals_in_any_case(slice text, const char *lower) {
    for (size_t i = 0; i < text.size; i++) {
        int c = text.data[i] >= 'A' && text.data[i] <= 'Z' ? text.data[i] + 32 : text.data[i];
        if (!lower[i] || c != lower[i]) return false;
    }
    return !lower[text.size];
}

static const text_language *find_language(slice name) {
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

const text_language *language_of(const text_options *options) {
    return find_language(language_name(options));
}

bool language_is_english(const text_language *language) {
    return language == &languages[ENGLISH];
}

bool language_has_english_stop_words(const text_language *language) {
    return language <= &languages[NO_LANGUAGE];
}

bool options_stem(const text_options *options) {
    return !options->keep_suffixes && language_of(options) != &languages[NO_LANGUAGE];
}

bool options_respell(const text_options *options) {
    if (options->tokenizer != TOKENIZER_WORDS || options->keep_accents) return false;
    language_spelling spelling = language_of(options)->spelling;
    return spelling == SPELT_WITH_DIGRAPHS ||
           (spelling == SPELT_WITHOUT_ACCENTS && !options->keep_suffixes);
}

upw_status text_options_set_language(text_options *options, const char *name, upw_error *err) {
    const text_language *found = find_language(slice_of_text(name));
    if (!found) return unknown_language(slice_of_text(name), err);
    memset(options->language, 0, sizeof options->language);
    memcpy(options->language, found->name, strlen(found->name));
    return UPW_OK;
}

upw_status text_options_check(const text_options *options, upw_error *err) {
    const text_language *found = language_of(options);
    if (!found) return unknown_language(language_name(options), err);
    if (options->tokenizer == TOKENIZER_WORDS) return UPW_OK;
    /* Lance may have a list where we have none. */
    if (options->drop_stop_words && options->stop_list != STOP_LIST_CUSTOM &&
        !language_has_english_stop_words(found) && !stop_words_exist(found->name))
        return FAIL(err, UPW_UNSUPPORTED,
                    "there are no stop words for %s; turn remove_stop_words off", found->name);
    TRY(tokenizer_check(options, err));
    return options_stem(options) ? stemmer_check_lances(found->name, err) : UPW_OK;
}

static uint64_t with_text(uint64_t hash, const char *text) {
    return hash_bytes(text, strlen(text), hash);
}

static uint64_t with_tokenizer(uint64_t hash, const text_options *o) {
    const uint64_t facts[] = {LANCE_ANALYSIS_VERSION,
                              o->tokenizer,
                              o->drop_long_tokens ? o->long_token_bytes : UINT64_MAX,
                              o->ngram.shortest,
                              o->ngram.longest,
                              o->ngram.prefix_only,
                              o->code.split_identifiers,
                              o->code.split_on_numerics,
                              o->code.preserve_original,
                              o->code.index_operators};
    return hash_bytes(facts, sizeof facts, hash);
}

static uint64_t with_stop_words(uint64_t hash, const text_options *o, const text_language *l) {
    if (o->stop_list == STOP_LIST_CUSTOM)
        return hash_bytes(o->custom_stop_words.data, o->custom_stop_words.size, ~hash);
    if (o->tokenizer == TOKENIZER_WORDS && o->stop_list == STOP_LIST_BUILT_IN &&
        language_has_english_stop_words(l))
        return hash;
    return with_text(hash + (STOP_LISTS_VERSION << 8 | o->stop_list), l->name);
}

/* A sidecar is named by this fingerprint, so a changed one means a rebuild. Release 0.1.0 computed
 * only the first hash. Later options are mixed in only where they change the terms, so that the
 * other sidecars of that release stay valid. */
uint64_t text_options_fingerprint(const text_options *options) {
    const text_language *language = language_of(options);
    bool stems = options_stem(options);
    uint64_t hash = with_text(ANALYSIS_VERSION << 8 | options->keep_case << 2 |
                                  options->keep_accents << 1 | options->drop_stop_words,
                              stems ? language->name : "");
    if (stems) hash ^= stemmer_library_fingerprint();
    if (options_respell(options)) hash = with_text(hash + RESPELLING_VERSION, language->name);
    if (options->drop_stop_words) hash = with_stop_words(hash, options, language);
    return options->tokenizer == TOKENIZER_WORDS ? hash : with_tokenizer(hash, options);
}
