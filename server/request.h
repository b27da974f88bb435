/* One request and its reply, apart from how they travel. The order of calls is request_route,
 * request_add_body for each part, request_run, request_continue while the reply has a cursor, and
 * request_free. After a step fails, request_fail makes the reply. */
#ifndef UPW_SERVER_REQUEST_H
#define UPW_SERVER_REQUEST_H

#include "members.h"
#include "metrics.h"
#include "pool.h"

#define JSON_TYPE "application/json"
#define ARROW_TYPE "application/vnd.apache.arrow.stream"
#define TEXT_TYPE "text/plain; charset=utf-8"

/* What all requests share. */
typedef struct service {
    pool *tables;
    size_t max_body_bytes;
    metrics metrics;
    atomic_bool draining;   /* New requests are refused. */
    atomic_bool abandoning; /* Those that still run are stopped. */
} service;

/* Takes over `tables`. */
void service_start(service *s, pool *tables, size_t max_body_bytes);
STATUS service_end(service *s, upw_error *err);

typedef struct request request;
typedef upw_status handler(request *r, upw_error *err);

typedef enum { BODY_JSON, BODY_ARROW, BODY_EITHER } body_kind;
typedef enum { TABLE_NONE, TABLE_SHARED, TABLE_EXCLUSIVE } table_access;
/* Operators need a key, but are served even when the connections are all taken. */
typedef enum { CLIENTS, OPERATORS, ANYONE } audience;

typedef struct route {
    const char *name; /* For the metrics. */
    const char *method;
    const char *path; /* Each * stands for one segment. */
    handler *handle;
    table_access table;
    bool changes;
    body_kind body;
    audience audience;
} route;

typedef struct reply {
    unsigned status;
    const char *content_type;
    buffer body;
    upw_cursor *cursor; /* The rows that `body` has not reached. */
    upw_ipc_writer *writer;
} reply;

struct request {
    service *service;
    const route *route;
    const char *names[2]; /* The path's starred segments: the table, then an index. */
    bool current_names;   /* The route was asked for by its current name (names.h). */
    json_t *document;     /* The URL's arguments, and the members of a JSON body. */
    buffer body;
    size_t reserved_bytes;
    scratch scratch;
    json_t *reports;
    upw_interrupt interrupt;     /* The one that is set while it runs, for waits of our own. */
    const char *stopped_because; /* If that stopped it for the server's sake, not the client's. */

    /* For the handler. */
    members options; /* Reads `document`. */
    upw_batch *rows; /* An Arrow body. */
    pooled_table *lease;
    upw_table *table; /* The lease's handle, or that of the version asked for. */

    bool failed;
    reply reply;
};

/* Fails with an HTTP status of its own, rather than the one that the error's code implies. */
#define REFUSE(r, http_status, err, ...)                                                           \
    ((r)->reply.status = (http_status), INVALID(err, __VA_ARGS__))

/* Refuses a body of this size if it is too large. */
STATUS request_expect_body(request *r, uint64_t size, upw_error *err);
STATUS request_add_body(request *r, span part, upw_error *err);
/* These two call request_fail themselves. */
void request_run(request *r);
/* Replaces the reply's body by its next part. */
void request_continue(request *r);
void request_fail(request *r, const upw_error *err);
void request_free(request *r);

/* Takes "version" as the last of the options, and points `table` at that version. */
STATUS request_choose_version(request *r, members *options, upw_error *err);
/* Takes over and parses a report that the library made. It lasts as long as the request. */
json_t *request_keep_report(request *r, char *text);

#endif
