/* Seeded random schemas and arrays of every type. A failed allocation fails the test, so make them
 * outside an allocation sweep. */
#ifndef UPW_TESTS_RANDOM_ROWS_H
#define UPW_TESTS_RANDOM_ROWS_H

#include "arrow/array.h"

#define TYPE_BIT(type) (UINT32_C(1) << (type))

/* Zeroed gives every leaf type, and nothing else. */
typedef struct random_types {
    unsigned depth;    /* How many lists, maps and structs may lie around a leaf. */
    uint32_t excluded; /* TYPE_BITs. */
    bool dictionaries;
} random_types;

/* Without ids. */
void random_field(uint64_t *state, const char *name, random_types types, field *out);
/* Columns c0, c1 and so on. Every field has an id, counted from 0, parents first. */
schema *random_schema(uint64_t *state, size_t columns, random_types types);

/* Valid rows that pass conform_check; for a batch, give a schema's root. Each level draws its own
 * share of nulls and of repeats. The rows use all the freedom of array.h: values lie under nulls,
 * and offsets start above 0. Floats include NaN and infinities, except in fixed lists. One
 * dictionary column has at most 12 distinct values in each call. */
array *random_array(uint64_t *state, const field *f, size_t length);

/* Fails the test, naming the first row that differs. */
void expect_same_rows(const array *a, const array *b);
/* Fails the test unless the array keeps the invariants of array.h for that type. */
void expect_valid_array(const field *f, const array *a);

#endif
