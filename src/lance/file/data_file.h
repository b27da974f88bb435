/* An open data file: its schema, and which column holds which field. Thread-safe. */
#ifndef UPW_LANCE_FILE_DATA_FILE_H
#define UPW_LANCE_FILE_DATA_FILE_H

#include "lance/file/stored_column.h"
#include "store/store.h"

enum { NO_COLUMN = -1 };

/* In the metadata of a file's schema: its JSON columns hold nothing but JSONB (arrow/jsonb.h). */
#define SOUND_JSON_KEY "upwell.sound_json"
/* Likewise: we wrote it with compression, and without that its rows would take this many bytes. */
#define PLAIN_BYTES_KEY "upwell.plain_bytes"

/* A field of the file's schema. They are kept depth first, so descendants follow their field. */
typedef struct stored_field {
    const field *field;
    /* The id that the table knows it by, which a manifest may set apart from the file's own.
     * NO_FIELD_ID if the table no longer uses it. */
    int32_t id;
    int32_t column; /* A member of a packed struct has the struct's. */
    struct stored_field *parent;
    uint32_t descendants;
    bool holds_values;               /* A leaf or a packed struct. */
    bool is_member;                  /* Within a packed struct or a blob. */
    _Atomic(stored_column *) opened; /* On first use. */
} stored_field;

/* Zeroed is safe to close. */
typedef struct data_file {
    char *name;
    container container;
    page_cache *cache; /* Borrowed. */
    uint64_t rows;
    schema *schema;
    bool has_sound_json;  /* It had SOUND_JSON_KEY, which `schema` leaves out. */
    uint64_t plain_bytes; /* From PLAIN_BYTES_KEY, likewise; or 0. */
    VEC(stored_field) fields;
    VEC(stored_field *) by_id; /* Those that have one, sorted. */
} data_file;

/* `ref` may be NULL. The file must be closed even after a failure. */
STATUS data_file_open(data_file *f, store *st, const char *path, const data_file_ref *ref,
                      page_cache *cache, upw_error *err);
void data_file_close(data_file *f);

/* NULL if the file does not hold that field. */
stored_field *data_file_find(const data_file *f, int32_t id);
/* The column of a field that holds values, valid while the file is open. */
STATUS data_file_column(data_file *f, stored_field *of, const stored_column **out, upw_error *err);

STATUS data_file_verify(data_file *f, upw_error *err);
STATUS data_file_describe(data_file *f, bytes *out, upw_error *err);

#endif
