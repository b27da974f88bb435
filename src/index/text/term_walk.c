#include "index/text/term_walk.h"

enum { LONG_TERM = 16 }; /* Its key does not hold all of it. */

/* It comes after every term. */
static const term_node no_term = {{UINT64_MAX, UINT64_MAX - 1}, SIZE_MAX};

upw_status term_walk_init(term_walk *w, size_t source_count, upw_error *err) {
    *w = (term_walk){.source_count = source_count, .leaves = 1};
    while (w->leaves < source_count) w->leaves *= 2;
    TRY(ALLOC(w->sources, source_count, err));
    return ALLOC(w->nodes, w->leaves * 2, err);
}

void term_walk_free(term_walk *w) {
    mem_free(w->sources);
    mem_free(w->nodes);
}

static inline unsigned __int128 key_number(term_key key) {
    return (unsigned __int128)key.high << 64 | key.low;
}

/* A part's padding covers the reads past the term. */
static inline term_key key_of(slice term) {
    static const uint8_t masks[2 * LONG_TERM] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                 255, 255, 255, 255, 255, 255, 255, 255};
    size_t size = MIN(term.size, LONG_TERM);
    const uint8_t *mask = masks + LONG_TERM - size;
    uint64_t high = __builtin_bswap64(load_u64(term.data) & load_u64(mask));
    uint64_t low = __builtin_bswap64(load_u64(term.data + 8) & load_u64(mask + 8));
    return (term_key){high, (low & ~(uint64_t)UINT8_MAX) | size};
}

/* Whether only the terms themselves can tell which is less. */
static inline bool keys_leave_open(term_key a, term_key b) {
    return UNLIKELY(((a.high ^ b.high) | (a.low ^ b.low) | ((uint8_t)a.low ^ LONG_TERM)) == 0);
}

/* Of equal terms, the one from the earlier source. */
static inline term_node lesser(const term_walk *w, term_node a, term_node b, bool b_is_earlier) {
    bool takes_b = key_number(b.key) < key_number((term_key){a.key.high, a.key.low + b_is_earlier});
    if (keys_leave_open(a.key, b.key))
        takes_b =
            slice_compare(w->sources[b.source].term, w->sources[a.source].term) < b_is_earlier;
    uint64_t mask = -(uint64_t)takes_b;
    a.key.high ^= (a.key.high ^ b.key.high) & mask;
    a.key.low ^= (a.key.low ^ b.key.low) & mask;
    a.source ^= (a.source ^ b.source) & mask;
    return a;
}

static inline term_node read_next(term_walk *w, size_t source) {
    term_source *s = &w->sources[source];
    if (s->next == s->end) return no_term;
    if (s->next - s->page.terms_before >= s->page.terms)
        s->page = dictionary_page_at(s->part, s->next);
    s->term = page_term(s->part, &s->page, s->next++ - s->page.terms_before);
    __builtin_prefetch(s->term.data + 128);
    return (term_node){key_of(s->term), source};
}

upw_status term_walk_start(term_walk *w, upw_error *err) {
    for (size_t i = 0; i < w->source_count; i++)
        if (w->sources[i].next > w->sources[i].end) return FAIL_DAMAGED(err, "the order of terms");
    for (size_t i = 0; i < w->leaves; i++)
        w->nodes[w->leaves + i] = i < w->source_count ? read_next(w, i) : no_term;
    for (size_t at = w->leaves - 1; at > 0; at--)
        w->nodes[at] = lesser(w, w->nodes[2 * at], w->nodes[2 * at + 1], false);
    return UPW_OK;
}

upw_status term_walk_step(term_walk *w, bool *same, upw_error *err) {
    term_node *nodes = w->nodes, before = nodes[1];
    slice term_before = w->sources[before.source].term;
    term_node least = read_next(w, before.source);
    if (keys_leave_open(least.key, before.key)
            ? slice_compare(w->sources[before.source].term, term_before) <= 0
            : key_number(least.key) <= key_number(before.key))
        return FAIL_DAMAGED(err, "the order of terms");
    for (size_t at = w->leaves + before.source; at > 1; at /= 2) {
        nodes[at] = least;
        least = lesser(w, least, nodes[at ^ 1], at % 2);
    }
    nodes[1] = least;
    *same = keys_leave_open(least.key, before.key)
                ? slice_equal(w->sources[least.source].term, term_before)
                : key_number(least.key) == key_number(before.key);
    return UPW_OK;
}
