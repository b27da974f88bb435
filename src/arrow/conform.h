/* Making a caller's rows fit a table.
 *
 * These casts exist. Each fails, naming the column and row, on a value that it would change:
 *
 *   null, or only nulls   anything
 *   integers, floats,     one another (floats round, unless they overflow)
 *     decimals
 *   strings               strings, binary, temporal types, decimals
 *   binary                binary of any kind, strings
 *   strings, binary       JSON, if they hold JSON text or JSONB; UUIDs
 *   booleans, numbers     JSON
 *   JSON, UUIDs           strings
 *   dates, timestamps     one another, in any unit and zone (time_zone.h)
 *   times; durations      other units
 *   lists and maps        one another, item by item; a fixed list or vector checks the length
 *   structs               by the children's names; an absent child becomes null
 *
 * conform_batch also rounds, and takes more (cast.h). Whatever already has the right type is
 * shared, not copied. */
#ifndef UPW_ARROW_CONFORM_H
#define UPW_ARROW_CONFORM_H

#include "arrow/array.h"

enum {
    /* An absent column becomes null even if it is not nullable, for the caller to fill in. */
    CONFORM_ALLOW_ABSENT = 1,
    /* Leaves out conform_check, for rows that will be conformed again. */
    CONFORM_CAST_ONLY = 2,
};

/* `from` and `to` are roots of schemas. Matches columns by name (field_resolve_child), refuses
 * unknown and doubled ones, casts, and applies conform_check. Absent nullable columns become null.
 * `present` is NULL, or gets a flag for each column of `to`. Rows count from 0 in messages. */
STATUS conform_batch(const field *from, const array *batch, const field *to, unsigned flags,
                     bool *present, array **out, upw_error *err);

/* The same with a mask (named.h) in the terms of `to`. What a row leaves out may be null in any
 * field, and a column that every row leaves out is not `present`. */
STATUS conform_named(const field *from, const array *batch, const field *to, unsigned flags,
                     const array *named, bool *present, array **out, upw_error *err);

/* The cast alone. Messages call the column by `to`'s name. */
STATUS array_cast(const field *from, const array *a, const field *to, array **out, upw_error *err);

/* The same for rows that a table holds, between the forms of extension.h. No value is refused for
 * not being JSON: jsonb_mend says what becomes of it, and a column of text is left as it is. */
STATUS array_cast_stored(const field *from, const array *a, const field *to, array **out,
                         upw_error *err);

/* Refuses, in one column, a null in a non-nullable field at any depth (unless something that holds
 * it is null), and a null, NaN or infinite item in a non-null float vector at the top. */
STATUS conform_check(const field *f, const array *a, upw_error *err);

#endif
