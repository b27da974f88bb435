/* Walks the terms of several parts in byte order, and equal terms in the order of the parts. It is
 * a tournament tree whose nodes hold the start of their term, so that a step reads no term but the
 * new one, and takes no branch that is hard to predict. */
#ifndef UPW_INDEX_TEXT_TERM_WALK_H
#define UPW_INDEX_TEXT_TERM_WALK_H

#include "index/text/dictionary.h"

/* The terms of one part that are still to come, by their places in it. */
typedef struct term_source {
    const text_part *part;
    uint32_t next, end;
    slice term;     /* The one that is in the tree. */
    term_page page; /* Its page. It may start zeroed. */
} term_source;

/* A term's first 15 bytes, highest first, and then its size, up to 16. */
typedef struct term_key {
    uint64_t high, low;
} term_key;

typedef struct term_node {
    term_key key;
    size_t source;
} term_node;

/* Zeroed is safe to free. */
typedef struct term_walk {
    term_source *sources;
    size_t source_count, leaves;
    term_node *nodes; /* Node i is the lesser of nodes 2i and 2i + 1. The leaves come last. */
} term_walk;

STATUS term_walk_init(term_walk *w, size_t source_count, upw_error *err);
void term_walk_free(term_walk *w);
/* Begins a walk, once the caller has filled in the sources. */
STATUS term_walk_start(term_walk *w, upw_error *err);
/* Moves past the least term of one source. `*same` is whether the new least term equals it.
 * UPW_CORRUPT if the source's terms do not rise. */
STATUS term_walk_step(term_walk *w, bool *same, upw_error *err);

static inline bool term_walk_is_done(const term_walk *w) {
    return w->nodes[1].source == SIZE_MAX;
}

/* The source that has the least term. */
static inline size_t term_walk_least(const term_walk *w) {
    return w->nodes[1].source;
}

#endif
