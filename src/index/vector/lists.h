/* Lists of points, each around a centroid (an inverted file).
 *
 * A list is one run of bytes: its blocks of sign codes (signs.h), and then a uint32 entry for each
 * place in them. So one read serves to scan it. An entry is the id of a point, with HAS_COPIES set
 * if other ids have the same vector. */
#ifndef UPW_INDEX_VECTOR_LISTS_H
#define UPW_INDEX_VECTOR_LISTS_H

#include "index/vector/signs.h"

#define HAS_COPIES (UINT32_C(1) << 31)

typedef struct list_head {
    uint32_t first_block, entries;
    float radius; /* The root mean square of its residuals' lengths. */
} list_head;

/* A view of an index's sections. */
typedef struct list_set {
    uint32_t count, block_count;
    code_table centroids; /* Fine codes. Its centre and rotation are the points' frame. */
    list_head *heads;
    uint8_t *blocks;
} list_set;

static inline uint32_t blocks_for(uint64_t entries) {
    return (uint32_t)((entries + SIGN_ROWS - 1) / SIGN_ROWS);
}

/* Of a block and its entries. */
static inline size_t list_block_bytes(size_t dimension) {
    return sign_block_bytes(sign_code_bytes(dimension)) + SIGN_ROWS * sizeof(uint32_t);
}

typedef struct list_view {
    uint8_t *blocks;
    uint32_t *entries;
    uint32_t count;
} list_view;

/* A list whose head is damaged is empty. */
static inline list_view list_at(const list_set *s, uint32_t list) {
    list_head h = s->heads[list];
    size_t dimension = s->centroids.dimension, blocks = blocks_for(h.entries);
    if (!range_fits(h.first_block, blocks, s->block_count)) return (list_view){0};
    uint8_t *start = s->blocks + h.first_block * list_block_bytes(dimension);
    uint8_t *entries = start + blocks * sign_block_bytes(sign_code_bytes(dimension));
    return (list_view){start, (uint32_t *)entries, h.entries};
}

/* The points that lists are made of. */
typedef struct point_set {
    const code_table *table;
    const uint32_t *entries; /* NULL for the first `count` ids. */
    uint32_t count;
} point_set;

static inline uint32_t point_entry(const point_set *points, size_t at) {
    return points->entries ? points->entries[at] : (uint32_t)at;
}

/* Puts point i in the lists labels[copies * i] and on, but for NO_ID. The centroids are set, and
 * `blocks` has room for the worst case. Sets the heads and `block_count`. `space` is the frame's,
 * with the metric that the lists are to be scanned by. */
STATUS lists_fill(list_set *s, const vector_space *space, const point_set *points,
                  const uint32_t *labels, size_t copies, const build_control *control,
                  upw_error *err);

#endif
