/* Rows in a MemWAL that the table no longer refers to.
 *
 * That comes about in two ways. LanceDB 0.40 unsets a write spec without a checkpoint. And Upwell
 * 0.1.0 kept its log in `_mem_wal` even where Lance 15 had given the spec a directory of its own,
 * so that each side acknowledged rows which the other never read. 0.1.0 then recorded its
 * compactions as that spec's progress, which hides LanceDB's SSTables of the same generations.
 *
 * A survey finds both, and a rescue (repair/rescue.h) mends them. Rows that an overwrite or a
 * restore left behind are meant to be gone, and do not count. */
#ifndef UPW_FOLLOW_STRAY_H
#define UPW_FOLLOW_STRAY_H

#include "follow/follower.h"

typedef struct stray_mem_wal {
    mem_wal_directory directory;
    shard_list shards;
    manifest *record; /* The version that has its compaction progress, or NULL. */
    bool has_rows;    /* That the base table lacks, and should have. */
    bool discarded;   /* By an overwrite or a restore. */
} stray_mem_wal;

/* Zeroed is safe to free. */
typedef struct stray_survey {
    VEC(stray_mem_wal) found; /* Every MemWAL but the table's own. */
    bool has_rows;
    /* The table's progress is that of `_mem_wal`, not of its own MemWAL. */
    bool misplaced_progress;
} stray_survey;

STATUS stray_survey_take(store *st, const manifest *latest, stray_survey *out, upw_error *err);
void stray_survey_free(stray_survey *s);
/* Describes what is wrong, in one sentence, and gives the directory concerned. NULL if all is well.
 */
const mem_wal_directory *stray_survey_problem(const stray_survey *s, const manifest *latest,
                                              upw_error *problem);

/* On opening, and when the write spec changes. Under a spec, stray rows are UPW_CORRUPT, since
 * reads would miss them and writes could bury them. A table without one is what its user asked for,
 * so there they are only logged. */
STATUS stray_rows_check(follower *f, const catalog *c, upw_error *err);
/* Before a write. A delete of a stray row's key would find nothing, and a rescue would undo it. */
STATUS stray_rows_refuse_write(follower *f, const catalog *c, upw_error *err);

#endif
