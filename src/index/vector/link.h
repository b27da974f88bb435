/* The second half of a build: HNSW's insertion and neighbour selection. Several linkers may work on
 * one graph at once: a list is changed only under its node's lock, and is read without. Everything
 * else, the entry node included, is fixed while they do. */
#ifndef UPW_INDEX_VECTOR_LINK_H
#define UPW_INDEX_VECTOR_LINK_H

#include "base/thread.h"
#include "index/vector/walk.h"

enum { LINK_LOCKS = 1024 };

/* One thread's tools. Zeroed is safe to free. */
typedef struct linker {
    const vector_index *index;
    const code_table *table; /* The codes that distances between nodes are taken from. */
    mutex *locks;            /* LINK_LOCKS of them, shared. */
    quantiser subject, other;
    walker walker;
    uint32_t *ids; /* The candidates that neighbours are being selected from, */
    float *costs;  /* their distances from the node that is to link to them, */
    float *gaps;   /* and from the last one chosen. */
} linker;

STATUS linker_init(linker *l, const vector_space *space, const vector_index *x,
                   const code_table *table, mutex *locks, upw_error *err);
void linker_free(linker *l);

/* Searches for the node's neighbours, and links it with them on each of its levels. */
void link_insert(linker *l, uint32_t id);

/* An earlier graph whose links are carried over. */
typedef struct old_graph {
    const vector_index *index;
    uint32_t *moved; /* For each of its ids: the node that it becomes, or NO_ID. */
} old_graph;

/* Copies the links between nodes that are kept. Finish this for all before repairing any. */
void link_copy(const vector_index *x, const old_graph *d, uint32_t old_id);
/* Makes up for the neighbours that a kept node has lost. */
void link_repair(linker *l, const old_graph *d, uint32_t old_id);

/* Adds a link to each of the `nodes` that level 0 does not lead to from the entry. Runs alone. */
STATUS link_unreachable(linker *l, const uint64_t *nodes, const build_control *control,
                        upw_error *err);

#endif
