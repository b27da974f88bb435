#include "index/text/stemmer.h"

#include <libstemmer.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "index/text/stem_amendments.h"

/* Making a stemmer costs as much as several words of a short query, so one English stemmer is kept
 * between uses. */
static _Atomic(struct sb_stemmer *) spare_english;

/* How Lance's stems are had from the installed library, for each of stem_amendments. */
typedef enum { UNTRIED, AS_IT_IS, AMENDED, UNAVAILABLE } stem_source;
static _Atomic stem_source sources[STEM_AMENDMENT_COUNT];

static bool library_has(const char *language) {
    for (const char **name = sb_stemmer_list(); *name; name++)
        if (strcmp(*name, language) == 0) return true;
    return false;
}

static const stem_amendment *find_amendment(const char *language) {
    for (size_t i = 0; i < STEM_AMENDMENT_COUNT; i++)
        if (strcmp(stem_amendments[i].language, language) == 0) return &stem_amendments[i];
    return NULL;
}

upw_status stemmer_open(stemmer *s, const char *language, stem_rules rules, upw_error *err) {
    const stem_amendment *amendment = rules == STEMS_OF_LANCE ? find_amendment(language) : NULL;
    *s = (stemmer){.reusable = strcmp(language, "english") == 0};
    if (amendment && sources[amendment - stem_amendments] == AMENDED) s->amendment = amendment;
    if (s->reusable && (s->library = atomic_exchange(&spare_english, NULL))) return UPW_OK;
    if ((s->library = sb_stemmer_new(language, NULL))) return UPW_OK;
    if (library_has(language)) return FAIL_MEMORY(err);
    return FAIL(err, UPW_UNSUPPORTED, "the installed libstemmer has no stemmer for %s", language);
}

void stemmer_use_cache(stemmer *s, const char *language) {
    const char **names = sb_stemmer_list();
    for (unsigned i = 0; names[i] && i < UINT8_MAX / 2; i++) {
        if (strcmp(names[i], language) != 0) continue;
        s->cache_rules = (uint8_t)(1 + 2 * i + (s->amendment != NULL));
        s->cache = stem_cache_take();
        return;
    }
}

void stemmer_close(stemmer *s) {
    stem_cache_give_back(s->cache);
    if (s->reusable && s->library) s->library = atomic_exchange(&spare_english, s->library);
    if (s->library) sb_stemmer_delete(s->library);
    bytes_free(&s->room);
    *s = (stemmer){0};
}

static upw_status run_rules(stemmer *s, slice word, slice *out, upw_error *err) {
    if (word.size > INT32_MAX / 8) {
        *out = word;
        return UPW_OK;
    }
    if (s->amendment) {
        TRY(bytes_reserve(&s->room, amendment_room_bytes(word.size), err));
        const char *stem = amendment_stem(s->amendment, s->library, word, (char *)s->room.data);
        *out = stem ? slice_of_text(stem) : slice_of(NULL, 0);
    } else {
        out->data = sb_stemmer_stem(s->library, word.data, (int)word.size);
        out->size = out->data ? (size_t)sb_stemmer_length(s->library) : 0;
    }
    if (out->data) return UPW_OK;
    s->reusable = false; /* The library's stemmer has lost its buffer. */
    return FAIL_MEMORY(err);
}

upw_status stemmer_stem(stemmer *s, slice word, slice *out, upw_error *err) {
    bool caches = s->cache && word.size;
    if (caches && stem_cache_find(s->cache, s->cache_rules, word, out)) return UPW_OK;
    TRY(run_rules(s, word, out, err));
    if (caches) stem_cache_add(s->cache, s->cache_rules, word, *out);
    return UPW_OK;
}

static upw_status gives_examples(stemmer *s, const stem_amendment *of, bool *out, upw_error *err) {
    *out = true;
    for (size_t i = 0; i < COUNT_OF(of->examples) && of->examples[i].word; i++) {
        slice stem;
        TRY(stemmer_stem(s, slice_of_text(of->examples[i].word), &stem, err));
        *out &= slice_equal(stem, slice_of_text(of->examples[i].stem));
    }
    return UPW_OK;
}

/* The library does not tell its release, so its stems have to. */
static upw_status try_library(const stem_amendment *amendment, stem_source *out, upw_error *err) {
    upw_status rc;
    stemmer s;
    bool as_it_is, amended = false;
    CHECK(stemmer_open(&s, amendment->language, STEMS_OF_LIBRARY, err));
    CHECK(gives_examples(&s, amendment, &as_it_is, err));
    s.amendment = amendment;
    if (amendment->stem) CHECK(gives_examples(&s, amendment, &amended, err));
    *out = as_it_is ? AS_IT_IS : amended ? AMENDED : UNAVAILABLE;
done:
    stemmer_close(&s);
    return rc;
}

upw_status stemmer_check_lances(const char *language, upw_error *err) {
    const stem_amendment *amendment = find_amendment(language);
    if (!amendment && library_has(language)) return UPW_OK;
    stem_source source = amendment ? sources[amendment - stem_amendments] : UNAVAILABLE;
    if (source == UNTRIED) {
        TRY(try_library(amendment, &source, err));
        sources[amendment - stem_amendments] = source;
    }
    if (source != UNAVAILABLE) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "stemming the language %s as Lance does needs libstemmer 3.1 or later", language);
}

static uint64_t library_fingerprint;

/* Release 3.0 added dutch_porter, and each release that has changed stems has added a language. */
static void take_library_fingerprint(void) {
    if (!library_has("dutch_porter")) return;
    for (const char **name = sb_stemmer_list(); *name; name++)
        library_fingerprint = hash_bytes(*name, strlen(*name), library_fingerprint);
}

uint64_t stemmer_library_fingerprint(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_library_fingerprint);
    return library_fingerprint;
}
