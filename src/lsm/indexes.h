/* The vector, text and scalar indexes of segments: loading, building and storing them. */
#ifndef UPW_LSM_INDEXES_H
#define UPW_LSM_INDEXES_H

#include "index/scalar/scalar_index.h"
#include "index/scalar/zone_map.h"
#include "lsm/snapshot.h"

/* What has been built over one run of rows, by field id and options. Thread-safe. */
STATUS index_set_new(index_set **out, upw_error *err);
/* Both accept NULL. */
index_set *index_set_ref(index_set *set);
void index_set_unref(index_set *set);

/* An index over the first rows of a segment, which may be more than a view has. Immutable. */
typedef struct built_index {
    refcount refs;
    uint32_t rows;
    vector_index *vector;
    buffer *scalar_owner;
    slice scalar_bytes; /* What the next two lie in. */
    scalar_index scalar;
    zone_map zones;
    size_t part_count;
    text_part *parts[];
} built_index;

/* Accepts NULL. */
void built_index_unref(const built_index *index);

/* The index as far as it has been built or stored, or NULL. It never waits for a build. */
STATUS indexes_find(const view *v, const index_def *def, built_index **out, upw_error *err);
/* A text index of all the view's rows, built now if need be, or NULL if it lacks the column. A
 * definition without a name is one that the table does not declare, and is never stored. */
STATUS indexes_text(const view *v, const index_def *def, unsigned threads, built_index **out,
                    upw_error *err);
/* Builds and stores what one index lacks in any view, waiting for other threads' builds. */
STATUS indexes_build(const snapshot *s, const index_def *def, unsigned threads,
                     upw_progress progress, upw_error *err);
/* Brings a segment's stored indexes into its set, as before another segment takes the set over. */
STATUS indexes_load(const catalog *c, const view *v, upw_error *err);

/* A run of a new segment's rows: those of `from`, less `dropped`. */
typedef struct index_origin {
    const view *from;
    const row_set *dropped;
} index_origin;

/* Builds and stores every declared index of a new fragment, before it is committed, from the
 * indexes of its origins where that is cheaper. Without origins it builds from the rows. */
STATUS indexes_derive(const catalog *c, const view *made, const index_origin *origins, size_t count,
                      const build_control *control, upw_error *err);
/* Stores, beside a segment that shares another's set, the indexes that already cover all its rows.
 */
STATUS indexes_store(const catalog *c, const view *v, upw_error *err);
/* Does one piece of the indexing that the snapshot lacks, the most urgent first, and says whether
 * there was any. With `thorough`, even a memtable's last few rows count. */
STATUS indexes_step(const snapshot *s, bool thorough, const build_control *control, bool *worked,
                    upw_error *err);
/* How many of the view's rows the index covers. It builds nothing. */
uint32_t indexes_coverage(const view *v, const index_def *def);

#endif
