/* Keeping the MemWAL's details in the manifest in step with the indexes that LanceDB builds,
 * replaces and drops. lance/maintained.h has the rules. */
#ifndef UPW_COMMIT_MEM_WAL_DETAILS_H
#define UPW_COMMIT_MEM_WAL_DETAILS_H

#include "commit/committer.h"

/* Commits whatever the details lack for LanceDB's sake, if anything. */
STATUS mem_wal_details_update(committer *cm, upw_error *err);
/* Stops keeping SSTables for the strict indexes, until LanceDB has optimised them. */
STATUS release_strict_indexes(committer *cm, upw_error *err);

#endif
