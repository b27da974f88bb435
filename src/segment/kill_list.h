/* Which rows of older fragments and SSTables hold the keys of a WAL entry or an SSTable. On a
 * remote store the writer stores this, so that a reader need not fetch keys and key indexes to find
 * the dead rows.
 *
 *   for each segment that was searched: u64 its key_index_identity, u32 a count, so many u32 rows
 *
 * It has every row with one of the keys, whether the writer saw that row as live, dead or deleted.
 * So it follows from files that never change, and no crash, ghost or lost write can make it wrong.
 * It says nothing of a segment that it does not name, such as one that was merged since.
 *
 * A WAL entry has it in its trailer (wal/entry.h), and an SSTable in a sidecar. */
#ifndef UPW_SEGMENT_KILL_LIST_H
#define UPW_SEGMENT_KILL_LIST_H

#include "lance/manifest.h"

/* Begins the rows of a segment, of which `count` must then be added. */
STATUS kill_list_add_segment(bytes *list, uint64_t identity, uint32_t count, upw_error *err);

static inline STATUS kill_list_add_row(bytes *list, uint32_t row, upw_error *err) {
    return bytes_append(list, &row, sizeof row, err);
}

/* Set the list, and zero the rest. */
typedef struct kill_list_reader {
    slice list;
    size_t next; /* Segments are found soonest in the order in which they were added. */
} kill_list_reader;

/* Gives the rows, as unaligned u32s. False if the list does not name the segment, is cut short, or
 * has a row that is not below `segment_rows`. */
bool kill_list_find(kill_list_reader *r, uint64_t identity, uint32_t segment_rows, slice *rows);

/* The sidecar of the SSTable with that dataset. It has the keys of the rows that are not in the
 * SSTable's deletion file. */
STATUS kill_list_store(store *st, const manifest *sstable, slice list, upw_error *err);
/* `*out` is NULL if it is missing or damaged. Otherwise all of it may be read. */
STATUS kill_list_load(store *st, const manifest *sstable, blob **out, upw_error *err);
/* The list within that, or an empty one. */
slice kill_list_of_sidecar(const blob *sidecar);

#endif
