/* Arrays from outside, by the C Data Interface or IPC: checking them, and bringing them into the
 * form of array.h. A field says what a column holds; an `encoding` beside it says how it arrives.
 */
#ifndef UPW_ARROW_FOREIGN_H
#define UPW_ARROW_FOREIGN_H

#include "arrow/array.h"

#define FIELD_ID_KEY "lance:field_id"

typedef enum {
    ARRIVES_PLAIN,
    ARRIVES_AS_VIEWS, /* String and binary views. */
    ARRIVES_AS_LIST_VIEWS,
    ARRIVES_NARROW, /* decimal32 and decimal64. */
    ARRIVES_AS_DICTIONARY,
    ARRIVES_AS_RUNS,
} arrival;

/* Zeroed is safe to free. */
typedef struct foreign_encoding {
    arrival kind;
    type_id integer;       /* The type of the indices, the run ends or a narrow decimal. */
    int64_t dictionary_id; /* In IPC. */
    unsigned wrappers;     /* How many dictionaries and runs of the same field lie around it. */
    /* One for each of the field's children. A dictionary and runs have just one, for their values,
     * which the same field describes. */
    struct foreign_encoding *children;
    size_t child_count;
} foreign_encoding;

typedef struct foreign_schema {
    schema *schema;
    foreign_encoding root;
} foreign_schema;

void foreign_encoding_free(foreign_encoding *e);
void foreign_schema_free(foreign_schema *s);

/* For reading types. */

/* Counts the children of a field against UPW_MAX_FIELDS and UPW_MAX_NESTING. `depth` is 0 for a
 * schema's root. */
STATUS foreign_count_fields(size_t count, size_t depth, size_t *fields_seen, upw_error *err);
/* Counts them, and gives both `f` and `e` that many zeroed children. */
STATUS foreign_add_children(field *f, foreign_encoding *e, size_t count, size_t depth,
                            size_t *fields_seen, upw_error *err);
/* Makes `*e` a dictionary or runs, and moves it on to the encoding of their values. */
STATUS foreign_wrap(field *f, foreign_encoding **e, arrival kind, type_id integer, upw_error *err);
/* Refuses text that is not UTF-8 or that holds a NUL. */
STATUS foreign_copy_text(slice text, const char *what, char **out, upw_error *err);
/* Sets f->id for FIELD_ID_KEY, and otherwise adds to f->meta. */
STATUS foreign_add_metadata(field *f, slice key, slice value, upw_error *err);
/* Sets the type for a decimal of 32, 64, 128 or 256 bits. */
STATUS foreign_set_decimal(field *f, foreign_encoding *e, int32_t bits, upw_error *err);
/* Checks one field's parameters and the number of its children, recognises its extension, and makes
 * a map's entries and keys non-null. */
STATUS foreign_finish_type(field *f, upw_error *err);
/* UPW_UNSUPPORTED, for a type such as "union". */
STATUS foreign_refuse_type(const char *name, upw_error *err);
/* Puts the field's name before the message if `rc` is a failure, and returns `rc`. */
STATUS foreign_name_field(upw_status rc, const char *name, size_t depth, upw_error *err);

/* For reading rows. */

/* What an ArrowArray's private_data points to when IPC made it, and so knows more. */
typedef struct foreign_extent {
    const size_t *sizes;     /* Of each buffer. */
    buffer *const *owners;   /* Of each buffer. */
    const array *dictionary; /* In place of ArrowArray.dictionary. */
} foreign_extent;

typedef struct foreign_source {
    buffer *owner;    /* Keeps every buffer alive. If it is NULL, arrays have extents. */
    size_t allowance; /* Bytes that undoing encodings may still produce. */
} foreign_source;

#define FOREIGN_DEFAULT_ALLOWANCE ((size_t)4 << 30)

/* How many an ArrowArray has, not counting the data buffers of views. */
size_t foreign_buffer_count(const field *f, const foreign_encoding *e);
size_t foreign_child_count(const field *f, const foreign_encoding *e);

/* Errors name the column, and the row or item. */
STATUS foreign_import(foreign_source *source, const field *f, const foreign_encoding *e,
                      const struct ArrowArray *from, array **out, upw_error *err);
/* The same for a batch, whose rows may not be null. */
STATUS foreign_import_batch(foreign_source *source, const foreign_schema *type,
                            const struct ArrowArray *from, array **out, upw_error *err);
STATUS foreign_spend(foreign_source *source, size_t count, size_t size, upw_error *err);

#endif
