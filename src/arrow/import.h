/* Arrays from outside, by the C Data Interface or IPC: checking them, and bringing them into the
 * form of array.h.
 *
 * Arrow can lay out the same strings plainly, as views, as a dictionary or in runs. The engine has
 * only the plain layout. So a field says what a column holds, and an import_encoding beside it says
 * which layout has to be decoded. */
#ifndef UPW_ARROW_IMPORT_H
#define UPW_ARROW_IMPORT_H

#include "arrow/array.h"

#define FIELD_ID_KEY "lance:field_id"

typedef enum {
    IMPORT_PLAIN,
    IMPORT_VIEWS, /* String and binary views. */
    IMPORT_LIST_VIEWS,
    IMPORT_NARROW_DECIMAL, /* decimal32 and decimal64. */
    IMPORT_DICTIONARY,
    IMPORT_RUN_ENDS,
} import_layout;

/* Zeroed is safe to free. */
typedef struct import_encoding {
    import_layout kind;
    type_id integer;       /* The type of the indices, the run ends or a narrow decimal. */
    int64_t dictionary_id; /* In IPC. */
    unsigned wrappers;     /* How many dictionaries and runs of the same field lie around it. */
    /* One for each of the field's children. A dictionary and runs have just one, for their values,
     * which the same field describes. */
    struct import_encoding *children;
    size_t child_count;
} import_encoding;

typedef struct import_schema {
    schema *schema;
    import_encoding root;
} import_schema;

void import_encoding_free(import_encoding *e);
void import_schema_free(import_schema *s);

/* For reading types. */

/* Counts the children of a field against UPW_MAX_FIELDS and UPW_MAX_NESTING. `depth` is 0 for a
 * schema's root. */
STATUS import_count_fields(size_t count, size_t depth, size_t *fields_seen, upw_error *err);
/* Counts them, and gives both `f` and `e` that many zeroed children. */
STATUS import_add_children(field *f, import_encoding *e, size_t count, size_t depth,
                           size_t *fields_seen, upw_error *err);
/* Makes `*e` a dictionary or runs, and moves it on to the encoding of their values. */
STATUS import_wrap(field *f, import_encoding **e, import_layout kind, type_id integer,
                   upw_error *err);
/* Refuses text that is not UTF-8 or that holds a NUL. */
STATUS import_copy_text(slice text, const char *what, char **out, upw_error *err);
/* Sets f->id for FIELD_ID_KEY, and otherwise adds to f->meta. */
STATUS import_add_metadata(field *f, slice key, slice value, upw_error *err);
/* Sets the type for a decimal of 32, 64, 128 or 256 bits. */
STATUS import_set_decimal(field *f, import_encoding *e, int32_t bits, upw_error *err);
/* Checks one field's parameters and the number of its children, recognises its extension, and makes
 * a map's entries and keys non-null. */
STATUS import_finish_type(field *f, upw_error *err);
/* UPW_UNSUPPORTED, for a type such as "union". */
STATUS import_refuse_type(const char *name, upw_error *err);
/* Puts the field's name before the message if `rc` is a failure, and returns `rc`. */
STATUS import_name_field(upw_status rc, const char *name, size_t depth, upw_error *err);

/* For reading rows. */

/* What an ArrowArray's private_data points to when IPC made it, and so knows more. */
typedef struct import_extent {
    const size_t *sizes;     /* Of each buffer. */
    buffer *const *owners;   /* Of each buffer. */
    const array *dictionary; /* In place of ArrowArray.dictionary. */
} import_extent;

typedef struct import_source {
    buffer *owner; /* Keeps every buffer alive. If it is NULL, arrays have extents. */
    /* Bytes that decoding may still produce. A few bytes of runs can stand for terabytes. */
    size_t allowance;
} import_source;

#define IMPORT_DEFAULT_ALLOWANCE ((size_t)4 << 30)

/* How many an ArrowArray has, not counting the data buffers of views. */
size_t import_buffer_count(const field *f, const import_encoding *e);
size_t import_child_count(const field *f, const import_encoding *e);

/* Errors name the column, and the row or item. */
STATUS import_array(import_source *source, const field *f, const import_encoding *e,
                    const struct ArrowArray *from, array **out, upw_error *err);
/* The same for a batch, whose rows may not be null. */
STATUS import_record_batch(import_source *source, const import_schema *type,
                           const struct ArrowArray *from, array **out, upw_error *err);
STATUS import_charge(import_source *source, size_t count, size_t size, upw_error *err);

#endif
