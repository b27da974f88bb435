/* What a merge-insert has decided so far, and the rows that it makes. Only merge_insert.c uses it.
 *
 * No values move until the end. A slot stands for one target row, and records where its values
 * would come from: the columns that the batch has from the last source row applied to it, and the
 * others from the stored row or as nulls. A column that the rows name only in part has an overlay,
 * which records that for each of its fields. */
#ifndef UPW_WRITE_MERGE_INSERT_ROWS_H
#define UPW_WRITE_MERGE_INSERT_ROWS_H

#include "segment/memtable_keys.h"
#include "write/match.h"
#include "write/merge_insert.h"
#include "write/overlay.h"
#include "write/write_set.h"

/* The batch in the terms of one schema. Zeroed is safe to free. */
typedef struct source {
    const schema *schema;
    array *rows;
    array *named; /* NULL if rows are replaced whole. */
    bool *present;
    const field *missing; /* An absent column that is not nullable, if there is one. */
} source;

typedef struct slot {
    row_ref place;
    uint32_t source; /* The last row applied, or NO_ROW. */
    uint32_t next;   /* Another slot of the same group, or NO_ROW. */
    bool stored;     /* It began as the row at `place`. */
    bool inherits;   /* That row's values still show through. */
    bool live;
} slot;

typedef VEC(uint32_t) index_list;

typedef struct merge_insert {
    const merge_insert_request *request;
    const source *source;
    bool partial;
    write_set *out;
    matching matching;
    expr *update_if, *delete_if;
    VEC(slot) slots;     /* A group's first slot has the number of its first row. */
    overlay *overlays;   /* NULL, or one for each column, of which only some are in use. */
    index_list overlaid; /* Those columns. */
    /* The updates of this round: each slot and its source row. */
    index_list update_slots, update_rows;
    /* The stored rows that go: those that a new row supersedes, those that the batch deletes, and
     * those that it does not match. */
    row_refs replaced, removed;
    selected_rows unmatched;
} merge_insert;

/* What one column holds now in each of these slots. */
STATUS merge_insert_slot_values(const merge_insert *m, size_t position, const uint32_t *slots,
                                size_t count, array **out, upw_error *err);
/* Makes the row of each slot that the batch wrote, checks it, and adds it to the write set. */
STATUS merge_insert_add_rows(merge_insert *m, upw_error *err);
/* The error for a row of the batch that lacks the column at that position, or a field of it. */
STATUS merge_insert_refuse_missing(const merge_insert *m, size_t position, const field *missing,
                                   uint32_t row, const char *why, upw_error *err);

#endif
