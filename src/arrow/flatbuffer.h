/* As much of FlatBuffers as Arrow's metadata needs.
 *
 *   buffer  u32 distance to the root table
 *   table   i32 distance back to its vtable, then its fields
 *   vtable  u16 own size, u16 table size, then for each slot the field's u16 offset, or 0 if absent
 *   vector  u32 count, then the items; a string is a vector of bytes followed by a NUL
 *
 * A field or item that is a table, vector or string holds the u32 distance forward to it.
 * Failure is sticky in both directions, so callers check once, after a run of calls. */
#ifndef UPW_ARROW_FLATBUFFER_H
#define UPW_ARROW_FLATBUFFER_H

#include "base/buffer.h"

typedef struct fb_reader {
    slice data;
    bool damaged; /* Something pointed outside the data, and was read as absent. */
} fb_reader;

/* `at` is 0 for an absent table, all of whose fields are absent. */
typedef struct fb_table {
    fb_reader *reader;
    size_t at, vtable, slots;
} fb_table;

typedef struct fb_vector {
    fb_reader *reader;
    size_t at, count;
} fb_vector;

fb_table fb_root(fb_reader *reader);
/* A signed integer of 1, 2, 4 or 8 bytes. */
int64_t fb_integer(fb_table t, size_t slot, size_t width, int64_t fallback);
fb_table fb_child(fb_table t, size_t slot);
/* These two are empty if absent. */
fb_vector fb_items(fb_table t, size_t slot, size_t item_bytes);
slice fb_string(fb_table t, size_t slot);
/* Of a vector of tables, whose items have 4 bytes. */
fb_table fb_table_at(fb_vector v, size_t i);

static inline const uint8_t *fb_struct_at(fb_vector v, size_t i, size_t item_bytes) {
    return v.reader->data.data + v.at + i * item_bytes;
}

/* Writes parents first. Each call takes the `link` in the parent that is to point to what it adds.
 * Every field of a table gets 8 aligned bytes, which suit an integer of any width, or a link. */
typedef struct fb_writer {
    bytes *to;
    size_t base; /* Where the flatbuffer starts in `to`. */
    bool failed; /* Out of memory. */
} fb_writer;

#define FB_ABSENT INT64_MIN
#define FB_LINK 0

/* Returns the link to the root table. */
size_t fb_begin(fb_writer *w, bytes *to);
/* Pads to a multiple of 8 bytes. */
STATUS fb_end(fb_writer *w, upw_error *err);

/* Returns the table's position, for fb_slot. */
size_t fb_add_table(fb_writer *w, size_t link, const int64_t *values, size_t count);
#define FB_ADD_TABLE(w, link, ...)                                                                 \
    fb_add_table(w, link, (const int64_t[]){__VA_ARGS__},                                          \
                 COUNT_OF(((const int64_t[]){__VA_ARGS__})))

static inline size_t fb_slot(size_t table, size_t slot) {
    return table + 4 + 8 * slot;
}

void fb_add_string(fb_writer *w, size_t link, slice text);
void fb_add_structs(fb_writer *w, size_t link, const void *items, size_t count, size_t item_bytes);
/* A vector of tables. Returns the link of the first; the others follow, 4 bytes apart. */
size_t fb_add_links(fb_writer *w, size_t link, size_t count);

#endif
