/* Types and schemas as users write them.
 *
 *   schema := column ("," column)*
 *   column := name [":"] type ["not null" | "null"] ["primary key"]
 *   name   := word | `any text, with `` for a backtick` | "the same, in double quotes"
 *   type   := null | bool | int8..int64 | uint8..uint64 | float16 | float32 | float64
 *           | decimal(P[, S]) | decimal256(P[, S]) | date32 | date64 | time32(U) | time64(U)
 *           | timestamp(U[, ZONE]) | duration(U) | string | large_string | binary | large_binary
 *           | fixed_binary(N) | vector(N[, type]) | list<item> | large_list<item>
 *           | fixed_list<item, N> | map<type, item> | struct<column, ...>
 *           | dictionary<index type, type> | json | uuid
 *   item   := type ["not null"]
 *   U      := s | ms | us | ns
 *
 * Keywords ignore case. SQL's and pyarrow's usual names are accepted too (bigint, text, utf8,
 * double, time, date, T[] and so on). */
#ifndef UPW_ARROW_TYPE_TEXT_H
#define UPW_ARROW_TYPE_TEXT_H

#include "arrow/schema.h"

/* Fields get no ids. "primary key" sets key_position, in the order written, and implies not null.
 * An error gives the position in the text. */
STATUS schema_parse(const char *text, schema **out, upw_error *err);
/* One `item`, as a field of that name. */
STATUS field_parse(const char *name, const char *type, field *out, upw_error *err);
/* Whether the text names the field's type, in the sense of field_same_type. */
STATUS field_is_of_type(const field *f, const char *type, bool *out, upw_error *err);

/* Appends field_type_name without its limit, and leaves a NUL after the text. */
STATUS field_type_format(const field *f, bytes *to, upw_error *err);

/* "int64", "list": without parameters. */
const char *type_keyword(type_id type);
/* "s", "ms", "us" or "ns". */
const char *time_unit_name(time_unit unit);

#endif
