/* Searching for a short run of bytes, some of whose bits may be anything. */
#ifndef UPW_EXPR_BYTE_PATTERN_H
#define UPW_EXPR_BYTE_PATTERN_H

#include "base/buffer.h"

/* This also bounds what a near match can cost. */
enum { MAX_PATTERN_BYTES = 32, PATTERN_PROBES = 3 };

/* Text matches if text[i] | free[i] is bytes[i] for each i. */
typedef struct byte_pattern {
    size_t size;
    uint8_t bytes[MAX_PATTERN_BYTES], free[MAX_PATTERN_BYTES];
    uint8_t
        probes[PATTERN_PROBES]; /* The places that are compared first, for many starts at once. */
} byte_pattern;

/* For exactly those bytes, or the first MAX_PATTERN_BYTES of them. */
void byte_pattern_init(byte_pattern *p, slice exact);
/* Frees enough bits that these bytes match too, from `at` on. */
void byte_pattern_admit(byte_pattern *p, size_t at, slice other);
/* Needed before a search. The size must be above 0. */
void byte_pattern_finish(byte_pattern *p);

static inline bool byte_pattern_matches(const byte_pattern *p, const uint8_t *text) {
    for (size_t i = 0; i < p->size; i++)
        if ((text[i] | p->free[i]) != p->bytes[i]) return false;
    return true;
}

/* The first match that starts from `from` and before `stop`, or else `stop`. A match at `stop` - 1
 * must fit in the text, any of whose later bytes may be read. */
size_t byte_pattern_find(const byte_pattern *p, slice text, size_t from, size_t stop);

#endif
