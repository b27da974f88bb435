#include "index/text/expand.h"

#include "base/interrupt.h"
#include "index/text/cursor.h"
#include "index/text/words.h"

void expander_forget(term_expander *e) {
    while (e->lists.count) bytes_free(&e->lists.at[--e->lists.count]);
}

void expander_free(term_expander *e) {
    expander_forget(e);
    mem_free(e->lists.at);
    mem_free(e->found.at);
    postings_free(&e->joined);
}

/* The search of one part for one pattern. */
typedef struct expansion {
    term_expander *expander;
    const text_part *part;
    missing_ranges *missing;
    upw_error *err;
} expansion;

static upw_status add_term(const expansion *x, const term_page *page, slice term) {
    posting_list list;
    TRY(page_list_of(x->part, page, term, &list, x->err));
    return VEC_PUSH(x->expander->found, list, x->err);
}

/* Gives a page without terms once anything is missing, since the search will be run again. */
static upw_status open_page(const expansion *x, uint32_t number, term_page *page) {
    *page = dictionary_page(x->part, number);
    if (page->terms == 0) return FAIL_DAMAGED(x->err, "the directory of terms");
    missing_check(x->missing, x->part->source, page_bytes(x->part, page));
    if (missing_any(x->missing)) page->terms = 0;
    return UPW_OK;
}

/* Compares the term's start with the prefix. They are too short for memcmp to pay. */
static int compare_start(slice term, slice prefix) {
    for (size_t i = 0; i < prefix.size; i++) {
        if (i == term.size) return -1;
        if (term.data[i] != prefix.data[i]) return term.data[i] < prefix.data[i] ? -1 : 1;
    }
    return 0;
}

/* The first term from `low` on that compares with the prefix as at least `order`: 0 finds those
 * that start with it, and 1 those after them. It is fastest when that term is near. Without a page,
 * the terms are the first of each page. */
static inline uint32_t seek_term(const text_part *part, const term_page *page, uint32_t low,
                                 slice prefix, int order) {
    uint32_t high = page ? page->terms : part->header.pages;
    for (uint64_t step = 1; low < high; step *= 2) {
        uint32_t probe = low + (uint32_t)MIN(step - 1, (high - low) / 2);
        slice term = page ? page_term(part, page, probe) : dictionary_first_term(part, probe);
        if (compare_start(term, prefix) < order)
            low = probe + 1;
        else
            high = probe;
        step = MIN(step, high);
    }
    return low;
}

static upw_status find_prefixed(const expansion *x, slice prefix) {
    const text_part *part = x->part;
    uint32_t first = dictionary_place(part, prefix, term_prefix_key(prefix));
    uint32_t end = seek_term(part, NULL, first, prefix, 1);
    for (uint32_t number = first; number < end; number++) {
        term_page page;
        if (dictionary_page(part, number).terms == 1 &&
            compare_start(dictionary_first_term(part, number), prefix) != 0)
            continue;
        TRY(open_page(x, number, &page));
        uint32_t start = seek_term(part, &page, 0, prefix, 0);
        for (uint32_t i = start, stop = seek_term(part, &page, start, prefix, 1); i < stop; i++)
            TRY(add_term(x, &page, page_term(part, &page, i)));
    }
    return UPW_OK;
}

/* Edit distances between a word and the starts of one term after another. An edit inserts, deletes
 * or replaces a character, or swaps two neighbours. Row d of the table is for the term's first d
 * characters, and is kept while terms share them. Only cells near the diagonal are computed. */
enum { MAX_DEPTH = WORD_BYTES + 4 };

typedef struct distances {
    uint32_t word[WORD_BYTES], path[MAX_DEPTH];
    uint32_t length, edits;
    uint32_t depth; /* The characters of `path` that the table is valid for. */
    uint8_t table[MAX_DEPTH + 1][WORD_BYTES + 2];
} distances;

/* The next character's UTF-8 bytes, as one number. */
static uint32_t next_character(slice text, size_t *at) {
    uint32_t c = text.data[(*at)++];
    while (*at < text.size && (text.data[*at] & 0xc0) == 0x80) c = c << 8 | text.data[(*at)++];
    return c;
}

static void start_distances(distances *d, slice word, uint32_t edits) {
    d->length = d->depth = 0;
    d->edits = edits;
    for (size_t at = 0; at < word.size;) d->word[d->length++] = next_character(word, &at);
    for (uint32_t row = 0; row <= d->length + edits + 1; row++) {
        memset(d->table[row], (int)edits + 1, d->length + 1);
        d->table[row][0] = (uint8_t)row;
    }
    for (uint32_t i = 0; i <= d->length; i++) d->table[0][i] = (uint8_t)i;
}

/* Makes `c` the path's character after the first `depth`; false if no term so begun can match. */
static bool extend_path(distances *d, uint32_t depth, uint32_t c) {
    const uint8_t *above = d->table[depth];
    uint8_t *row = d->table[depth + 1];
    uint32_t least = depth + 1, end = MIN(d->length, depth + 1 + d->edits);
    for (uint32_t i = depth > d->edits ? depth + 1 - d->edits : 1; i <= end; i++) {
        uint32_t cost = MIN(above[i], row[i - 1]) + 1u;
        cost = MIN(cost, (uint32_t)above[i - 1] + (d->word[i - 1] != c));
        if (depth && i > 1 && d->word[i - 2] == c && d->word[i - 1] == d->path[depth - 1])
            cost = MIN(cost, d->table[depth - 1][i - 2] + 1u);
        row[i] = (uint8_t)cost;
        least = MIN(least, cost);
    }
    d->path[depth] = c;
    d->depth = depth + (least <= d->edits);
    return least <= d->edits;
}

/* Follows the term as far as a match can, and returns how many of its bytes that is. */
static size_t follow_term(distances *d, slice term, uint32_t *depth) {
    size_t followed = 0;
    for (*depth = 0; followed < term.size; ++*depth) {
        size_t next = followed;
        uint32_t c = next_character(term, &next);
        if (!(*depth < d->depth && d->path[*depth] == c) && !extend_path(d, *depth, c)) break;
        followed = next;
    }
    return followed;
}

/* No edit is left for the path's last character, so only characters of the word near that depth can
 * take its place. Returns the least of them that is greater, or 0. */
static uint32_t next_hopeful(const distances *d) {
    uint32_t least = 0, end = MIN(d->length, d->depth + 1 + d->edits);
    for (uint32_t i = d->depth > d->edits ? d->depth - d->edits : 0; i < end; i++)
        if (d->word[i] > d->path[d->depth] && (least == 0 || d->word[i] < least))
            least = d->word[i];
    return least;
}

/* The next term from `low` on that may match, given one that failed after `start`. `page` is as
 * for seek_term. */
static inline uint32_t skip_hopeless(const distances *d, const text_part *part,
                                     const term_page *page, uint32_t low, slice start) {
    uint32_t c = next_hopeful(d);
    if (c == 0) return seek_term(part, page, low, start, 1);
    uint8_t text[UINT8_MAX + sizeof c];
    unsigned unused = (unsigned)__builtin_clz(c) / 8;
    memcpy(text, start.data, start.size);
    store_u32(text + start.size, __builtin_bswap32(c << unused * 8));
    return seek_term(part, page, low, slice_of(text, start.size + sizeof c - unused), 0);
}

/* The first page from `number` on that may have a match, as far as the directory shows. */
static uint32_t next_hopeful_page(distances *d, const text_part *part, uint32_t number) {
    for (uint32_t depth; number < part->header.pages; number++) {
        slice first = dictionary_first_term(part, number);
        size_t followed = follow_term(d, first, &depth);
        if (followed < first.size)
            number = skip_hopeless(d, part, NULL, number + 1, slice_of(first.data, followed)) - 1;
        else if (d->table[depth][d->length] <= d->edits)
            break;
        if (dictionary_page(part, number).terms != 1) break;
    }
    return number;
}

static upw_status find_near_in_page(const expansion *x, distances *d, const term_page *page) {
    for (uint32_t i = 0, depth; i < page->terms;) {
        slice term = page_term(x->part, page, i++);
        size_t followed = follow_term(d, term, &depth);
        if (followed < term.size)
            i = skip_hopeless(d, x->part, page, i, slice_of(term.data, followed));
        else if (d->table[depth][d->length] <= d->edits)
            TRY(add_term(x, page, term));
    }
    return UPW_OK;
}

static upw_status find_near(const expansion *x, slice word, uint32_t edits) {
    distances d;
    start_distances(&d, word, edits);
    for (uint32_t number = 0;
         (number = next_hopeful_page(&d, x->part, number)) < x->part->header.pages; number++) {
        term_page page;
        TRY(open_page(x, number, &page));
        TRY(find_near_in_page(x, &d, &page));
    }
    return UPW_OK;
}

/* `sums` holds a value only where `seen` has its bit, which spares clearing it. */
static upw_status sum_frequencies(const term_expander *e, const text_part *part, uint64_t *seen,
                                  uint32_t *sums, upw_error *err) {
    posting_cursor c;
    c.damaged = false;
    for (size_t list = 0, work = 0; list < e->found.count; list++) {
        TRY(interrupt_pace(&work, (e->found.at[list].count + (size_t)16) * 16, err));
        for (posting_cursor_open(&c, part, 0, &e->found.at[list]); posting_cursor_load(&c);
             c.block++) {
            const uint32_t *frequencies = posting_cursor_frequencies(&c);
            for (uint32_t i = 0; i < c.count; i++) {
                uint32_t row = c.rows[i];
                uint32_t sum = (bit_get(seen, row) ? sums[row] : 0) + frequencies[i];
                sums[row] = MIN(sum, PART_MAX_COUNT);
                bit_set(seen, row);
            }
        }
    }
    return c.damaged ? FAIL_DAMAGED(err, "a posting list") : UPW_OK;
}

static upw_status join_found(term_expander *e, const text_part *part, upw_error *err) {
    uint32_t rows = part->header.rows, *sums = NULL;
    uint64_t *seen = NULL;
    postings *p = &e->joined;
    upw_status rc;
    CHECK(NEW(seen, bit_words(rows), err));
    CHECK(ALLOC(sums, rows, err));
    CHECK(sum_frequencies(e, part, seen, sums, err));
    postings_clear(p);
    CHECK(postings_reserve(p, bits_count(seen, 0, rows), 0, err));
    p->rows.count = p->frequencies.count = bits_to_rows(seen, rows, 0, p->rows.at);
    for (size_t i = 0; i < p->rows.count; i++) p->frequencies.at[i] = sums[p->rows.at[i]];
done:
    mem_free(sums);
    mem_free(seen);
    return rc;
}

upw_status expander_find(term_expander *e, const text_part *part, const text_query *query,
                         const term_pattern *pattern, missing_ranges *missing, posting_list *list,
                         upw_error *err) {
    slice term = query_text(query, pattern->term), prefix = query_text(query, pattern->prefix);
    expansion x = {e, part, missing, err};
    if (part->header.pages == 0) return UPW_OK;
    e->found.count = 0;
    TRY(interrupt_check(err));
    TRY(pattern->edits ? find_near(&x, term, pattern->edits) : find_prefixed(&x, prefix));
    if (missing_any(missing)) return UPW_OK;
    /* A word's stem need not start with the word. */
    if (!pattern->edits && list->count && compare_start(term, prefix) != 0)
        TRY(VEC_PUSH(e->found, *list, err));
    if (e->found.count < 2) {
        *list = e->found.count ? e->found.at[0] : (posting_list){0};
        return UPW_OK;
    }
    TRY(join_found(e, part, err));
    TRY(VEC_PUSH(e->lists, (bytes){0}, err));
    bytes *encoded = &e->lists.at[e->lists.count - 1];
    TRY(postings_write(&e->joined, &part->lengths, part->pivot, encoded, NULL, err));
    TRY(bytes_append_zeros(encoded, PACKED_PADDING, err));
    const uint8_t *end = encoded->data + encoded->size - PACKED_PADDING;
    bool opened = posting_list_open(encoded->data, end, part->header.rows, list);
    ASSERT(opened);
    return UPW_OK;
}
