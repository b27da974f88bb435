/* The stored form of a vector index. Little-endian; each section starts at a multiple of 64.
 *
 *   header   index_header
 *   centre   float32[dimension]       \
 *   signs    float32[rotation_signs]   | codes.h
 *   factors  code_factors[rows]        |
 *   codes    [rows][code_size]        /
 *   odd      a bit per row: not null, yet without a code, so a search must measure it
 *   twins    uint32[rows]: the next row with the same bytes, or NO_ROW
 *   links    uint32[rows][2 * m]: neighbours on level 0, then NO_ROW in the unused places
 *   towers   uint32[rows + 1]: row i has the lists from towers[i] up to towers[i + 1] in `upper`
 *   upper    uint32[upper_lists][m]: neighbours on levels 1, 2 and so on
 *
 * The graph's nodes are the rows with a code, less the later rows of each chain of twins: a crowd
 * of copies would otherwise link only to itself.
 *
 * Opening checks the header and the size alone. Every row number and list position is checked
 * where it is used, and any bits may stand for a float. */
#ifndef UPW_INDEX_VECTOR_INDEX_H
#define UPW_INDEX_VECTOR_INDEX_H

#include "index/vector/codes.h"

#define MAX_INDEX_ROWS INT32_MAX

enum { MAX_M = 128, MAX_LINKS = 2 * MAX_M, MAX_LEVEL = 15 };

typedef struct index_header {
    uint32_t format;
    uint32_t metric, m, ef_construction;
    uint32_t dimension, bits;
    uint32_t rows, upper_lists;
    uint32_t entry; /* A node of the highest level, or NO_ROW if there are no nodes. */
    uint32_t odd_rows, twin_rows;
    float spread;       /* The typical distance of a row from the centre. */
    uint32_t null_tail; /* Null rows after `rows`, such as deletions, which take no room. */
    uint32_t unused[3];
} index_header;
_Static_assert(sizeof(index_header) == 64, "the header is part of the format");

/* Only a build writes through the pointers. */
struct vector_index {
    refcount refs;
    buffer *owner;
    slice bytes;
    index_header header;
    code_table table;
    uint64_t *odd;
    uint32_t *twins, *links, *towers, *upper;
};

/* A header for checked options, without an entry. */
index_header index_header_for(const vector_options *options, uint32_t dimension, uint32_t bits,
                              uint32_t rows);
uint64_t index_size(const index_header *header);
/* Points `x`, by its header, at the sections in `data`. */
void index_attach(vector_index *x, uint8_t *data);

/* Tells the control of finished rows; UPW_CANCELLED if it asks to stop. */
STATUS build_advance(const build_control *control, size_t rows, upw_error *err);

static inline uint32_t index_level(const vector_index *x, uint32_t row) {
    return MIN(x->towers[row + 1] - x->towers[row], MAX_LEVEL);
}

static inline size_t index_width(const vector_index *x, uint32_t level) {
    return level ? x->header.m : 2 * x->header.m;
}

/* NULL if the row does not reach the level. */
static inline uint32_t *index_links(const vector_index *x, uint32_t row, uint32_t level) {
    if (level == 0) return x->links + row * index_width(x, 0);
    uint64_t list = (uint64_t)x->towers[row] + level - 1;
    if (level > index_level(x, row) || list >= x->header.upper_lists) return NULL;
    return x->upper + list * x->header.m;
}

/* Links are read while a build's other threads rewrite them. Any mix of old and new will do. */
static inline uint32_t link_load(const uint32_t *link) {
    return __atomic_load_n(link, __ATOMIC_RELAXED);
}

static inline void link_store(uint32_t *link, uint32_t row) {
    __atomic_store_n(link, row, __ATOMIC_RELAXED);
}

/* The next twin below `end`, or NO_ROW. */
static inline uint32_t index_next_twin(const vector_index *x, uint32_t row, uint32_t end) {
    uint32_t next = x->header.twin_rows ? x->twins[row] : NO_ROW;
    return next > row && next < MIN(end, x->header.rows) ? next : NO_ROW;
}

#endif
