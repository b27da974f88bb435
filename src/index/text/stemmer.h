/* Snowball's stemmers, from libstemmer. */
#ifndef UPW_INDEX_TEXT_STEMMER_H
#define UPW_INDEX_TEXT_STEMMER_H

#include "index/text/stem_cache.h"

typedef enum {
    STEMS_OF_LIBRARY, /* Whatever the installed release gives. */
    STEMS_OF_LANCE    /* Those of Snowball 3.1, which Lance has built in. */
} stem_rules;

/* For one thread. Zeroed is safe to close. */
typedef struct stemmer {
    struct sb_stemmer *library;
    bool reusable; /* It is English and intact, so it is kept on closing. */
    const struct stem_amendment *amendment; /* NULL if the library's stems are the wanted ones. */
    bytes room;
    stem_cache *cache; /* May be NULL. */
    uint8_t cache_rules;
} stemmer;

/* `language` is Snowball's name. Ask for Lance's stems only once stemmer_check_lances has passed.
 */
STATUS stemmer_open(stemmer *s, const char *language, stem_rules rules, upw_error *err);
/* Makes an open stemmer use a cache, if one is free. */
void stemmer_use_cache(stemmer *s, const char *language);
void stemmer_close(stemmer *s);
/* The word is UTF-8 without a NUL. The stem is valid until the next call. */
STATUS stemmer_stem(stemmer *s, slice word, slice *out, upw_error *err);

/* UPW_UNSUPPORTED if the installed library cannot be made to give Lance's stems. */
STATUS stemmer_check_lances(const char *language, upw_error *err);
/* 0 for libstemmer 2, and another number for each later release. */
uint64_t stemmer_library_fingerprint(void);

#endif
