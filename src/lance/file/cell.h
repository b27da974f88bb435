/* Reading one row's value, a *cell*, without decoding its neighbours.
 *
 * In a compressed page that takes a few steps, each of which waits for memory: a chunk's header, a
 * packed index, an entry of the dictionary. So each step only asks for the bytes of the next, and
 * whoever wants several cells takes them all through each step in turn. The waits then overlap. */
#ifndef UPW_LANCE_FILE_CELL_H
#define UPW_LANCE_FILE_CELL_H

#include "lance/file/bit_packing.h"
#include "lance/file/fsst.h"

/* CELL_ENCODED: the row can only be read by decoding. */
typedef enum { CELL_ENCODED, CELL_NULL, CELL_FALSE, CELL_TRUE, CELL_BYTES } cell_kind;

typedef struct stored_cell {
    cell_kind kind;
    slice bytes; /* As array_value gives them. */
} stored_cell;

typedef struct cell_search {
    upw_status (*step)(struct cell_search *s, upw_error *err); /* NULL once it is found. */
    const struct stored_column *column;
    struct page *page;
    stored_cell found;
    const fsst_table *symbols; /* If not NULL, the bytes found are its codes. */
    uint64_t number;           /* The bytes found may be these. */

    /* For the steps. */
    uint32_t row, rows;
    slice within;
    packed_place level, item;
} cell_search;

/* Where values go that had to be decoded. */
typedef struct cell_room {
    uint8_t *next, *end;
} cell_room;

enum { MAX_SEARCHES = 32 };

/* Takes the searches that have a bit in `which` through all their steps. */
STATUS cells_find(cell_search *searches, uint32_t which, upw_error *err);

/* Its bytes lie in the page, or else in the room. If that is too small it is CELL_ENCODED. */
STATUS cell_decode_slow(const cell_search *s, cell_room *room, stored_cell *out, upw_error *err);

static inline STATUS cell_decode(const cell_search *s, cell_room *room, stored_cell *out,
                                 upw_error *err) {
    *out = s->found;
    if (s->found.kind != CELL_BYTES) return UPW_OK;
    if (s->symbols) return cell_decode_slow(s, room, out, err);
    if (s->found.bytes.data != (const uint8_t *)&s->number) return UPW_OK;
    if (UNLIKELY((size_t)(room->end - room->next) < sizeof s->number)) {
        out->kind = CELL_ENCODED;
        return UPW_OK;
    }
    out->bytes.data = memcpy(room->next, &s->number, sizeof s->number);
    room->next += sizeof s->number;
    return UPW_OK;
}

/* Asks for the start and the end of a value that will soon be read. */
static inline void cell_prefetch(slice value) {
    enum { LINE_BYTES = 64, MOST_BYTES = 512 };
    size_t size = MIN(value.size, MOST_BYTES);
    for (size_t at = 0; at < size; at += LINE_BYTES) __builtin_prefetch(value.data + at);
    if (size) __builtin_prefetch(value.data + size - 1);
}

#endif
