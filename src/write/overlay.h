/* One column of a merge-insert, when its rows name different parts of it.
 *
 * Say that {a: 1, b: 2} is stored, and a batch brings {a: 5} and then {c: 7} for that key. The new
 * value has `a` from the first row, `b` from the table and `c` from the second row. An overlay
 * notes for each target row, called a slot, which row of the batch last named each field. Memory is
 * in proportion to slots times fields, however many rows go to one slot. */
#ifndef UPW_WRITE_OVERLAY_H
#define UPW_WRITE_OVERLAY_H

#include "arrow/builder.h"

#define ORIGIN_STORED UINT32_MAX        /* No row has named it. */
#define ORIGIN_CLEARED (UINT32_MAX - 1) /* A row has made null a struct that holds it. */

/* Zeroed is safe to free. It borrows the field and the arrays. */
typedef struct overlay {
    const field *field;
    const array *values, *named; /* The batch's, and their mask (arrow/named.h). */
    uint32_t *origins;           /* For each slot: a row of the batch, or one of the above. */
    struct overlay *children;    /* NULL if a row that names it names all of it. */
} overlay;

STATUS overlay_init(overlay *o, const field *f, const array *values, const array *named,
                    size_t slots, upw_error *err);
void overlay_free(overlay *o);

/* Forgets the rows that were applied to the slot. */
void overlay_reset(overlay *o, uint32_t slot);
void overlay_apply(overlay *o, uint32_t slot, uint32_t row);
/* Whether the slot's value needs the stored one. */
bool overlay_reads_stored(const overlay *o, uint32_t slot);

/* Appends the slot's value. `stored` has its old one in row `at`, or is NULL. If that would leave a
 * null in a field that is not nullable, and `missing` is not NULL, `*missing` gets that field. */
STATUS overlay_append(const overlay *o, uint32_t slot, const array *stored, size_t at, builder *to,
                      const field **missing, upw_error *err);

#endif
