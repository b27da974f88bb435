/* The rows of a batch, grouped by their values in some columns. A row with a null in one of those
 * equals no other. */
#ifndef UPW_WRITE_GROUPS_H
#define UPW_WRITE_GROUPS_H

#include "arrow/array.h"
#include "segment/memtable_keys.h"

/* A group is named by its first row. Zeroed is safe to free. */
typedef struct groups {
    array *const *columns; /* Borrowed. */
    size_t column_count, count;
    uint32_t *first; /* For each row, the first of its group. */
    uint32_t *next;  /* For each row, the next of its group, or NO_ROW. */
    uint32_t *table; /* Open addressing: first rows, or NO_ROW. */
    size_t mask;
} groups;

/* Whether a column of that type can be grouped by. */
bool groups_take_type(const field *f);
/* There is at least one column. */
STATUS groups_init(groups *g, array *const *columns, size_t column_count, upw_error *err);
void groups_free(groups *g);
/* The group that has the values of a row of other columns of the same types, or NO_ROW. */
uint32_t groups_find(const groups *g, array *const *columns, size_t row);

#endif
