/* Upwell: streaming upserts and deletes into Lance tables, searchable at once.
 *
 * Read this first.
 *
 * Errors. A call that can fail returns a upw_status and describes the failure in `err`, which may
 * be NULL. Go by the status: after a success `err` means nothing. Outputs are set only on success.
 * A write that fails has written nothing, unless its status is UPW_OUTCOME_UNKNOWN or its message
 * names the shards that did commit.
 *
 * Options. An option struct starts with its size, and zero means the default in every field:
 *
 *     upw_query query = {.struct_size = sizeof query, .where = "price < 20"};
 *
 * NULL stands for all defaults. Structs only ever grow at the end, so old programs keep working.
 *
 * Ownership. Arguments are borrowed for the call unless it says otherwise. What a call hands out
 * is the caller's to free, and stays valid after its table is closed. Every _free accepts NULL.
 *
 * Threads. Tables, schemas and batches may be shared between threads. A builder, a cursor and an
 * IPC reader or writer belong to one thread at a time.
 *
 * Processes. Any number of processes may read and write a table at once (docs/many-writers.md).
 * After a fork the child must open its own handle; an inherited one gives UPW_CLOSED.
 *
 * Files. They are memory-mapped, and Upwell never changes one in place. If something else cuts one
 * short, the handles that have it mapped give UPW_CORRUPT from then on. For that the library
 * installs a handler for SIGBUS, which passes on the signals that are not about its files; a
 * handler that the program installs later must do the same. A scan's batches share the file's
 * pages, so in one that was handed out earlier the lost bytes read as zeros.
 *
 * All text is UTF-8. */
#ifndef UPWELL_H
#define UPWELL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UPW_VERSION "0.2.0"

#define UPW_API __attribute__((visibility("default")))
#define UPW_MUST_USE __attribute__((warn_unused_result))
#define UPW_CALL UPW_API UPW_MUST_USE upw_status

/* Arrow's C data and stream interfaces, whose layout Apache Arrow fixes. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4
struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};
struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE
struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

/* ---- Basics ---------------------------------------------------------------------------------- */

typedef enum upw_status {
    UPW_OK = 0,
    UPW_INVALID = 1,          /* Bad input. Nothing was written; fix the input. */
    UPW_NOT_FOUND = 2,        /* No such table, version, index or file. */
    UPW_EXISTS = 3,           /* The thing to be created is already there. */
    UPW_UNSUPPORTED = 4,      /* Well formed, but a feature that Upwell does not implement. */
    UPW_LIMIT = 5,            /* Beyond a stated limit (UPW_MAX_*). */
    UPW_NO_MEMORY = 6,        /* An allocation failed. */
    UPW_IO = 7,               /* The store failed, and the operation did not happen. */
    UPW_CORRUPT = 8,          /* A file is damaged, and the message names it. See upw_repair. */
    UPW_BUSY = 9,             /* A repair, drop, clean-up or 0.1.0 writer is in the way. */
    UPW_FENCED = 10,          /* Another writer took the shard. Close the writers to claim again. */
    UPW_CONFLICT = 11,        /* Other commits kept winning the race. Retry. */
    UPW_OUTCOME_UNKNOWN = 12, /* The write may or may not be stored. Read to find out. */
    UPW_EXPIRED = 13,         /* The snapshot's files were cleaned up. Run the query again. */
    UPW_CANCELLED = 14,       /* A upw_interrupt or upw_progress asked to stop. */
    UPW_CLOSED = 15           /* The handle was inherited across a fork. */
} upw_status;

typedef struct upw_error {
    upw_status code;
    char message[1020];
} upw_error;

#define UPW_MAX_FIELDS 16384            /* Columns of a table, nested ones included. */
#define UPW_MAX_NESTING 32              /* Depth of a column's type. */
#define UPW_MAX_DIMENSION 65536         /* Items of a searched vector. */
#define UPW_MAX_KEY_COLUMNS 16          /* Columns of a primary key. */
#define UPW_MAX_BUCKETS 1024            /* Buckets of a write spec. */
#define UPW_MAX_VALUE_BYTES (1 << 29)   /* Bytes of one column in one row. */
#define UPW_MAX_BATCH_ROWS (1 << 30)    /* Rows of one batch. */
#define UPW_MAX_WRITE_BYTES (1 << 30)   /* Bytes of values sent to one shard. */
#define UPW_MAX_FILTER_BYTES (64 << 20) /* Text of an expression. */
#define UPW_MAX_FILTER_NESTING 200      /* Depth of an expression. */
#define UPW_MAX_JSON_BYTES (255 << 20)  /* One value of a JSON column, as it is stored. */
#define UPW_MAX_JSON_NESTING 1000       /* Depth of its arrays and objects. */

/* The release of the library, which may be later than the header's UPW_VERSION. */
UPW_API const char *upw_version(void);
/* "invalid", "not_found" and so on. */
UPW_API const char *upw_status_name(upw_status status);
/* Frees text or a struct that a call handed out. */
UPW_API void upw_free(void *memory);

typedef struct upw_allocator {
    void *(*allocate)(size_t bytes); /* Aligned as malloc's is. */
    void *(*reallocate)(void *memory, size_t bytes);
    void (*release)(void *memory);
} upw_allocator;

/* Replaces malloc for the whole library; NULL restores it. Call it before anything else. */
UPW_API void upw_set_allocator(const upw_allocator *allocator);

/* Told of the work done by a long call, one report at a time but from any thread. Returning false
 * stops the call with UPW_CANCELLED. */
typedef struct upw_progress {
    bool (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
} upw_progress;

/* Stops calls early, for Ctrl-C, a deadline or a client that has gone. Between blocks of work, and
 * while it waits for its turn, a call asks `requested`, and on true fails with UPW_CANCELLED.
 * It is asked often, so it must be quick; it is asked on the calling thread only, and must not call
 * Upwell.
 *
 * A cancelled write has written nothing; once a write has begun to commit, it finishes. Cancelled
 * maintenance keeps the steps that it completed. A cancelled upw_cursor_next can be repeated. */
typedef struct upw_interrupt {
    bool (*requested)(void *context);
    void *context;
} upw_interrupt;

/* Applies to every later call from this thread, on any table. NULL removes it. */
UPW_API void upw_set_interrupt(const upw_interrupt *interrupt);

/* ---- Rows ------------------------------------------------------------------------------------ */

typedef enum upw_kind {
    UPW_NULL = 0,
    UPW_BOOL = 1,
    UPW_INT = 2,
    UPW_UINT = 3,
    UPW_FLOAT = 4,
    UPW_TEXT = 5,
    UPW_BYTES = 6,
    UPW_LIST = 7,
    UPW_MAP = 8, /* Its `list` has names and values in turn. */
    UPW_UUID = 9 /* 16 `bytes`. It is its text where it meets a string, and its bytes elsewhere. */
} upw_kind;

/* One value. Text, bytes and a list's items are borrowed.
 *
 * A value fits a column if nothing is lost on the way. Text is parsed for numbers, booleans,
 * decimals, UUIDs and ISO 8601 dates and times; without an offset, a time is in the column's zone.
 * An integer is the raw count of a date or time. Text for a JSON column is JSON text, and is
 * checked when the rows are written. A builder also drops a time's digits that are finer than its
 * column, and takes NaN for a null in a column that has no NaN.
 *
 * A list is for a parameter or a builder. It also fills a struct, field by field, and a map column,
 * from lists of a key and a value. UPW_MAP is only for options. */
typedef struct upw_value {
    upw_kind kind;
    union {
        bool boolean;
        int64_t integer;
        uint64_t uinteger;
        double real;
        struct {
            const char *data;
            size_t size;
        } bytes;
        struct {
            const struct upw_value *items;
            size_t count;
        } list;
    } as;
} upw_value;

static inline upw_value upw_int(int64_t integer) {
    upw_value value;
    value.kind = UPW_INT;
    value.as.integer = integer;
    return value;
}

static inline upw_value upw_float(double real) {
    upw_value value;
    value.kind = UPW_FLOAT;
    value.as.real = real;
    return value;
}

static inline upw_value upw_text(const char *text) {
    upw_value value;
    value.kind = UPW_TEXT;
    value.as.bytes.data = text;
    value.as.bytes.size = __builtin_strlen(text);
    return value;
}

/* What a column holds, leaving out widths and units; upw_field_type_text has those. */
typedef enum upw_type {
    UPW_TYPE_NULL = 0,
    UPW_TYPE_BOOL = 1,
    UPW_TYPE_INT = 2,
    UPW_TYPE_UINT = 3,
    UPW_TYPE_FLOAT = 4,
    UPW_TYPE_DECIMAL = 5,
    UPW_TYPE_DATE = 6,
    UPW_TYPE_TIME = 7,
    UPW_TYPE_TIMESTAMP = 8,
    UPW_TYPE_DURATION = 9,
    UPW_TYPE_STRING = 10,
    UPW_TYPE_BINARY = 11,
    UPW_TYPE_LIST = 12,       /* One child. */
    UPW_TYPE_FIXED_LIST = 13, /* One child. A vector is a fixed list of numbers. */
    UPW_TYPE_MAP = 14,        /* One child: a struct of key and value. */
    UPW_TYPE_STRUCT = 15
} upw_type;

typedef struct upw_schema upw_schema; /* Immutable and reference-counted. */
typedef struct upw_field upw_field;   /* Borrowed from its schema. */
typedef struct upw_batch upw_batch;   /* Immutable rows with their schema. */
typedef struct upw_array upw_array;   /* One column, borrowed from its batch. */

/* Parses "id int64, title string not null, emb vector(384), tags list<string>". */
UPW_CALL upw_schema_parse(const char *text, upw_schema **out, upw_error *err);
/* A schema of copies of these fields. */
UPW_CALL upw_schema_of(const upw_field *const *fields, size_t count, upw_schema **out,
                       upw_error *err);
/* Reads a struct type, which stays the caller's. */
UPW_CALL upw_schema_import(const struct ArrowSchema *from, upw_schema **out, upw_error *err);
UPW_CALL upw_schema_export(const upw_schema *schema, struct ArrowSchema *out, upw_error *err);
/* The columns as a table that was made from them would give them: JSON is a string however it came,
 * and a dictionary's indices have at least 32 bits. */
UPW_CALL upw_schema_as_table(const upw_schema *schema, upw_schema **out, upw_error *err);
UPW_API upw_schema *upw_schema_retain(const upw_schema *schema);
UPW_API void upw_schema_free(upw_schema *schema);
/* The struct whose children are the columns. */
UPW_API const upw_field *upw_schema_root(const upw_schema *schema);

UPW_API const char *upw_field_name(const upw_field *field);
UPW_API upw_type upw_field_type(const upw_field *field);
/* The type as upw_schema_parse reads it. Free the text with upw_free. */
UPW_CALL upw_field_type_text(const upw_field *field, char **out, upw_error *err);
/* The name of its Arrow extension type, borrowed, or NULL. A table's JSON column is a string with
 * UPW_EXTENSION_JSON, and its UUID column a binary of 16 bytes with UPW_EXTENSION_UUID. */
UPW_API const char *upw_field_extension(const upw_field *field);
#define UPW_EXTENSION_JSON "arrow.json"
#define UPW_EXTENSION_UUID "arrow.uuid"
UPW_API bool upw_field_nullable(const upw_field *field);
/* Lance's field id, or -1 outside a table. */
UPW_API int32_t upw_field_id(const upw_field *field);
/* The place in the primary key, from 1, or 0. */
UPW_API int32_t upw_field_key_position(const upw_field *field);
/* Items of a fixed list; bytes of a number or a fixed binary; otherwise 0. */
UPW_API size_t upw_field_width(const upw_field *field);
UPW_API size_t upw_field_child_count(const upw_field *field);
/* NULL beyond the last. */
UPW_API const upw_field *upw_field_child(const upw_field *field, size_t index);
/* Finds a child by its exact name, else ignoring case. The error suggests the nearest name. */
UPW_CALL upw_field_find(const upw_field *field, const char *name, size_t *index, upw_error *err);

/* Validates an Arrow struct array and takes it over without copying; it is released whatever the
 * outcome. `schema` stays the caller's. */
UPW_CALL upw_batch_import(const struct ArrowSchema *schema, struct ArrowArray *array,
                          upw_batch **out, upw_error *err);
/* Shares the rows without copying. Either output may be NULL. */
UPW_CALL upw_batch_export(const upw_batch *batch, struct ArrowSchema *schema,
                          struct ArrowArray *array, upw_error *err);
UPW_CALL upw_batch_slice(const upw_batch *batch, size_t start, size_t rows, upw_batch **out,
                         upw_error *err);
/* The columns at these positions, without copying. */
UPW_CALL upw_batch_select(const upw_batch *batch, const size_t *columns, size_t count,
                          upw_batch **out, upw_error *err);
/* The same rows with a new name for each column, without copying. */
UPW_CALL upw_batch_rename(const upw_batch *batch, const char *const *names, upw_batch **out,
                          upw_error *err);
/* The rows of batches whose columns may differ, as one batch. It has those columns of `schema` that
 * any of them has, cast as for a write, and remembers what each row left out. */
UPW_CALL upw_batch_join(const upw_schema *schema, const upw_batch *const *batches, size_t count,
                        upw_batch **out, upw_error *err);
UPW_API void upw_batch_free(upw_batch *batch);
UPW_API const upw_schema *upw_batch_schema(const upw_batch *batch);
UPW_API size_t upw_batch_rows(const upw_batch *batch);
UPW_API size_t upw_batch_bytes(const upw_batch *batch);
/* NULL beyond the last. */
UPW_API const upw_array *upw_batch_column(const upw_batch *batch, size_t index);

/* A row beyond the end reads as null in all of these. */
UPW_API bool upw_array_is_null(const upw_array *array, size_t row);
/* Dates and times give their raw count, decimals their bytes, and nested types UPW_NULL. */
UPW_API upw_value upw_array_value(const upw_array *array, size_t row);
/* Writes a number, boolean, decimal, date, time or UUID as text that a builder reads back to the
 * same value, and returns its length. Other types and nulls give "". */
#define UPW_VALUE_TEXT_BYTES 256
UPW_API size_t upw_array_text(const upw_field *field, const upw_array *array, size_t row,
                              char text[UPW_VALUE_TEXT_BYTES]);
/* A struct's child has the struct's rows. NULL beyond the last. */
UPW_API const upw_array *upw_array_child(const upw_array *array, size_t index);
/* How many items a list or map has in this row. They start at row `*first` of its child. */
UPW_API size_t upw_array_items(const upw_array *array, size_t row, size_t *first);
/* The row of a float32 vector column, in place, or NULL. */
UPW_API const float *upw_array_floats(const upw_array *array, size_t row);

/* Builds batches for a program that has no Arrow library. Give each column its value, in any
 * order, and then end the row. A column or a struct's field that is left out reads as null, but the
 * batch remembers it, so that a merge or a partial write keeps the stored value. Its slices and
 * selections remember too; an export does not. */
typedef struct upw_builder upw_builder;

UPW_CALL upw_builder_new(const upw_schema *schema, upw_builder **out, upw_error *err);
UPW_API void upw_builder_free(upw_builder *builder);
/* The builder of a column, or of a nested column's child, borrowed. NULL beyond the last. */
UPW_API upw_builder *upw_builder_child(upw_builder *builder, size_t index);
/* Appends a value, or a null of any type. */
UPW_CALL upw_builder_append(upw_builder *builder, upw_value value, upw_error *err);
/* The same by address, which is quicker in a tight loop. */
UPW_CALL upw_builder_append_at(upw_builder *builder, const upw_value *value, upw_error *err);
/* Appends one vector or list of numbers. */
UPW_CALL upw_builder_append_floats(upw_builder *builder, const float *items, size_t count,
                                   upw_error *err);
/* Ends a row of the batch, or of a list, map or struct whose contents went to its children. */
UPW_CALL upw_builder_end(upw_builder *builder, upw_error *err);
/* On the batch's builder: forgets the unfinished row, as after an error. */
UPW_API void upw_builder_cancel_row(upw_builder *builder);
/* The rows ended so far. */
UPW_API size_t upw_builder_rows(const upw_builder *builder);
/* Hands over the rows. The builder is then empty and can go on. */
UPW_CALL upw_builder_finish(upw_builder *builder, upw_batch **out, upw_error *err);

/* Arrow IPC. The reader takes streams and files, compressed or not; the writer makes a stream.
 * `read` returns the bytes read, 0 at the end or -1 on failure; `write` returns false on failure.
 */
typedef struct upw_ipc_reader upw_ipc_reader;
typedef struct upw_ipc_writer upw_ipc_writer;
typedef int64_t upw_read_bytes(void *context, void *into, size_t size);
typedef bool upw_write_bytes(void *context, const void *from, size_t size);

UPW_CALL upw_ipc_reader_open(upw_read_bytes *read, void *context, upw_ipc_reader **out,
                             upw_error *err);
UPW_API const upw_schema *upw_ipc_reader_schema(const upw_ipc_reader *reader);
/* `*out` is NULL at the end. */
UPW_CALL upw_ipc_reader_next(upw_ipc_reader *reader, upw_batch **out, upw_error *err);
UPW_API void upw_ipc_reader_free(upw_ipc_reader *reader);
/* All the rows of a stream or file in memory, as one batch. UPW_LIMIT if, once decompressed, they
 * would take more than about `most_bytes`. */
UPW_CALL upw_ipc_decode(const void *data, size_t size, size_t most_bytes, upw_batch **out,
                        upw_error *err);

UPW_CALL upw_ipc_writer_open(upw_write_bytes *write, void *context, const upw_schema *schema,
                             upw_ipc_writer **out, upw_error *err);
UPW_CALL upw_ipc_writer_write(upw_ipc_writer *writer, const upw_batch *batch, upw_error *err);
UPW_CALL upw_ipc_writer_finish(upw_ipc_writer *writer, upw_error *err);
UPW_API void upw_ipc_writer_free(upw_ipc_writer *writer);

/* ---- Tables ---------------------------------------------------------------------------------- */

typedef struct upw_table upw_table;

typedef enum upw_durability {
    UPW_DURABILITY_DEFAULT = 0, /* The handle's, else the write spec's, else sync. */
    UPW_DURABILITY_ASYNC = 1,   /* Returns before the log is written. A crash loses a suffix. */
    UPW_DURABILITY_OS = 2,      /* Survives the death of the process. */
    UPW_DURABILITY_SYNC = 3     /* Survives power loss. */
} upw_durability;

typedef enum upw_log_level {
    UPW_LOG_INFO = 1,
    UPW_LOG_WARNING = 2,
    UPW_LOG_ERROR = 3
} upw_log_level;

typedef struct upw_setting {
    const char *key, *value;
} upw_setting;

typedef struct upw_open_options {
    uint32_t struct_size;
    upw_durability durability;
    bool read_only;
    /* Fence the other writers of each shard that this handle claims. Later ones may still join. */
    bool takeover;
    /* Do no work in the background. Flush, compaction and clean-up then happen on request, in
     * upw_maintain, or when a write would otherwise exceed the memory budget. Unless `threads` is
     * 1, a thread still shows other writers that a long call is alive. */
    bool manual_maintenance;
    /* Never open the base table's data. Only UPW_TIERS_FRESH can be read; implies read_only. */
    bool fresh_only;
    /* The most that build one index or run one query. Default: every core. */
    uint32_t threads;
    /* How long a call waits before it fails with UPW_BUSY. Default 5,000; -1: not. */
    int32_t busy_timeout_ms;
    /* How long a read may go without looking for other processes' writes. Default: it always
     * looks. */
    uint32_t read_consistency_ms;
    /* How long superseded files are kept for other processes' reads. Default 300; -1: not. */
    int32_t retention_seconds;
    /* For memtables, caches, indexes and maintenance together. Writers wait for flushes, and other
     * work goes on in temporary files. Default 512 MiB. */
    uint64_t memory_bytes;
    /* A memtable is flushed at this size. Default: the write spec's, else 32 MiB. */
    uint64_t memtable_bytes;
    /* Read the base table as of this version; implies read_only. */
    uint64_t version;
    /* Told of warnings and background failures, from any thread. It must not call the table. */
    void (*log)(void *context, upw_log_level level, const char *message);
    void *log_context;
    /* With fresh_only: the table's columns, for a folder that holds just `_mem_wal`. They are
     * matched by name, and `key` names the primary key. */
    const upw_schema *schema;
    const char *const *key;
    size_t key_count;
    /* How to reach an s3:// table, under the names of LanceDB's storage_options: endpoint, region,
     * access_key_id and so on (docs/s3.md). Other tables ignore them. An unknown key is refused. */
    const upw_setting *storage;
    size_t storage_count;
    /* The handle's scope: the only buckets that it has (see "Dividing a table"). NULL: all. */
    const uint32_t *buckets;
    size_t bucket_count;
    /* How long a version stays after it was superseded, if a user's call made or replaced it. Other
     * versions stay for `retention_seconds`. Default 7 days; -1: no longer than those. */
    int64_t history_seconds;
    /* `memory_bytes` is one budget for all the process's handles that set this and give that size.
     */
    bool share_memory;
} upw_open_options;

typedef enum upw_sharding {
    UPW_UNSHARDED = 0,
    UPW_SHARD_BUCKET = 1,
    UPW_SHARD_IDENTITY = 2
} upw_sharding;

/* A table with a write spec sends its writes through the log and memtables (the LSM path). One
 * without commits each write to the base table, as LanceDB does. */
typedef struct upw_write_spec {
    uint32_t struct_size;
    upw_sharding sharding;
    /* The column to shard on. If it is outside the key, the key must determine it. */
    const char *column;
    uint32_t buckets;
    /* The indexes that fresh rows keep. NULL: all, later ones included. */
    const char *const *maintained_indexes;
    size_t maintained_index_count;
    /* Writer defaults, such as durability or max_memtable_size; docs/writing.md lists them. */
    const upw_setting *defaults;
    size_t default_count;
} upw_write_spec;

typedef struct upw_create_options {
    uint32_t struct_size;
    /* The primary key's columns. A key turns the LSM path on, unsharded unless `spec` is given. */
    const char *const *key;
    size_t key_count;
    const upw_write_spec *spec;
    const upw_batch *rows; /* The first rows. Of two with the same key the later stays. */
    /* If the table exists, replace its columns, key, spec, indexes and rows in one new version. Its
     * history and tags stay, and its handles follow. Other writers pause, as for upw_restore. */
    bool overwrite;
    /* If the table exists, open it and ignore the rows. It is still UPW_EXISTS if the table has
     * other columns, or lacks the key that is asked for. `overwrite` takes precedence. */
    bool exist_ok;
} upw_create_options;

/* `uri` is the path of a NAME.lance directory, s3://BUCKET/PATH/NAME.lance, or memory://NAME.
 * The rows, the key and the spec are one version, and a failure changes nothing. */
UPW_CALL upw_create(const char *uri, const upw_schema *schema, const upw_create_options *create,
                    const upw_open_options *options, upw_table **out, upw_error *err);

/* The same in steps, for any number of rows. They go to disk as they come, and nobody sees them
 * before the commit. A creation belongs to one thread at a time. */
typedef struct upw_creation upw_creation;

UPW_CALL upw_creation_begin(const char *uri, const upw_schema *schema,
                            const upw_create_options *create, const upw_open_options *options,
                            upw_creation **out, upw_error *err);
/* False if `exist_ok` has found the table, so that rows would be ignored. */
UPW_API bool upw_creation_takes_rows(const upw_creation *creation);
/* `deletes` is NULL, or as for upw_apply. A batch that its check refuses leaves the creation as it
 * was. After any other failure the creation can only be freed. */
UPW_CALL upw_creation_add(upw_creation *creation, const upw_batch *rows, const bool *deletes,
                          upw_error *err);
/* Just the check. */
UPW_CALL upw_creation_check(upw_creation *creation, const upw_batch *rows, const bool *deletes,
                            upw_error *err);
/* Commits, and opens the table. It can be called once. */
UPW_CALL upw_creation_commit(upw_creation *creation, upw_table **out, upw_error *err);
/* Unless it was committed, this removes what it wrote. */
UPW_API void upw_creation_free(upw_creation *creation);

UPW_CALL upw_open(const char *uri, const upw_open_options *options, upw_table **out,
                  upw_error *err);
/* Closes the writers and frees the handle, whatever the outcome. It fails if an async write was
 * lost. No other call on the handle may be running; cursors and batches live on. */
UPW_API upw_status upw_close(upw_table *table, upw_error *err);
/* Removes a table's files. Refused if the path is no table, or while a writer has a local one
 * open. Calls that take a URI and open no table use only `storage` of their options. */
UPW_CALL upw_drop_table(const char *uri, const upw_open_options *options, upw_error *err);
/* A JSON array of the NAME of each NAME.lance in a folder, sorted. A missing folder has none. */
UPW_CALL upw_list_tables(const char *uri, const upw_open_options *options, char **json,
                         upw_error *err);

UPW_CALL upw_table_schema(upw_table *table, upw_schema **out, upw_error *err);
/* The same as the handle last saw it, which takes no request to the store. */
UPW_CALL upw_table_known_schema(upw_table *table, upw_schema **out, upw_error *err);
/* The base table's version. */
UPW_CALL upw_table_version(upw_table *table, uint64_t *out, upw_error *err);
/* Looks for other processes' writes and commits now, whatever `read_consistency_ms` allows. */
UPW_CALL upw_refresh(upw_table *table, upw_error *err);
/* A handle keeps to the table that it opened. Once that is dropped, or its path leads elsewhere,
 * commits fail with UPW_NOT_FOUND, and so do reads when they next look for other processes' writes.
 *
 * This looks now, for a program that keeps handles to use again. After UPW_NOT_FOUND, UPW_EXPIRED
 * or UPW_CORRUPT it must open the table anew, which this handle then does not hold up. `uri` may be
 * NULL, or another path to the same local table, which from then on counts as the handle's too. */
UPW_CALL upw_confirm(upw_table *table, const char *uri, upw_error *err);

/* Declares the primary key of a table that has none. Its columns hold integers, strings, binary,
 * dates or timestamps. `duplicates`, if given, gets the number of rows that repeat an earlier row's
 * key; they stay until that key is written. */
UPW_CALL upw_set_key(upw_table *table, const char *const *columns, size_t count,
                     uint64_t *duplicates, upw_error *err);
/* Refused if the table has a spec already, unless that was only implied by a key in the schema's
 * metadata. Rows that another tool left behind when it unset a spec come back. */
UPW_CALL upw_set_write_spec(upw_table *table, const upw_write_spec *spec, upw_error *err);
/* `*out` is NULL without a spec. Free it with upw_free. */
UPW_CALL upw_get_write_spec(upw_table *table, upw_write_spec **out, upw_error *err);
/* Checkpoints first, so that no row vanishes. */
UPW_CALL upw_unset_write_spec(upw_table *table, upw_error *err);

/* ---- Writing --------------------------------------------------------------------------------- */

/* A batch's columns are matched to the table's by name and cast where nothing is lost. It is
 * checked whole before anything is written, and is atomic within each shard. Of two rows with the
 * same key the later wins. A handle claims a shard when it first writes to it.
 *
 * A write that reads old rows may change any number of them. If the change is too large for the
 * log, the call pauses other writers, checkpoints, and commits it to the base table. */

typedef enum upw_lsm_use {
    UPW_LSM_AUTO = 0,     /* The LSM path if the table has a write spec. */
    UPW_LSM_REQUIRED = 1, /* An error without one. */
    UPW_LSM_BYPASS = 2    /* Checkpoint, then commit to the base table. */
} upw_lsm_use;

typedef struct upw_write_options {
    uint32_t struct_size;
    upw_durability durability;
    upw_lsm_use use_lsm;
    /* Columns and struct fields that a row leaves out keep their values. Otherwise they become
     * null. A merge goes by `replace_whole_rows` instead. */
    bool partial;
    /* Return once the rows are visible. upw_wait tells when they are durable. A write still waits
     * if it reads old rows, or while another process writes its shard. */
    bool no_wait;
    /* Check the batch and write nothing. */
    bool check_only;
    /* A hint that the rows all belong to one shard. Any that do not are still routed rightly. */
    bool assume_pre_sharded;
    /* For the ? or $1 in the call's expressions. */
    const upw_value *parameters;
    size_t parameter_count;
} upw_write_options;

typedef struct upw_write_result {
    uint32_t struct_size; /* Set by the caller. */
    uint64_t rows;        /* Rows and deletions written. */
    /* As if the rows were written one at a time. An upsert or a deletion by key leaves them 0 with
     * `check_only`, or if the write spec has `enable_memtable` off. */
    uint64_t inserted, updated, deleted;
    uint64_t version; /* The base version committed; 0 if the write was logged. */
    uint64_t ticket;  /* For upw_wait. */
} upw_write_result;

/* `result` may be NULL in all of these. */
UPW_CALL upw_upsert(upw_table *table, const upw_batch *rows, const upw_write_options *options,
                    upw_write_result *result, upw_error *err);
/* `keys` has the key columns; any others are ignored. An absent key is no error. */
UPW_CALL upw_delete_keys(upw_table *table, const upw_batch *keys, const upw_write_options *options,
                         upw_write_result *result, upw_error *err);
/* A change stream: in order, deletes each row's key where `deletes[row]` is true and upserts the
 * row where it is false. Only the key of a deletion counts. */
UPW_CALL upw_apply(upw_table *table, const upw_batch *rows, const bool *deletes,
                   const upw_write_options *options, upw_write_result *result, upw_error *err);
/* Appends rows. On a table with a key, that is an upsert. */
UPW_CALL upw_add(upw_table *table, const upw_batch *rows, const upw_write_options *options,
                 upw_write_result *result, upw_error *err);
/* Deletes every row and appends these, as one new version. With a write spec it checkpoints first,
 * so that the version before has every row. */
UPW_CALL upw_overwrite(upw_table *table, const upw_batch *rows, const upw_write_options *options,
                       upw_write_result *result, upw_error *err);

typedef struct upw_merge {
    uint32_t struct_size;
    /* The columns to match on. Default: the key, which is also all that the LSM path accepts. */
    const char *const *on;
    size_t on_count;
    bool update_matched;
    bool insert_unmatched;
    bool delete_unmatched_by_source;
    /* Update only where this holds, as in "target.version < source.version". */
    const char *update_if;
    /* Delete only where this holds of the table's row. */
    const char *delete_if;
    /* What a row leaves out becomes null in the row that it updates. By default it is kept. */
    bool replace_whole_rows;
} upw_merge;

/* These three are atomic against other writes to each shard, from any process. */
UPW_CALL upw_merge_insert(upw_table *table, const upw_batch *rows, const upw_merge *merge,
                          const upw_write_options *options, upw_write_result *result,
                          upw_error *err);
/* Each setting is a column and its new value's expression. A NULL `where` means every row. It is
 * UPW_INVALID, with nothing written, if two rows would then have one key. */
UPW_CALL upw_update(upw_table *table, const char *where, const upw_setting *assignments,
                    size_t count, const upw_write_options *options, upw_write_result *result,
                    upw_error *err);
UPW_CALL upw_delete_where(upw_table *table, const char *where, const upw_write_options *options,
                          upw_write_result *result, upw_error *err);

/* Waits until the write with this ticket, and each earlier one of this handle, is as durable as it
 * asked to be; async ones, until they are logged. Fails if one of them was lost. */
UPW_CALL upw_wait(upw_table *table, uint64_t ticket, upw_error *err);
/* Claims now, rather than at its first write, each shard in the handle's scope; without a scope,
 * each that exists. With `takeover`, their earlier writers are fenced from here on. */
UPW_CALL upw_open_writers(upw_table *table, upw_error *err);
/* Logs pending writes and gives up this handle's shards. A later write claims them again. */
UPW_CALL upw_close_writers(upw_table *table, upw_error *err);

/* ---- Reading --------------------------------------------------------------------------------- */

/* Each read sees one snapshot, which holds every write acknowledged before the read began. */

typedef enum upw_tiers {
    UPW_TIERS_AUTO = 0, /* Every tier that the table has. */
    UPW_TIERS_LSM = 1,  /* The same, but an error without a write spec. */
    UPW_TIERS_BASE = 2, /* The base table alone, as a plain Lance reader sees it. */
    UPW_TIERS_FRESH = 3 /* Only rows that are not yet compacted. */
} upw_tiers;

typedef struct upw_get_options {
    uint32_t struct_size;
    upw_tiers tiers;
    const char *const *select; /* Column names. Default: all. */
    size_t select_count;
} upw_get_options;

typedef enum upw_key_state {
    UPW_KEY_ABSENT = 0, /* Never written, or deleted and since compacted. */
    UPW_KEY_LIVE = 1,
    UPW_KEY_DELETED = 2 /* The fresh tier holds its tombstone. */
} upw_key_state;

/* Looks up one key: a value for each key column. `*out` is one row, or NULL unless the key is live.
 * `state` may be NULL. */
UPW_CALL upw_get(upw_table *table, const upw_value *key, size_t count,
                 const upw_get_options *options, upw_batch **out, upw_key_state *state,
                 upw_error *err);
/* `*out` has a row for each live key, in the order asked. `states`, if given, has room for each.
 * This and the takes give one batch, as upw_cursor_collect does; upw_run_keys has no such limit. */
UPW_CALL upw_get_many(upw_table *table, const upw_batch *keys, const upw_get_options *options,
                      upw_batch **out, upw_key_state *states, upw_error *err);
/* Rows of the base table by `_rowid`, or by their offset in a scan. On a table with a write spec
 * these need UPW_TIERS_BASE. */
UPW_CALL upw_take_row_ids(upw_table *table, const uint64_t *ids, size_t count,
                          const upw_get_options *options, upw_batch **out, upw_error *err);
UPW_CALL upw_take_offsets(upw_table *table, const uint64_t *offsets, size_t count,
                          const upw_get_options *options, upw_batch **out, upw_error *err);

typedef enum upw_metric {
    UPW_METRIC_DEFAULT = 0, /* The index's, else L2; Hamming for vectors of uint8. */
    UPW_METRIC_L2 = 1,      /* Squared Euclidean distance. */
    UPW_METRIC_COSINE = 2,  /* 1 - cosine similarity. */
    UPW_METRIC_DOT = 3,     /* 1 - dot product. */
    UPW_METRIC_HAMMING = 4  /* Differing bits, for vectors of uint8. */
} upw_metric;

/* Adds the column `_distance`, and `query_index` if there are several vectors. */
typedef struct upw_vector_search {
    uint32_t struct_size;
    upw_metric metric;
    const float *vectors; /* For a column of uint8, the byte values. */
    size_t dimension;
    size_t vector_count; /* End to end in `vectors`. Default 1. The limit applies to each. */
    const char *column;  /* Default: the only one of that dimension. */
    bool exact;          /* Bypass the index. */
    bool has_lower_bound, has_upper_bound;
    float lower_bound, upper_bound; /* lower <= distance < upper */
    uint32_t ef, refine_factor;
    /* The share of the true nearest rows to find, on average: above 0, and at most 1. It takes the
     * place of `ef`. Default: enough for 0.95 with room to spare. */
    double target_recall;
} upw_vector_search;

typedef enum upw_occur { UPW_SHOULD = 0, UPW_MUST = 1, UPW_MUST_NOT = 2 } upw_occur;

/* A part of a text search: words, or a list of further clauses. A row matches a list if it matches
 * every UPW_MUST, no UPW_MUST_NOT and, where there is no UPW_MUST, some UPW_SHOULD. */
typedef struct upw_text_clause {
    upw_occur occur;
    float boost; /* Default 1. */
    const char *words;
    const char *column; /* For the words. Default: the search's columns. */
    bool match_all, literal;
    uint32_t fuzziness;
    const struct upw_text_clause *clauses;
    size_t clause_count;
} upw_text_clause;

/* Adds the column `_score` (BM25). docs/text-search.md describes the words. */
typedef struct upw_text_search {
    uint32_t struct_size;
    const char *words;
    const char *const *columns; /* Default: those with a text index, else all string columns. */
    size_t column_count;
    const float *boosts; /* One for each of `columns`, or NULL. */
    bool match_all;      /* Join words with AND rather than OR. */
    bool literal;        /* Even quotes are only punctuation. */
    uint32_t fuzziness;  /* Edits allowed in each word, up to 2. */
    /* Instead of `words`, and with their own options. */
    const upw_text_clause *clauses;
    size_t clause_count;
    /* The user gave a plain string, and did not say which kind of search. Without `near` that is
     * refused on a table with an embedding function, where LanceDB would search by vector. */
    bool inferred;
    /* Words are plain words and "quoted phrases". With this they also have operators such as -word,
     * AND and prefix*, here and in each clause that is not literal. */
    bool operators;
} upw_text_search;

typedef struct upw_order {
    const char *column;
    bool descending;
    bool nulls_first;
} upw_order;

/* A scan, or with `near` or `text` a search. With both it is a hybrid search, which adds
 * `_relevance_score`. No search needs an index. */
typedef struct upw_query {
    uint32_t struct_size;
    upw_tiers tiers;
    const char *where; /* SQL (docs/filters.md). It applies before the top hits are chosen. */
    const upw_value *parameters;
    size_t parameter_count;
    const char *const *select; /* Column names. Default: all, unless `computed` is given. */
    size_t select_count;
    const upw_setting *computed; /* Further columns: a name and an expression each. */
    size_t computed_count;
    const upw_order *order_by; /* On a search it orders the top hits. */
    size_t order_by_count;
    bool has_limit;   /* Makes a `limit` of 0 mean no rows. */
    bool postfilter;  /* Apply `where` to the top hits instead. */
    bool with_row_id; /* Adds `_rowid`. On a table with a write spec it needs UPW_TIERS_BASE. */
    uint64_t limit;   /* Default: none for a scan, 10 for a search. */
    uint64_t offset;
    uint32_t batch_rows; /* The most in a batch, which also ends near 16 MiB. Default 65,536. */
    const upw_vector_search *near;
    const upw_text_search *text;
    /* A hybrid search fuses by reciprocal rank, 1 / (rank_constant + rank), default 60. If either
     * weight is set it fuses by the weighted sum of both scores, each scaled to 0..1. */
    float rank_constant, vector_weight, text_weight;
} upw_query;

typedef struct upw_cursor upw_cursor;

UPW_CALL upw_run(upw_table *table, const upw_query *query, upw_cursor **out, upw_error *err);
/* The number of rows that the query would give. */
UPW_CALL upw_count(upw_table *table, const upw_query *query, uint64_t *out, upw_error *err);
/* Runs the query and describes it as JSON: each segment, its method and its row counts. */
UPW_CALL upw_explain(upw_table *table, const upw_query *query, char **json, upw_error *err);

/* upw_get_many and the takes, for any amount of rows. The query chooses the tiers and columns, and
 * may order and page the rows, but has no filter or search. Offsets can select `_rowoffset`. */
UPW_CALL upw_run_keys(upw_table *table, const upw_batch *keys, const upw_query *query,
                      upw_cursor **out, upw_key_state *states, upw_error *err);
UPW_CALL upw_run_row_ids(upw_table *table, const uint64_t *ids, size_t count,
                         const upw_query *query, upw_cursor **out, upw_error *err);
UPW_CALL upw_run_offsets(upw_table *table, const uint64_t *offsets, size_t count,
                         const upw_query *query, upw_cursor **out, upw_error *err);

UPW_API const upw_schema *upw_cursor_schema(const upw_cursor *cursor);
/* The next rows, never an empty batch. `*out` is NULL at the end. */
UPW_CALL upw_cursor_next(upw_cursor *cursor, upw_batch **out, upw_error *err);
/* All the remaining rows as one batch. UPW_LIMIT if a column has over 2 GiB of strings or binary,
 * or over 2^31 items of lists, which Arrow's offsets cannot count. */
UPW_CALL upw_cursor_collect(upw_cursor *cursor, upw_batch **out, upw_error *err);
/* Turns the cursor into an Arrow stream, which frees it. */
UPW_API void upw_cursor_export(upw_cursor *cursor, struct ArrowArrayStream *out);
UPW_API void upw_cursor_free(upw_cursor *cursor);

/* ---- Dividing a table ------------------------------------------------------------------------ */

/* A table that is sharded by bucket, on a key column if it has a key, can be divided among
 * processes. A handle opened with `buckets` loads and probes just their shards, and has just the
 * rows that hash to them, in every tier. So scopes that partition the buckets partition the table,
 * even while they see different versions of the base table. A scope may be empty.
 *
 * Such a handle refuses to commit a row of another bucket. Its background only flushes and indexes.
 * On request it compacts its shards, merges its fragments and cleans up the table, beside other
 * scopes that do the same. Its fragments hold no other scope's rows, and an eager merge also takes
 * its rows out of those that do. Every other commit needs a handle on the whole table. Once the
 * write spec changes, the handle gives UPW_EXPIRED. */

/* Writes the bucket of each row. The batch has the sharding column, among any others. */
UPW_CALL upw_route(upw_table *table, const upw_batch *rows, uint16_t *buckets, upw_error *err);

/* One query over several scopes takes three steps, each given the same query:
 *
 *   1. For a text or hybrid search, call upw_text_statistics in each scope.
 *   2. Call upw_run_part in each scope, with all those statistics end to end.
 *   3. Call upw_combine_parts, anywhere.
 *
 * The rows, scores and order are those of upw_run on a newly opened handle, but for approximate
 * recall. Each step reads its own snapshot, so a write between the first two may be missing from
 * the BM25 statistics. The last two give UPW_CONFLICT if the columns or the text index changed
 * meanwhile: start again. `with_row_id` is refused. Statistics and parts are opaque, and mean
 * something only to the same release. */

/* Free `*out` with upw_free. */
UPW_CALL upw_text_statistics(upw_table *table, const upw_query *query, uint64_t **out,
                             size_t *count, upw_error *err);
UPW_CALL upw_run_part(upw_table *table, const upw_query *query, const uint64_t *statistics,
                      size_t count, upw_cursor **out, upw_error *err);
/* Takes the batches of every part, in any order; at least one, though it may have no rows. The
 * cursor shares their memory. */
UPW_CALL upw_combine_parts(const upw_query *query, const upw_batch *const *batches, size_t count,
                           upw_cursor **out, upw_error *err);

/* ---- Indexes and columns --------------------------------------------------------------------- */

typedef enum upw_index_type {
    UPW_INDEX_VECTOR = 1,
    UPW_INDEX_TEXT = 2,
    UPW_INDEX_SCALAR = 3
} upw_index_type;

typedef struct upw_index {
    uint32_t struct_size;
    upw_index_type type; /* Default: vector for a column of vectors, else scalar. */
    /* A scalar index also takes a struct's field, as "meta.tenant". Of a list it holds the items.
     */
    const char *column;
    const char *name; /* Default: COLUMN_idx. A column or path has one index of a type at most. */
    bool replace;     /* Replace an index of that name, or of that type on that column. */
    upw_metric metric;
    uint32_t m, ef_construction; /* HNSW's. They are checked and stored, but change nothing. */
    const char *language; /* A Snowball language in any case, or "none". Default "english". */
    bool remove_stop_words, keep_case, keep_accents;
    upw_progress progress;
    bool keep_suffixes; /* No stemming. The language still chooses the stop words. */
    /* Do nothing if an index has this name or, without a name, this type and column. */
    bool exist_ok;
    const char *path; /* For a scalar index on one value in a JSON column, as "$.user.name". */
} upw_index;

/* Declares an index and builds it for the rows so far. Every later row is kept in it. */
UPW_CALL upw_create_index(upw_table *table, const upw_index *index, upw_error *err);
/* Returns once every index covers every row so far. That changes only the speed of searches. */
UPW_CALL upw_wait_for_indexes(upw_table *table, upw_error *err);
UPW_CALL upw_drop_index(upw_table *table, const char *name, upw_error *err);
/* A JSON array of {"name", "type", "column", ...options}. An index that has the settings of one of
 * Lance's has "source": "lance", and a "problem" in place of options that Upwell cannot follow. A
 * scalar index may have its "path", "items": true on a list, and "nested": true if "column" is the
 * path of a field. */
UPW_CALL upw_list_indexes(upw_table *table, char **json, upw_error *err);

/* A path names a column or goes into one, as in "address.city"; a name with a dot goes in
 * backticks. Lists and a map's entries are passed through, so "points.x" names a child of
 * list<struct<x>>. Writers and readers stay open. No data is rewritten, but for the one column in
 * two nested cases that Lance could not read otherwise (docs/writing.md). */

/* Adds nullable columns, to the struct at `parent` if that is not NULL. */
UPW_CALL upw_add_columns(upw_table *table, const char *parent, const upw_schema *columns,
                         upw_error *err);
/* Adds columns filled by an expression each. Checkpoints first. */
UPW_CALL upw_add_computed_columns(upw_table *table, const upw_setting *columns, size_t count,
                                  upw_error *err);
UPW_CALL upw_drop_column(upw_table *table, const char *path, upw_error *err);

typedef struct upw_column_change {
    uint32_t struct_size;
    const char *rename;
    bool make_nullable;
    /* Both are refused, with what to do instead, unless the column is so already. */
    bool make_non_nullable;
    const char *type;
} upw_column_change;

UPW_CALL upw_alter_column(upw_table *table, const char *path, const upw_column_change *change,
                          upw_error *err);
/* Several drops or changes, in order, as one version. If one is refused, none is made. */
UPW_CALL upw_drop_columns(upw_table *table, const char *const *paths, size_t count, upw_error *err);
UPW_CALL upw_alter_columns(upw_table *table, const char *const *paths,
                           const upw_column_change *const *changes, size_t count, upw_error *err);

/* ---- Versions and tags ----------------------------------------------------------------------- */

/* These are the base table's, which lacks fresh rows until a checkpoint. `version` in
 * upw_open_options reads one. */

/* Those that clean-up has left, oldest first, as a JSON array of
 * {"version", "timestamp_ms", "rows", "fragments"}. */
UPW_CALL upw_list_versions(upw_table *table, char **json, upw_error *err);
/* A tag keeps its version from clean-up. Its name has ASCII letters, digits, '-', '_' and single
 * inner dots. A tag of the current version holds every acknowledged row: the call checkpoints, and
 * tags the version that results. The version that upw_table_version has just given counts as
 * current even if a compaction has followed it. One that it gave while there were no fresh rows is
 * tagged as it is, whatever was written since. */
UPW_CALL upw_create_tag(upw_table *table, const char *name, uint64_t version, upw_error *err);
UPW_CALL upw_move_tag(upw_table *table, const char *name, uint64_t version, upw_error *err);
/* Either of those, for a caller who is reading the version `checked_out` through another handle, or
 * none if that is 0. A tag of that version holds just what the caller reads, even if it is the
 * current one. */
UPW_CALL upw_set_tag(upw_table *table, const char *name, uint64_t version, uint64_t checked_out,
                     bool move, upw_error *err);
UPW_CALL upw_drop_tag(upw_table *table, const char *name, upw_error *err);
/* A JSON array of {"name", "version", "manifest_bytes"}. */
UPW_CALL upw_list_tags(upw_table *table, char **json, upw_error *err);
/* Commits a new version with the rows, columns, key, spec and indexes of an earlier one: that of
 * `tag`, or `version` if that is NULL. It checkpoints first, so the version before the new one has
 * every acknowledged row. Other writers pause, and then go on. `committed` may be NULL.
 *
 * A number that upw_table_version gave while there were fresh rows names a version without them. It
 * is UPW_INVALID unless it is `checked_out`, as for upw_set_tag, so that the caller knows what it
 * holds. */
UPW_CALL upw_restore(upw_table *table, uint64_t version, const char *tag, uint64_t checked_out,
                     uint64_t *committed, upw_error *err);

/* ---- Reading a generation yourself ----------------------------------------------------------- */

/* An SSTable or WAL entry keeps the columns that the table had when it was written. A plan says how
 * to read such a source as the table is now, and is the one that Upwell's own reads use. Values
 * follow their column through renames, and a dropped column's never appear under a new one. */
typedef struct upw_plan upw_plan;

/* For a generation that upw_stats lists. */
UPW_CALL upw_plan_generation(upw_table *table, const char *shard_id, uint64_t generation,
                             upw_plan **out, upw_error *err);
/* For a WAL entry with this schema, its metadata and `lance:field_id`s included. */
UPW_CALL upw_plan_source(upw_table *table, const upw_schema *source, upw_plan **out,
                         upw_error *err);
UPW_API void upw_plan_free(upw_plan *plan);

/* The generation's Lance dataset, within the table's directory; "" for any other source. */
UPW_API const char *upw_plan_path(const upw_plan *plan);
/* The columns to read, as the source names them. If they include `_tombstone`, the rows in which it
 * is true are deletions. */
UPW_API const upw_schema *upw_plan_columns(const upw_plan *plan);
/* Whether a filter on the table means the same on the source. If not, run it after upw_plan_apply,
 * and before any limit. */
UPW_CALL upw_plan_can_filter(const upw_plan *plan, const char *where, const upw_value *parameters,
                             size_t parameter_count, bool *out, upw_error *err);
/* Rebuilds rows of those columns, one for one, with the table's columns. All but the key are
 * nullable, and those that the source lacks are null. */
UPW_CALL upw_plan_apply(const upw_plan *plan, const upw_batch *rows, upw_batch **out,
                        upw_error *err);

/* ---- Maintenance ----------------------------------------------------------------------------- */

/* A handle that writes does all this by itself, in the background. */

/* Writes each shard's memtable to an SSTable, after which all that could be read before survives
 * power loss. It claims the shards that have unflushed rows. Fails if a write that did not wait was
 * lost, until the writers are closed. */
UPW_CALL upw_flush(upw_table *table, upw_error *err);
/* Merges the SSTables into the base table. Any process may. */
UPW_CALL upw_compact(upw_table *table, upw_error *err);
/* Both, after which a plain Lance reader sees every row. */
UPW_CALL upw_checkpoint(upw_table *table, upw_error *err);
/* Checkpoints, merges small or mostly dead fragments, and waits for the indexes. */
UPW_CALL upw_optimize(upw_table *table, upw_error *err);
/* Just merges fragments: those that are due, or with `eager` all that upw_optimize would. */
UPW_CALL upw_merge_fragments(upw_table *table, bool eager, upw_error *err);
/* Does whatever the background would do now, index building included, and returns when it is done.
 * A short-lived writer calls it before closing. */
UPW_CALL upw_maintain(upw_table *table, upw_error *err);

typedef struct upw_gc_options {
    uint32_t struct_size;
    /* The age at which anything superseded goes, users' versions included; -1: none. Default: the
     * handle's `retention_seconds` and `history_seconds`. */
    int32_t retention_seconds;
    bool dry_run;
    /* Also remove old versions that other tools made. Tagged versions always stay. */
    bool foreign_versions;
} upw_gc_options;

/* Removes obsolete log entries, generations, versions and sidecars. `json`, if given, gets
 * {"files", "bytes", "removed": [{"path", "kind", "bytes"}]}. */
UPW_CALL upw_gc(upw_table *table, const upw_gc_options *options, char **json, upw_error *err);

/* If it names nothing, it stands for every column and every index. */
typedef struct upw_prewarm_options {
    uint32_t struct_size;
    bool all_columns;
    const char *const *columns; /* Any column brings the key's columns and its index with it. */
    size_t column_count;
    const char *const *indexes; /* By name. */
    size_t index_count;
    upw_progress progress; /* In bytes. */
} upw_prewarm_options;

/* Loads and verifies columns and indexes ahead of the queries that will read them: into the cache
 * for a table on S3, and otherwise into the system's page cache. An index that is not stored is
 * built. UPW_LIMIT, before the loading begins, if they would take over nine tenths of `cache_size`
 * or of the machine's memory. `json`, if given, gets {"bytes", "fetched_bytes"}: their size, and
 * what the handle read from S3 meanwhile. */
UPW_CALL upw_prewarm(upw_table *table, const upw_prewarm_options *options, char **json,
                     upw_error *err);

/* The tiers, as JSON:
 *
 *   {"version", "rows", "memory_bytes", "spilled_bytes", "background_error": null or text,
 *    "requests": null or {"get", "head", "put", "list", "delete", "retries", "bytes_read",
 *                         "bytes_written"},
 *    "retained": null or {"indexes": [NAME], "generations", "rows", "bytes", "remedy"},
 *    "total": {TIER}, "base": {"fragments", "fragment_rows": [live rows], TIER},
 *    "buckets": [{"shard_id", "status", "owned", "writer_epoch", "manifest_version",
 *                 "current_generation", "replay_after_wal_entry_position",
 *                 "wal_entry_position_last_seen", "compacting",
 *                 "generations": [{"generation", TIER}],
 *                 "memtables": [{"generation", "batches", "indexes": [NAME], TIER}]}]}
 *
 * where TIER is "rows", "dead_rows", "bytes", "indexed_rows": {NAME: rows}. "buckets" has the shape
 * of LanceDB's get_lsm_stats, and is null without a write spec. "requests" counts what this handle
 * has sent to S3. "retained" counts the compacted SSTables that stay for Lance's indexes. */
UPW_CALL upw_stats(upw_table *table, char **json, upw_error *err);

/* Reads and checks every file of a table, even one that no longer opens. Damage is no failure of
 * the call: `json` gets {"files", "bytes", "damage": [{"path", "problem", "rebuildable"}]}. */
UPW_CALL upw_verify(const char *uri, const upw_open_options *options, const upw_progress *progress,
                    char **json, upw_error *err);

typedef struct upw_repair_options {
    uint32_t struct_size;
    bool dry_run;          /* Give the same report, but write nothing and take no lock. */
    upw_progress progress; /* In bytes, for each search for damage. */
} upw_repair_options;

/* Makes a damaged table sound, with all of it that can still be read. If there is damage, it waits
 * for the shards' writers as `options` says. If it is cut short, call it again. The damaged files
 * and the report stay in `directory`, within the table's. `json` gets (docs/recovery.md)
 *
 *   {"lossless", "directory": null or path,
 *    "repairs": [{"path", "problem", "action", "outcome", "lossless", "kept": null or path,
 *                 "saved_rows", "lost_rows": null or number, "old_rows_may_return",
 *                 "lost_keys": [{"key": {COLUMN: value}, "older_row_returns"}],
 *                 "lost_rows_file": null or path}]} */
UPW_CALL upw_repair(const char *uri, const upw_open_options *options,
                    const upw_repair_options *repair, char **json, upw_error *err);

/* Explains, as text, one WAL entry, manifest, shard manifest, data file or sidecar. */
UPW_CALL upw_inspect(const char *path, const upw_open_options *options, char **text,
                     upw_error *err);

/* ---- Options by name ------------------------------------------------------------------------- */

/* For a binding, a server or a program with a configuration file: makes an option struct from a
 * UPW_MAP of options that have LanceDB's names and defaults. docs/options.md lists them.
 *
 * `type` names the struct, such as "upw_query". `*out` points to one, whose members the caller may
 * change. It holds copies of all that it was given. An unknown option is refused. */
UPW_CALL upw_options_read(const char *type, const upw_value *options, void **out, upw_error *err);
UPW_API void upw_options_free(void *options);

#ifdef __cplusplus
}
#endif
#endif
