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

typedef struct mini_block {
    page base;
    layers layers;
    codec rep, def, values, dictionary;
    uint32_t value_count, dictionary_size, row_index_depth;
    unsigned word_bytes;
    bool is_plain;                /* Values and levels can be used where they lie. */
    _Atomic(chunk_index *) index; /* Made on first use. */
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

/* Some of its page_ops. */
STATUS mini_block_list_missing(page *p, size_t row, missing_ranges *to, upw_error *err);

#endif
