/* Loading, building and storing the indexes of segments, whatever their kind (index/kind.h). */
#ifndef UPW_INDEXING_BUILDS_H
#define UPW_INDEXING_BUILDS_H

#include "snapshot/snapshot.h"

/* Opens the sidecars of one index in all the snapshot's segments, in one round trip. A search calls
 * it before the next two, which would open them one by one. */
STATUS indexes_open_all(const snapshot *s, const index_def *def, upw_error *err);

/* A sidecar's blocks are verified as they are read, so one may turn out to be damaged, or to have
 * been replaced, in the middle of a query. Work that uses indexes therefore runs in a loop:
 *
 *     index_retry retry = indexes_begin_work();
 *     do rc = work(); while (indexes_recover(&retry, snapshot, rc));
 *
 * The second call drops such indexes, so that they are opened or built again. */
typedef struct index_retry {
    uint64_t losses;
    unsigned tries;
} index_retry;
index_retry indexes_begin_work(void);
bool indexes_recover(index_retry *retry, const snapshot *s, upw_status rc);

/* The index as far as it has been built or stored, or NULL. It never waits for a build. */
STATUS indexes_find(const view *v, const index_def *def, built_index **out, upw_error *err);
/* For a kind that queries cannot do without: an index of all the view's rows, built now if need be,
 * or NULL if the view lacks the column. A definition without a name is one that the table does not
 * declare, and is never stored. */
STATUS indexes_cover(const view *v, const index_def *def, unsigned threads, built_index **out,
                     upw_error *err);
/* Builds and stores what one index lacks in any view, waiting for other threads' builds. */
STATUS indexes_build(const snapshot *s, const index_def *def, unsigned threads,
                     upw_progress progress, upw_error *err);
/* Brings a segment's stored indexes into its set, as before another segment takes the set over. */
STATUS indexes_load(const catalog *c, const view *v, upw_error *err);

/* A run of a new segment's rows: those of `from`, less `dropped`. */
typedef struct row_origin {
    view from;
    row_set *dropped;
} row_origin;

/* Builds and stores every declared index of a new fragment, before it is committed, from the
 * indexes of its origins where that is cheaper. Without origins it builds from the rows. */
STATUS indexes_derive(const catalog *c, const view *made, const row_origin *origins, size_t count,
                      const build_control *control, upw_error *err);
/* Stores, beside a segment that shares another's set, the indexes that already cover all its rows.
 */
STATUS indexes_store(const catalog *c, const view *v, upw_error *err);
/* Builds and stores every index of a new SSTable, which shares its memtable's set. It waits for no
 * build in the background. Without `control` it stores only those that are complete. */
STATUS indexes_flush(const catalog *c, const view *sstable, const build_control *control,
                     upw_error *err);
/* Has the indexes of all memtables cover all their rows. `at_rest` says that writes have paused. */
STATUS indexes_extend_memtables(const snapshot *s, bool at_rest, upw_error *err);
/* Does one piece of the other work that the snapshot's indexes lack, the most urgent first, and
 * says whether there was any. */
typedef enum {
    STEP_ON_DEMAND, /* Only for the files' indexes that a query has wanted, and for memtables. */
    STEP_USUAL,
    STEP_THOROUGH, /* Memtables' last rows count too, and it waits for other threads' builds. */
} step_scope;
STATUS indexes_step(const snapshot *s, step_scope scope, const build_control *control, bool *worked,
                    upw_error *err);
/* Opens every sidecar that is there. It builds nothing. */
STATUS indexes_open_stored(const snapshot *s, upw_error *err);
/* How many of the view's rows the index covers, as far as it has been opened or built. */
uint32_t indexes_coverage(const view *v, const index_def *def);
/* Slow, for tests and the simulator: UPW_CORRUPT unless every index that is in memory is intact. */
STATUS indexes_check(const snapshot *s, upw_error *err);

#endif
