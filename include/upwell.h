#ifndef UPWELL_H
#define UPWELL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UPW_API __attribute__((visibility("default")))
#define UPW_MUST_USE __attribute__((warn_unused_result))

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

typedef enum upw_status {
    UPW_OK = 0,
    UPW_INVALID = 1,          /* Bad input. Nothing was written; fix the input. */
    UPW_NOT_FOUND = 2,        /* No such table, version, index or file. */
    UPW_EXISTS = 3,           /* The thing to be created is already there. */
    UPW_UNSUPPORTED = 4,      /* Well formed, but a feature that Upwell does not implement. */
    UPW_LIMIT = 5,            /* Beyond a stated limit (UPW_MAX_*). */
    UPW_NO_MEMORY = 6,        /* An allocation failed. */
    UPW_IO = 7,               /* The store failed, and the operation did not happen. */
    UPW_CORRUPT = 8,          /* Stored bytes are damaged; the message names the file. */
    UPW_BUSY = 9,             /* Another process writes the shard. Wait, or take over. */
    UPW_FENCED = 10,          /* Another writer took the shard. Reopen to claim it back. */
    UPW_CONFLICT = 11,        /* Other commits kept winning the race. Retry. */
    UPW_OUTCOME_UNKNOWN = 12, /* The write may or may not be stored. Read to find out. */
    UPW_EXPIRED = 13,         /* The snapshot's files were cleaned up. Run the query again. */
    UPW_CANCELLED = 14,       /* The caller's progress callback asked to stop. */
    UPW_CLOSED = 15           /* The handle was closed, or inherited across a fork. */
} upw_status;

typedef struct upw_error {
    upw_status code;
    char message[1020];
} upw_error;

#define UPW_MAX_FIELDS 16384         /* Columns of a table, nested ones included. */
#define UPW_MAX_NESTING 32           /* Depth of a column's type. */
#define UPW_MAX_DIMENSION 65536      /* Items of a searched vector. */
#define UPW_MAX_BATCH_ROWS (1 << 30) /* Rows of one batch. */
#define UPW_MAX_FILTER_BYTES (64 << 20)
#define UPW_MAX_FILTER_NESTING 200

typedef enum upw_kind {
    UPW_NULL = 0,
    UPW_BOOL = 1,
    UPW_INT = 2,
    UPW_UINT = 3,
    UPW_FLOAT = 4,
    UPW_TEXT = 5,
    UPW_BYTES = 6
} upw_kind;

/* One scalar. Text and bytes are borrowed. */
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
    } as;
} upw_value;

typedef enum upw_metric {
    UPW_METRIC_DEFAULT = 0,
    UPW_METRIC_L2 = 1,     /* Squared Euclidean distance. */
    UPW_METRIC_COSINE = 2, /* 1 - cosine similarity. */
    UPW_METRIC_DOT = 3,    /* 1 - dot product. */
    UPW_METRIC_HAMMING = 4 /* Differing bits, for vectors of uint8. */
} upw_metric;

typedef struct upw_allocator {
    void *(*allocate)(size_t bytes);
    void *(*reallocate)(void *memory, size_t bytes);
    void (*release)(void *memory);
} upw_allocator;

#ifdef __cplusplus
}
#endif
#endif
