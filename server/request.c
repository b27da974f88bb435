#include "request.h"

#include "reply.h"
#include "terminal.h"

enum {
    /* Parsed JSON takes many times the room of its text. */
    MAX_JSON_BYTES = 16 << 20,
    JSON_GROWTH = 16,
    /* Rows that grow by more than this when decompressed need room for the largest body. */
    USUAL_COMPRESSION = 16,
    MIN_DECODED_BYTES = 64 << 10,
    /* All requests together may take this many times the largest body, or the least budget. */
    BUDGET_IN_BODIES = 4,
    MIN_BUDGET_BYTES = 512 << 20,
};

static void *allocate_for_json(size_t size) {
    return reallocate(NULL, size, 1);
}

void service_start(service *s, pool *tables, size_t max_body_bytes) {
    /* Otherwise a list that ran out of memory would be sent without some of its items. */
    json_set_alloc_funcs(allocate_for_json, free);
    json_object_seed(0);
    *s = (service){tables, max_body_bytes};
}

upw_status service_end(service *s, upw_error *err) {
    return pool_free(s->tables, err);
}

/* ---- The body ---- */

static upw_status reserve(request *r, size_t bytes, upw_error *err) {
    service *s = r->service;
    size_t budget = MAX(BUDGET_IN_BODIES * s->max_body_bytes, MIN_BUDGET_BYTES);
    r->reserved_bytes += bytes;
    if (atomic_fetch_add(&s->metrics.body_bytes, bytes) + bytes <= budget) return UPW_OK;
    return REFUSE(r, 429, err, "too many large requests are under way; try again");
}

static void drop_input(request *r) {
    buffer_free(&r->body);
    upw_batch_free(r->rows);
    json_decref(r->document);
    json_decref(r->reports);
    scratch_free(&r->scratch);
    r->rows = NULL;
    r->document = r->reports = NULL;
    r->service->metrics.body_bytes -= r->reserved_bytes;
    r->reserved_bytes = 0;
}

static upw_status check_size(request *r, body_kind kind, uint64_t size, upw_error *err) {
    if (size > r->service->max_body_bytes)
        return REFUSE(r, 413, err,
                      "a request has at most %s; send it in parts, or raise --max-body",
                      counted(r->service->max_body_bytes, "byte").text);
    if (size > MAX_JSON_BYTES && kind == BODY_JSON)
        return REFUSE(r, 413, err, "a request has at most %s of JSON",
                      counted(MAX_JSON_BYTES, "byte").text);
    return UPW_OK;
}

upw_status request_expect_body(request *r, uint64_t size, upw_error *err) {
    if (size && strcmp(r->route->method, "GET") == 0)
        return INVALID(err, "a GET request has no body");
    return check_size(r, r->route->body, size, err);
}

upw_status request_add_body(request *r, span part, upw_error *err) {
    TRY(request_expect_body(r, r->body.size + part.size, err));
    TRY(reserve(r, part.size, err));
    if (buffer_try_add(&r->body, part)) return UPW_OK;
    return REFUSE(r, 429, err, "there is no memory for the request; try again");
}

static upw_status decode_rows(request *r, upw_error *err) {
    span body = buffer_span(&r->body);
    size_t most = r->service->max_body_bytes;
    size_t usual = MIN(MAX(USUAL_COMPRESSION * body.size, MIN_DECODED_BYTES), most);
    TRY(reserve(r, usual, err));
    upw_status rc = upw_ipc_decode(body.data, body.size, usual, &r->rows, err);
    if (rc == UPW_LIMIT && usual < most) {
        TRY(reserve(r, most - usual, err));
        rc = upw_ipc_decode(body.data, body.size, most, &r->rows, err);
    }
    buffer_free(&r->body);
    if (rc == UPW_OK || rc == UPW_NO_MEMORY || rc == UPW_CANCELLED) return rc;
    prefix_error(err, "the body is not Arrow rows that the server can take: ");
    r->reply.status = rc == UPW_LIMIT ? 413 : 400;
    return err->code = UPW_INVALID;
}

static upw_status decode_json(request *r, upw_error *err) {
    if (r->body.size == 0) return UPW_OK;
    TRY(check_size(r, BODY_JSON, r->body.size, err));
    TRY(reserve(r, JSON_GROWTH * r->body.size, err));
    json_error_t why;
    json_t *body = json_loadb(r->body.data, r->body.size, JSON_REJECT_DUPLICATES, &why);
    if (!body) return INVALID(err, "the body is not JSON: %s, at byte %d", why.text, why.position);
    bool is_object = json_is_object(body);
    size_t members_given = json_object_size(r->document) + json_object_size(body);
    json_object_update_new(r->document, body);
    if (!is_object) return INVALID(err, "the body must be a JSON object");
    if (json_object_size(r->document) == members_given) return UPW_OK;
    return INVALID(err, "an option is given both in the URL and in the body");
}

static upw_status decode_body(request *r, upw_error *err) {
    bool looks_like_arrow = span_starts(buffer_span(&r->body), "\xff\xff\xff\xff");
    if (r->route->body == BODY_ARROW || (r->route->body == BODY_EITHER && looks_like_arrow))
        return decode_rows(r, err);
    return decode_json(r, err);
}

/* ---- The table ---- */

/* A client may choose what separates namespaces from a table's name, such as a dot. */
static upw_status refuse_namespace(request *r, upw_error *err) {
    const char *delimiter = take_text(&r->options, "delimiter");
    if (r->route->table != TABLE_NONE && delimiter && *delimiter && strstr(r->names[0], delimiter))
        return FAIL(err, UPW_UNSUPPORTED, "namespaces are not supported");
    return r->options.rc;
}

static lease_kind kind_of_lease(const request *r) {
    if (r->route->table == TABLE_EXCLUSIVE) return LEASE_EXCLUSIVE;
    return r->route->changes ? LEASE_TO_CHANGE : LEASE_TO_READ;
}

static upw_status lease_table(request *r, upw_error *err) {
    if (r->route->table == TABLE_NONE) return UPW_OK;
    TRY(pool_lease(r->service->tables, r->names[0], kind_of_lease(r), r->interrupt, &r->lease,
                   err));
    if (r->route->table == TABLE_SHARED) r->table = r->lease->table;
    return UPW_OK;
}

upw_status request_choose_version(request *r, members *options, upw_error *err) {
    upw_open_options opening = r->lease->opening;
    opening.version = take_number(options, "version", INT64_MAX);
    TRY(members_end(options));
    if (!has_member(options, "version")) return UPW_OK;
    if (opening.version == 0) return FAIL(err, UPW_NOT_FOUND, "versions start at 1");
    opening.log = NULL; /* A cursor may outlive the lease. */
    return upw_open(r->lease->uri, &opening, &r->table, err);
}

/* After these, only a new handle is sure to agree with what is stored. */
static bool spoils_handle(upw_status rc) {
    return rc == UPW_FENCED || rc == UPW_OUTCOME_UNKNOWN || rc == UPW_EXPIRED;
}

static void release_table(request *r, upw_status rc) {
    if (!r->lease) return;
    bool is_version = r->table && r->table != r->lease->table;
    if (is_version) upw_close(r->table, NULL);
    pool_release(r->service->tables, r->lease, kind_of_lease(r), !is_version && spoils_handle(rc));
    r->lease = NULL;
    r->table = NULL;
}

json_t *request_keep_report(request *r, char *text) {
    json_t *report = json_loads(text, 0, NULL);
    upw_free(text);
    if (!r->reports) r->reports = json_array();
    json_array_append_new(r->reports, report);
    return report;
}

/* ---- Running ---- */

void request_run(request *r) {
    upw_error err;
    r->options = (members){r->document, &r->scratch, &err};
    upw_status rc = decode_body(r, &err);
    if (rc == UPW_OK) rc = refuse_namespace(r, &err);
    if (rc == UPW_OK) rc = lease_table(r, &err);
    if (rc == UPW_OK) rc = r->route->handle(r, &err);
    r->options.err = NULL;
    release_table(r, rc);
    if (rc == UPW_OK) {
        r->reply.status = 200;
        drop_input(r);
    } else {
        request_fail(r, &err);
    }
}

void request_continue(request *r) {
    upw_error err;
    r->reply.body.size = 0;
    if (reply_more_rows(&r->reply, &err) == UPW_OK) return;
    r->reply.status = 0;
    request_fail(r, &err);
}

/* LanceDB's clients send a request again after 409, 429, 500, 502, 503 and 504, even an append or
 * "n = n + 1". So a change gets one of those only if none of it was made. */
static unsigned status_of(const request *r, upw_status rc) {
    switch (rc) {
    case UPW_INVALID:
    case UPW_EXISTS:
    case UPW_UNSUPPORTED:
    case UPW_LIMIT: return 400;
    case UPW_NOT_FOUND: return 404;
    case UPW_CANCELLED: return r->stopped_because ? 503 : 408;
    case UPW_CONFLICT: return 409;
    case UPW_FENCED: return 421;
    case UPW_BUSY: return 429;
    case UPW_EXPIRED: return 503;
    default: return r->route && r->route->changes ? 507 : 500;
    }
}

void request_fail(request *r, const upw_error *err) {
    unsigned status = r->reply.status ? r->reply.status : status_of(r, err->code);
    if (r->route && (status == 421 || status == 500 || status == 507))
        warn("%s %s: %s", r->route->name, r->names[0] ? r->names[0] : "", err->message);
    reply_free(&r->reply);
    r->reply = (reply){status, TEXT_TYPE};
    if (err->code == UPW_CANCELLED && r->stopped_because)
        buffer_printf(&r->reply.body, "%s: ", r->stopped_because);
    put_printable(&r->reply.body, span_of(err->message));
    buffer_put_char(&r->reply.body, '\n');
    r->failed = true;
    r->names[0] = r->names[1] = NULL;
    drop_input(r);
}

void request_free(request *r) {
    drop_input(r);
    reply_free(&r->reply);
}
