/* Types, fields and schemas: Arrow's logical types, with Lance's field ids. */
#ifndef UPW_ARROW_SCHEMA_H
#define UPW_ARROW_SCHEMA_H

#include "base/buffer.h"

typedef enum {
    TYPE_NULL,
    TYPE_BOOL,
    TYPE_INT8,
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_UINT8,
    TYPE_UINT16,
    TYPE_UINT32,
    TYPE_UINT64,
    TYPE_FLOAT16,
    TYPE_FLOAT32,
    TYPE_FLOAT64,
    TYPE_DECIMAL128,
    TYPE_DECIMAL256,
    TYPE_DATE32,
    TYPE_DATE64,
    TYPE_TIME32,
    TYPE_TIME64,
    TYPE_TIMESTAMP,
    TYPE_DURATION,
    TYPE_FIXED_BINARY,
    TYPE_STRING,
    TYPE_LARGE_STRING,
    TYPE_BINARY,
    TYPE_LARGE_BINARY,
    TYPE_LIST,
    TYPE_LARGE_LIST,
    TYPE_MAP,
    TYPE_FIXED_LIST,
    TYPE_STRUCT,
} type_id;

/* How a type lies in memory (array.h). */
typedef enum {
    LAYOUT_NULL,
    LAYOUT_BITS,
    LAYOUT_FIXED,
    LAYOUT_VARIABLE,
    LAYOUT_LIST,
    LAYOUT_FIXED_LIST,
    LAYOUT_STRUCT,
} type_layout;

typedef enum { UNIT_SECOND, UNIT_MILLI, UNIT_MICRO, UNIT_NANO } time_unit;

/* The extension types that the engine knows (extension.h). */
typedef enum { EXTENSION_NONE, EXTENSION_JSON, EXTENSION_UUID } extension_id;

enum { UUID_BYTES = 16 };

typedef struct metadata_entry {
    char *key;
    char *value; /* Any bytes, followed by a NUL. */
    size_t value_size;
} metadata_entry;
typedef VEC(metadata_entry) metadata;

enum { NO_FIELD_ID = -1 };

/* A field owns its strings and children. Zeroed is safe to free. */
typedef struct field {
    char *name;
    int32_t id; /* NO_FIELD_ID if it has none. Travels as "lance:field_id", never in `meta`. */
    type_id type;
    bool nullable;
    int32_t size;             /* Bytes of a fixed binary; items of a fixed list. */
    int32_t precision, scale; /* Decimals. */
    time_unit unit;           /* Times, timestamps and durations. */
    char *zone;               /* Timestamps; NULL without one. */
    /* Not TYPE_NULL for a dictionary column, and then `type` is that of its values. Arrays always
     * hold the plain values: a dictionary is undone on the way in and made on the way out. */
    type_id dictionary_index;
    bool dictionary_ordered;
    bool keys_sorted; /* Maps. */
    /* Set on a key column of a caller's batch whose builder dropped digits, as when 10:00:00.5 goes
     * into a column of seconds. The rows can be written, but a lookup or a delete would hit the key
     * 10:00:00, which the caller did not give. */
    bool was_rounded;
    int32_t key_position; /* Place in the primary key, from 1; 0 outside it. */
    extension_id extension;
    metadata meta;
    /* One for the lists; one struct of key and value for a map. */
    struct field *children;
    size_t child_count;
    struct name_index *names; /* Of the children, or NULL. So rename one by field_rename_child. */
} field;

/* Immutable once shared. The columns are the children of a nameless, non-null struct, whose
 * metadata is the schema's; a batch of rows is a struct array of that type. */
typedef struct schema {
    refcount refs;
    field root;
    _Atomic(struct schema *) shown; /* What schema_shown gave, or NULL. Owned unless it is this. */
} schema;

static inline type_layout layout_of(type_id t) {
    if (t > TYPE_BOOL && t <= TYPE_FIXED_BINARY) return LAYOUT_FIXED;
    if (t >= TYPE_STRING && t <= TYPE_LARGE_BINARY) return LAYOUT_VARIABLE;
    if (t >= TYPE_LIST && t <= TYPE_MAP) return LAYOUT_LIST;
    if (t == TYPE_FIXED_LIST) return LAYOUT_FIXED_LIST;
    if (t == TYPE_STRUCT) return LAYOUT_STRUCT;
    return t == TYPE_BOOL ? LAYOUT_BITS : LAYOUT_NULL;
}

static inline bool type_is_signed(type_id t) {
    return t >= TYPE_INT8 && t <= TYPE_INT64;
}
static inline bool type_is_unsigned(type_id t) {
    return t >= TYPE_UINT8 && t <= TYPE_UINT64;
}
static inline bool type_is_integer(type_id t) {
    return t >= TYPE_INT8 && t <= TYPE_UINT64;
}
static inline bool type_is_float(type_id t) {
    return t >= TYPE_FLOAT16 && t <= TYPE_FLOAT64;
}
static inline bool type_is_decimal(type_id t) {
    return t == TYPE_DECIMAL128 || t == TYPE_DECIMAL256;
}
static inline bool type_is_temporal(type_id t) {
    return t >= TYPE_DATE32 && t <= TYPE_DURATION;
}
static inline bool type_is_string(type_id t) {
    return t == TYPE_STRING || t == TYPE_LARGE_STRING;
}

/* Whether its offsets have 64 bits. */
static inline bool type_is_large(type_id t) {
    return t == TYPE_LARGE_STRING || t == TYPE_LARGE_BINARY || t == TYPE_LARGE_LIST;
}

/* As JSONB or as text. */
static inline bool field_is_json(const field *f) {
    return f->extension == EXTENSION_JSON;
}

static inline bool field_is_jsonb(const field *f) {
    return f->extension == EXTENSION_JSON && f->type == TYPE_LARGE_BINARY;
}

/* A name that two of its children share, or NULL. */
STATUS field_repeated_name(const field *parent, const char **out, upw_error *err);
/* A fixed list of one or more float16, float32, float64 or uint8. */
bool field_is_vector(const field *f);
/* What array.width is for this field. */
uint32_t field_width(const field *f);
/* The bytes that every row takes in fixed-width values, even a null. At most UINT32_MAX. */
uint64_t field_fixed_bytes(const field *f);

/* NULL if absent. */
const char *metadata_get(const metadata *m, const char *key);
STATUS metadata_set(metadata *m, const char *key, slice value, upw_error *err);
void metadata_remove(metadata *m, const char *key);
STATUS metadata_copy(const metadata *from, metadata *to, upw_error *err);
void metadata_free(metadata *m);

/* A field without an id, parameters or children. */
STATUS field_init(field *f, const char *name, type_id type, bool nullable, upw_error *err);
STATUS field_copy(const field *from, field *to, upw_error *err);
/* Moves `child` to the end of the children; on failure it is freed. Leaves it zeroed. */
STATUS field_add_child(field *parent, field *child, upw_error *err);
void field_remove_child(field *parent, size_t index);
STATUS field_rename_child(field *parent, size_t index, const char *name, upw_error *err);
void field_free(field *f);
/* The position of a direct child, or -1. */
ptrdiff_t field_child_named(const field *parent, const char *name);
ptrdiff_t field_child_with_id(const field *parent, int32_t id);
/* The descendant with that id at any depth, or NULL. */
const field *field_find_id(const field *parent, int32_t id);
/* Finds the child that a user means: the exact name, else the only one that differs just in case.
 * Otherwise UPW_INVALID, with a message that suggests the nearest name. */
STATUS field_resolve_child(const field *parent, const char *name, size_t *index, upw_error *err);
/* Same type at every depth, struct children's names included. Ignores its own name, and ids,
 * nullability, metadata, dictionary encoding and the names of list items throughout. Of extensions
 * only JSONB counts, as its bytes are not those of the value that it stands for. */
bool field_same_type(const field *a, const field *b);

/* The type as users write it: "int64", "vector(384)", "list<struct<a: string>>". */
typedef struct type_name {
    char text[160];
} type_name;
type_name field_type_name(const field *f);

/* A schema without columns, to be filled in before it is shared. */
STATUS schema_new(schema **out, upw_error *err);
STATUS schema_copy(const schema *from, schema **out, upw_error *err);
/* A schema with a copy of a nameless, non-null struct. */
STATUS schema_of_root(const field *root, schema **out, upw_error *err);
/* Both accept NULL. */
schema *schema_ref(const schema *s);
void schema_unref(const schema *s);

#endif
