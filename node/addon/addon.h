/* The addon has one entry point, call(), which runs a named operation on Node's thread pool.
 *
 * The arguments arrive as one buffer that src/wire.ts wrote, so an operation never touches a
 * JavaScript value and all of its work, reading the arguments included, is off the event loop.
 *
 *     value = tag (1 byte), size (4 bytes), payload (size bytes), in the machine's byte order
 *
 * Text ends with a NUL, which its size counts. A list holds values end to end, and an object holds
 * names and values in turn. */
#ifndef UPWELL_NODE_ADDON_H
#define UPWELL_NODE_ADDON_H

#include <stdatomic.h>

#include "upwell.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        upw_status tried = (call);                                                                 \
        if (tried != UPW_OK) return tried;                                                         \
    } while (0)

typedef enum wire_tag {
    WIRE_NULL,
    WIRE_BOOL,
    WIRE_NUMBER,
    WIRE_INT,
    WIRE_UINT,
    WIRE_DATE, /* Milliseconds since 1970, as a double. */
    WIRE_TEXT,
    WIRE_BYTES,
    WIRE_LIST,
    WIRE_OBJECT
} wire_tag;

/* Zeroed, it is null, which stands for an absent argument too. */
typedef struct wire {
    wire_tag tag;
    const char *data;
    size_t size;
} wire;

typedef enum handle_kind { HANDLE_NONE, HANDLE_TABLE, HANDLE_CURSOR, HANDLE_PLAN } handle_kind;
typedef struct log_sink log_sink;

/* Shared with JavaScript, which polls the first two and sets the third. */
typedef struct progress_cells {
    _Atomic uint64_t done, total, cancelled;
} progress_cells;

typedef struct job {
    wire arguments;
    void *target; /* The table, cursor or plan that the operation works on. */
    progress_cells *progress;
    log_sink *log;

    /* An argument that cannot be read sets this and reads as absent; check it before acting. */
    upw_status failure;
    upw_error err; /* Meaningful only after a failure. */
    /* Freed with the job, so that operations need no clean-up of their own. */
    struct scratch *scratch;
    void *options[2];
    upw_schema *schema;
    upw_batch *input, *output;

    /* The reply. */
    char *engine_text;
    const char *text;
    char *ipc;
    size_t ipc_size, ipc_capacity;
    void *made; /* A new table, cursor or plan. */
} job;

typedef struct operation {
    const char *name;
    upw_status (*run)(job *j);
    handle_kind takes, makes;
} operation;

/* Each ends with a zeroed entry. */
extern const operation table_operations[], write_operations[], read_operations[];

/* wire.c */
__attribute__((format(printf, 3, 4))) upw_status job_fail(job *j, upw_status code,
                                                          const char *format, ...);
/* Zeroed, and never NULL unless it fails. */
void *job_allocate(job *j, size_t count, size_t size);
void job_release(job *j);
upw_progress job_progress(job *j);
/* Takes the first value off `rest`. */
bool wire_next(wire *rest, wire *out);
size_t wire_count(wire list);
wire wire_member(wire object, const char *name);
double wire_number(wire value);
upw_value wire_scalar(job *j, wire value);
const char *wire_text(job *j, wire value);
/* Members of an object. Absent ones give zero or NULL. */
bool get_flag(wire object, const char *name);
int64_t get_integer(wire object, const char *name);
const char *get_text(job *j, wire object, const char *name);
const char *const *get_names(job *j, wire object, const char *name, size_t *count);
const upw_setting *get_settings(job *j, wire object, const char *name, size_t *count);
/* Has the library make one of its option structs from the argument of that name. */
upw_status read_options(job *j, const char *type, const char *name, void *pointer);
#define READ_OPTIONS(j, type, name, pointer)                                                       \
    read_options(j, #type, name, (__typeof__(type) **){pointer})
/* An aligned copy of a typed array. */
const void *get_array(job *j, wire object, const char *name, size_t width, size_t *count);

/* rows.c */
/* Sets j->schema from "schema", which is text or Arrow IPC. */
upw_status read_schema(job *j);
/* Sets j->input from "ipc", or from "columns" and "rows", which are built as the table's types. */
upw_status read_rows(job *j);
/* Replies with Arrow IPC: the schema, and j->output if that is set. */
upw_status reply_rows(job *j, const upw_schema *schema);
/* The same with the cursor's next rows, up to some megabytes. `*ended` is set after the last. */
upw_status reply_some_rows(job *j, upw_cursor *cursor, bool *ended);
__attribute__((format(printf, 2, 3))) upw_status reply_text(job *j, const char *format, ...);

/* module.c */
void log_to_sink(void *context, upw_log_level level, const char *message);

#endif
