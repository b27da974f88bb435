/* The mini-block layout: a page cut into chunks that are compressed one by one.
 *
 * Its buffers are the chunk table, the chunks, a dictionary if there is one, and a row index if the
 * leaf lies in a list.
 *   table:     a word for each chunk, (bytes / 8 - 1) << 4 | log2(values); the last chunk has the
 *              remaining values instead. Words are u32 with large chunks (2.2), else u16.
 *   chunk:     u16 number of levels, u16 size of each kind of level that is present, a word with
 *              the size of each value buffer, then all those buffers. Each part is padded to 8.
 *   row index: for each chunk, u64 rows that end in it and u64 entries after the last of those. */
#ifndef UPW_LANCE_FILE_MINI_BLOCK_H
#define UPW_LANCE_FILE_MINI_BLOCK_H

#include "lance/file/codec.h"
#include "lance/file/levels.h"
#include "lance/file/page.h"

enum { CHUNK_ALIGNMENT = 8, MAX_CHUNK_BUFFERS = MAX_LIST_DEPTH + 2 };
enum { MAX_CHUNK_VALUES = 1 << 16 }; /* Lance writes at most 2^15. */
enum { MINI_BLOCK_TABLE, MINI_BLOCK_CHUNKS, MINI_BLOCK_DICTIONARY };

/* Where a chunk begins. Rows count each item of a fixed list of structs, as the page itself does.
 */
typedef struct chunk_start {
    uint64_t offset : 63;
    uint64_t inside_row : 1; /* Its first entries belong to an earlier chunk's row. */
    uint32_t value, row;     /* `row` is the first that starts in it or later. */
} chunk_start;

typedef struct chunk_index {
    size_t count;
    int shift;        /* log2 of the rows in every chunk but the last, or -1 if they differ. */
    chunk_start at[]; /* One more than `count`. */
} chunk_index;

/* A dictionary's entries, for reading single rows. They lie in the file, or else in `decoded`,
 * which is pinned in the cache. */
typedef struct held_dictionary {
    const uint8_t *items; /* Values, or unchecked offsets into `text`. NULL if it is not held. */
    size_t item_bytes;
    slice text;
    array *decoded;
} held_dictionary;

typedef struct mini_block {
    page base;
    _Atomic(chunk_index *) index; /* Both are made on first use. */
    _Atomic(held_dictionary *) held;
    uint32_t value_count, dictionary_size, row_index_depth;
    unsigned word_bytes, value_buffers;
    bool is_plain; /* Values and levels can be used where they lie. */
    codec values, def, dictionary, rep;
    layers layers;
} mini_block;

STATUS chunk_index_build(mini_block *m, const chunk_index **out, upw_error *err);

static inline STATUS chunk_index_get(mini_block *m, const chunk_index **out, upw_error *err) {
    *out = atomic_load_explicit(&m->index, memory_order_acquire);
    return LIKELY(*out) ? UPW_OK : chunk_index_build(m, out, err);
}

/* The chunk in which a row starts. */
static inline size_t chunk_of_row(const chunk_index *index, size_t row) {
    if (index->shift >= 0) return MIN(row >> index->shift, index->count - 1);
    size_t low = 0;
    for (size_t left = index->count; left > 1; left -= left / 2)
        if (index->at[low + left / 2].row <= row) low += left / 2;
    return low;
}

/* Where the chunks from `from` end that hold the rows below `end`. */
static inline const chunk_start *chunks_end(const chunk_index *index, const chunk_start *from,
                                            size_t end) {
    const chunk_start *to = from + 1, *last = &index->at[index->count];
    while (to < last && (to->row < end || (to->row == end && to->inside_row))) to++;
    return to;
}

STATUS mini_block_malformed(upw_error *err);

typedef struct chunk_buffers {
    slice rep, def, values[MAX_CHUNK_BUFFERS];
} chunk_buffers;

/* Takes the next buffer of a chunk, whose size is a word of `width` bytes at `*size_at`. */
static inline bool chunk_next_buffer(slice chunk, size_t *size_at, size_t width, size_t *position,
                                     slice *out) {
    size_t start = round_up(*position, CHUNK_ALIGNMENT);
    size_t size = load_unsigned(chunk.data + *size_at, width);
    if (!range_fits(start, size, chunk.size)) return false;
    *out = slice_of(chunk.data + start, size);
    *size_at += width;
    *position = start + size;
    return true;
}

static inline STATUS chunk_split(const mini_block *m, slice chunk, chunk_buffers *out,
                                 upw_error *err) {
    size_t size_at = 2, level_buffers = !!m->rep.kind + !!m->def.kind;
    size_t position = size_at + 2 * level_buffers + (size_t)m->value_buffers * m->word_bytes;
    out->rep = out->def = out->values[0] = out->values[1] = (slice){0};
    bool fits = position <= chunk.size &&
                (!m->rep.kind || chunk_next_buffer(chunk, &size_at, 2, &position, &out->rep)) &&
                (!m->def.kind || chunk_next_buffer(chunk, &size_at, 2, &position, &out->def));
    for (unsigned i = 0; fits && i < m->value_buffers; i++)
        fits = chunk_next_buffer(chunk, &size_at, m->word_bytes, &position, &out->values[i]);
    return LIKELY(fits) ? UPW_OK : mini_block_malformed(err);
}

/* From the cache. */
STATUS mini_block_dictionary(mini_block *m, array **out, upw_error *err);
void held_dictionary_free(held_dictionary *d, page_cache *cache);

/* Some of its page_ops. */
bool mini_block_can_seek(const mini_block *m);
STATUS mini_block_seek_cell(page *p, size_t row, cell_search *s, upw_error *err);
STATUS mini_block_select(page *p, const value_test *t, row_bits rows, test_outcome *outcome,
                         upw_error *err);
STATUS mini_block_list_wanted(page *p, size_t row, wanted_bytes *to, upw_error *err);

#endif
