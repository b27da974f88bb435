/* A vector index has a code for each vector (codes.h), in row order, and lists of the vectors that
 * lie near each of some centroids (lists.h). A search scans the lists nearest to its query, whose
 * one-bit sign codes propose rows. The codes rule out most of those, and the rest are measured.
 *
 * It is an inverted file in which each vector is in two lists (SOAR), with RaBitQ's codes. No read
 * of a list depends on another. Where it departs from those papers:
 *
 * - The lists are made from the codes, so a build reads the column only once.
 * - The centroids are themselves in lists, called groups (router.h).
 * - Each index measures how far its searches must go (stop_rule.h).
 * - An index is built in one go and never changes. Dead rows stay in it.
 *
 * Release 0.1.0 stored an HNSW graph in place of the lists (graph.h).
 *
 * The stored form is little-endian, and each section starts at a multiple of 64 bytes.
 *
 * The index numbers the column's vectors from 0 in row order, skipping null rows, and calls those
 * numbers ids. Say that only rows 3 and 900 have a vector: they get ids 0 and 1, and `rows` holds
 * {3, 900}. Null rows thus take no room. If no null comes before a vector, ids equal rows and that
 * section is empty. Release 0.1.0 gave null rows ids too; they have no code, and no `uncoded` bit.
 *
 * First comes the *head*, which every search reads. The starred sections are only there with lists.
 *
 *     header        index_header
 *     centre        float32[dimension]       \ codes.h
 *     signs         float32[rotation_signs]  /
 *   * rule          stop_rule
 *   * centre, signs those of the points, which for Hamming have an item for each bit
 *   * groups        their centroids' factors and codes, their list_heads, and their blocks
 *   * lists         the same, but for the blocks
 *     rows          uint32[count]: the row of each id, ascending; only if `has_row_map`
 *
 * The rest is read as it is needed (reads.h). Without lists it belongs to the head.
 *
 *     factors       code_factors[count]      \ codes.h
 *     codes         [count][code_size]       /
 *     uncoded       a bit for each vector that cannot be quantised, which every search measures
 *     duplicates    uint32[count]: the next id that has the same vector, or NO_ID
 *   * blocks        those of the lists (lists.h)
 *
 * The lists have the ids that have a code, but only the first of each chain of duplicates. So a
 * thousand copies of one vector cost a search no more than one does.
 *
 * A graph has those same ids as its nodes, and these sections after `duplicates`, and then `rows`:
 *
 *     links         uint32[count][2 * m]: neighbours on level 0, then NO_ID in the unused places
 *     upper_starts  uint32[count + 1]: id i has the rows of `upper` from [i] up to [i + 1]
 *     upper         uint32[upper_lists][m]: neighbours on levels 1, 2 and so on
 *
 * Opening checks only the header and the size. Every id, row and list position is checked where it
 * is used, and any bits may stand for a float. */
#ifndef UPW_INDEX_VECTOR_INDEX_H
#define UPW_INDEX_VECTOR_INDEX_H

#include "index/vector/lists.h"
#include "index/vector/stop_rule.h"

#define MAX_INDEX_ROWS INT32_MAX

enum { MAX_M = 128, MAX_LINKS = 2 * MAX_M, MAX_LEVEL = 15 };

typedef struct index_header {
    uint32_t format;
    uint32_t metric, m, ef_construction;
    uint32_t dimension, bits;
    uint32_t count;              /* Of ids. */
    uint32_t upper_lists, entry; /* Of a graph. The second is its highest node, or NO_ID. */
    uint32_t uncoded_count, duplicate_count;
    float spread;          /* The typical distance of a vector from the centre. */
    uint32_t omitted_rows; /* The null rows that the index covers without giving them ids. */
    uint32_t has_row_map;
    uint32_t list_count, list_blocks;
} index_header;
_Static_assert(sizeof(index_header) == 64, "the header is part of the format");

/* An opened index. The pointers lead into `bytes`, and only a build writes through them. */
struct vector_index {
    refcount refs;
    buffer *owner;
    slice bytes;
    index_header header;
    code_table table;
    uint64_t *uncoded;
    uint32_t *duplicates, *links, *upper_starts, *upper;
    uint32_t *rows; /* NULL if ids equal rows. */
    list_set lists, groups;
    stop_rule *rule;

    /* For reads.h. */
    blob *source; /* Its owner, if that has blocks which may not be ready. */
    atomic_bool is_local;
    _Atomic uint64_t spent_bytes;
};

enum { FORMAT_GRAPH = 0x31435655 /* "UVC1" */, FORMAT_LISTS = 0x33435655 /* "UVC3" */ };

static inline bool index_has_graph(const vector_index *x) {
    return x->header.format == FORMAT_GRAPH;
}

/* The space of the lists' points. */
vector_space index_point_space(const vector_index *x);
/* How many lists suit so many distinct vectors. */
uint32_t index_lists_for(const index_header *h, uint32_t vectors);

/* A header for checked options, without an entry. */
index_header index_header_for(const vector_options *options, uint32_t dimension, uint32_t bits,
                              uint32_t count);
uint64_t index_size(const index_header *header);
/* Gives a build's index fewer lists than it has room for, and moves the sections after them. */
void index_reduce_lists(vector_index *x, uint32_t list_count);
/* Points `x`, by its header, at the sections in `data`. */
void index_attach(vector_index *x, uint8_t *data);

/* Tells the control of finished rows; UPW_CANCELLED if it asks to stop. */
STATUS build_advance(const build_control *control, size_t rows, upw_error *err);

static inline uint32_t index_row(const vector_index *x, uint32_t id) {
    return x->rows ? x->rows[id] : id;
}

/* The first id, `from` or later, whose row is at least `row`; header.count if there is none. */
uint32_t index_seek(const vector_index *x, uint32_t from, uint32_t row);

static inline uint32_t index_level(const vector_index *x, uint32_t id) {
    return MIN(x->upper_starts[id + 1] - x->upper_starts[id], MAX_LEVEL);
}

static inline size_t index_width(const vector_index *x, uint32_t level) {
    return level ? x->header.m : 2 * x->header.m;
}

/* NULL if the id does not reach the level. */
static inline uint32_t *index_links(const vector_index *x, uint32_t id, uint32_t level) {
    if (level == 0) return x->links + id * index_width(x, 0);
    uint64_t list = (uint64_t)x->upper_starts[id] + level - 1;
    if (level > index_level(x, id) || list >= x->header.upper_lists) return NULL;
    return x->upper + list * x->header.m;
}

/* The next id with the same vector, or NO_ID. */
static inline uint32_t index_next_duplicate(const vector_index *x, uint32_t id) {
    uint32_t next = x->header.duplicate_count ? x->duplicates[id] : NO_ID;
    return next > id && next < x->header.count ? next : NO_ID;
}

#endif
