#include "http/listener.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "http/caller.h"
#include "http/connections.h"
#include "http/mhd.h"
#include "routes.h"
#include "terminal.h"

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
/* The protocol's level: several vectors in a query and structured text queries, but no uploads in
 * parts and no blobs. */
#define PROTOCOL_HEADER "phalanx-version"
#define PROTOCOL_VERSION "0.3.0"
#define CHECK_SECONDS 0.05     /* Between looks for what stops only a request that takes a while. */
#define DRAINED_READ_SECONDS 1 /* What a step of a read may take once the server is stopping. */

enum {
    SPARE_CONNECTIONS = 128,      /* For those that are not admitted. */
    GREETING_SECONDS = 10,        /* How long one of those may stay. */
    CONNECTION_BYTES = 128 << 10, /* For the target and the headers, and then for reading. */
    SEND_BLOCK_BYTES = 64 << 10,
};

struct listener {
    listener_options options;
    struct MHD_Daemon *daemon;
    int socket;
    bool accepting;
    connections connections;
    atomic_bool muted;
    upw_error complaint; /* libmicrohttpd's first error while it starts. */
};

/* One request and its reply. */
typedef struct exchange {
    listener *listener;
    struct MHD_Connection *peer;
    connection *connection;
    request request;
    double started, deadline, step_started, next_check;
    bool replied;
    size_t sent; /* Of the part of the reply that is at hand. */
} exchange;

static connection *connection_of(struct MHD_Connection *peer) {
    return mhd.get_connection_info(peer, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static const char *header(const exchange *x, const char *name) {
    return mhd.lookup_connection_value(x->peer, MHD_HEADER_KIND, name);
}

/* 0 if it is absent or no number. */
static uint64_t header_number(const exchange *x, const char *name) {
    const char *text = header(x, name);
    return text && is_digit(*text) ? strtoull(text, NULL, 10) : 0;
}

static unsigned whole_idle_seconds(const listener *l) {
    return (unsigned)ceil(l->options.idle_seconds);
}

/* ---- Accepting a request ---- */

/* Any web page may make a browser post to a loopback address, and then sends an Origin. One that
 * points its own name there need not, but sends that name as the Host. */
static upw_status check_without_keys(exchange *x, upw_error *err) {
    request *r = &x->request;
    connection *c = x->connection;
    const char *host = header(x, MHD_HTTP_HEADER_HOST);
    if (header(x, MHD_HTTP_HEADER_ORIGIN))
        return REFUSE(r, 403, err, "a server without an API key refuses web pages");
    if (host && !host_is_loopback(host))
        return REFUSE(r, 403, err,
                      "a server without an API key answers only to localhost or a loopback "
                      "address, not to '%s'; for other names, start it with --api-key-file",
                      excerpt(span_of(host)).text);
    uid_t user;
    if (c->caller == CALLER_UNCHECKED)
        c->caller = !caller_user(c->socket, &user) ? CALLER_UNKNOWN
                    : user == geteuid()            ? CALLER_OWNER
                                                   : CALLER_OTHER;
    if (c->caller == CALLER_OWNER) return UPW_OK;
    return REFUSE(r, 403, err,
                  "a server without an API key serves only the user who started it%s; to let "
                  "others in, start it with --api-key-file and give them a key",
                  c->caller == CALLER_UNKNOWN ? ", and cannot tell whose connection this is" : "");
}

static upw_status check_caller(exchange *x, upw_error *err) {
    const key_ring *keys = x->listener->options.keys;
    if (keys->count == 0) return check_without_keys(x, err);
    const char *key = header(x, "x-api-key"), *other = header(x, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!key && other && strncasecmp(other, "Bearer ", 7) == 0) key = other + 7;
    if (key && api_keys_accept(keys, key)) return UPW_OK;
    return REFUSE(&x->request, 401, err, "%s",
                  key ? "the API key is wrong" : "the header x-api-key is missing");
}

static upw_status accept_request(exchange *x, const char *method, upw_error *err) {
    request *r = &x->request;
    connections *all = &x->listener->connections;
    upw_status routed = request_route(r, method, x->connection->target, err);
    audience open_to = r->route ? r->route->audience : CLIENTS;
    if (open_to != ANYONE) TRY(check_caller(x, err));
    if (r->service->draining) return REFUSE(r, 503, err, "the server is shutting down");
    if (open_to == CLIENTS && !connection_admit(all, x->connection))
        return REFUSE(r, 503, err, "the server has its %s; see --max-connections",
                      counted(all->most, "connection").text);
    if (open_to != ANYONE) connection_set_deadline(all, x->connection, INFINITY);
    TRY(routed);
    const char *encoding = header(x, MHD_HTTP_HEADER_CONTENT_ENCODING);
    if (encoding && !is_one_of(span_of(encoding), "identity"))
        return REFUSE(r, 415, err, "Content-Encoding is not supported; compress within Arrow");
    return request_expect_body(r, header_number(x, MHD_HTTP_HEADER_CONTENT_LENGTH), err);
}

/* A client that is cut off while it sends never reads the reason, so a refused body is usually read
 * and thrown away. */
static bool can_refuse_unread(const exchange *x) {
    return header(x, MHD_HTTP_HEADER_EXPECT) ||
           header_number(x, MHD_HTTP_HEADER_CONTENT_LENGTH) > UPW_MAX_WRITE_BYTES;
}

/* ---- Answering it ---- */

/* A read can be sent again, so it gives way to whatever it would hold up. */
static const char *reason_to_stop(const exchange *x, double now) {
    const request *r = &x->request;
    bool is_slow_read = !r->route->changes && now >= x->next_check;
    if (r->service->abandoning ||
        (is_slow_read && r->service->draining && now > x->step_started + DRAINED_READ_SECONDS))
        return "the server is shutting down";
    return is_slow_read && r->lease && r->lease->closing ? "the table is being closed" : NULL;
}

static bool should_stop(void *context) {
    exchange *x = context;
    double now = seconds_now();
    if (now > x->deadline || (x->request.stopped_because = reason_to_stop(x, now))) return true;
    if (now < x->next_check) return false;
    if (poll(&(struct pollfd){x->connection->socket, POLLRDHUP}, 1, 0) > 0) return true;
    x->next_check = now + CHECK_SECONDS;
    return false;
}

/* The time that the server works is not the client's idle time. */
static void work(exchange *x, void (*step)(request *r)) {
    mhd.set_connection_option(x->peer, MHD_CONNECTION_OPTION_TIMEOUT, 0u);
    x->step_started = seconds_now();
    if (x->next_check == 0) x->next_check = x->step_started + CHECK_SECONDS;
    x->request.interrupt = (upw_interrupt){should_stop, x};
    upw_set_interrupt(&x->request.interrupt);
    step(&x->request);
    upw_set_interrupt(NULL);
    mhd.set_connection_option(x->peer, MHD_CONNECTION_OPTION_TIMEOUT,
                              whole_idle_seconds(x->listener));
    x->request.service->metrics.sent_bytes += x->request.reply.body.size;
}

static ssize_t send_more(void *context, uint64_t position, char *into, size_t room) {
    (void)position;
    exchange *x = context;
    const reply *out = &x->request.reply;
    if (x->sent == out->body.size) {
        if (!out->cursor) return MHD_CONTENT_READER_END_OF_STREAM;
        work(x, request_continue);
        x->sent = 0;
        if (x->request.failed) return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = MIN(room, out->body.size - x->sent);
    memcpy(into, out->body.data + x->sent, size);
    x->sent += size;
    return (ssize_t)size;
}

static bool add_headers(const exchange *x, struct MHD_Response *to) {
    const request *r = &x->request;
    bool last = !x->connection->admitted || r->service->draining;
    const upw_setting headers[] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, r->reply.content_type},
        {PROTOCOL_HEADER, PROTOCOL_VERSION},
        {"X-Content-Type-Options", r->failed ? "nosniff" : NULL},
        {MHD_HTTP_HEADER_WWW_AUTHENTICATE, r->reply.status == 401 ? "Bearer" : NULL},
        {MHD_HTTP_HEADER_ALLOW, r->reply.status == 405 ? r->route->method : NULL},
        {MHD_HTTP_HEADER_CONNECTION, last ? "close" : NULL},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i].value && !mhd.add_response_header(to, headers[i].key, headers[i].value))
            return false;
    return true;
}

static enum MHD_Result respond(exchange *x) {
    const reply *out = &x->request.reply;
    struct MHD_Response *response =
        out->cursor ? mhd.create_response_from_callback(MHD_SIZE_UNKNOWN, SEND_BLOCK_BYTES,
                                                        send_more, x, NULL)
                    : mhd.create_response_from_buffer(out->body.size, out->body.data,
                                                      MHD_RESPMEM_PERSISTENT);
    if (!response) return MHD_NO;
    x->replied = true;
    metrics_count_request(&x->request.service->metrics, route_number(x->request.route), out->status,
                          seconds_now() - x->started);
    bool queued = add_headers(x, response) && mhd.queue_response(x->peer, out->status, response);
    mhd.destroy_response(response);
    return queued ? MHD_YES : MHD_NO;
}

/* ---- libmicrohttpd's callbacks ---- */

static exchange *begin_exchange(listener *l, struct MHD_Connection *peer, const char *method) {
    exchange *x = allocate(1, sizeof *x);
    *x = (exchange){l, peer, connection_of(peer), {l->options.service}, seconds_now(), INFINITY};
    uint64_t timeout_ms = header_number(x, "x-request-timeout-ms");
    if (timeout_ms) x->deadline = x->started + (double)timeout_ms / 1000;
    l->options.service->metrics
        .requests++; /* Before `draining` is read, so that a drain sees it. */
    upw_error err;
    if (accept_request(x, method, &err) != UPW_OK) request_fail(&x->request, &err);
    return x;
}

/* Called with the headers, with each part of the body, and then with none. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *peer, const char *path,
                                  const char *method, const char *version, const char *part,
                                  size_t *part_size, void **state) {
    (void)path, (void)version;
    exchange *x = *state;
    if (!x) {
        *state = x = begin_exchange(context, peer, method);
        return x->request.failed && can_refuse_unread(x) ? respond(x) : MHD_YES;
    }
    if (*part_size) {
        upw_error err;
        x->request.service->metrics.received_bytes += *part_size;
        if (!x->request.failed &&
            request_add_body(&x->request, (span){part, *part_size}, &err) != UPW_OK)
            request_fail(&x->request, &err);
        *part_size = 0;
        return MHD_YES;
    }
    if (x->replied) return MHD_NO;
    if (!x->request.failed) work(x, request_run);
    return respond(x);
}

static void on_completed(void *context, struct MHD_Connection *peer, void **state,
                         enum MHD_RequestTerminationCode how) {
    (void)peer, (void)how;
    listener *l = context;
    exchange *x = *state;
    if (!x) return;
    *state = NULL;
    connection_set_deadline(&l->connections, x->connection,
                            seconds_now() + l->options.idle_seconds);
    request_free(&x->request);
    free(x);
    l->options.service->metrics.requests--;
}

/* The path that libmicrohttpd decodes cannot tell %2F from a slash, and ends at %00. */
static void *on_target(void *context, const char *target, struct MHD_Connection *peer) {
    (void)context;
    connection *c = connection_of(peer);
    free(c->target);
    c->target = span_copy(span_of(target ? target : ""));
    return NULL;
}

static void on_connection(void *context, struct MHD_Connection *peer, void **state,
                          enum MHD_ConnectionNotificationCode what) {
    listener *l = context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
        int socket = mhd.get_connection_info(peer, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        double deadline = seconds_now() + MIN(l->options.idle_seconds, GREETING_SECONDS);
        *state = connection_add(&l->connections, socket, deadline);
        l->options.service->metrics.connections++;
    } else if (*state) {
        connection_remove(&l->connections, *state);
        *state = NULL;
        l->options.service->metrics.connections--;
    }
}

/* Once libmicrohttpd runs, it tells of little but clients that went away. */
PRINTF(2, 0) static void on_log(void *context, const char *format, va_list arguments) {
    listener *l = context;
    if (atomic_exchange(&l->muted, true)) return;
    vsnprintf(l->complaint.message, sizeof l->complaint.message, format, arguments);
}

/* ---- Starting and stopping ---- */

static struct MHD_Daemon *start_daemon(listener *l) {
    const listener_options *o = &l->options;
    struct MHD_OptionItem tls[] = {
        {o->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)o->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)o->private_key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    struct MHD_OptionItem limits[] = {
        {MHD_OPTION_LISTEN_SOCKET, l->socket},
        {MHD_OPTION_CONNECTION_LIMIT, o->max_connections + SPARE_CONNECTIONS},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES},
        {MHD_OPTION_CONNECTION_TIMEOUT, whole_idle_seconds(l)},
        {MHD_OPTION_END},
    };
    unsigned mode = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL |
                    MHD_USE_ITC | MHD_USE_ERROR_LOG | (o->certificate ? MHD_USE_TLS : 0);
    return mhd.start_daemon(mode, 0, NULL, NULL, on_request, l, MHD_OPTION_EXTERNAL_LOGGER, on_log,
                            l, MHD_OPTION_URI_LOG_CALLBACK, on_target, l,
                            MHD_OPTION_NOTIFY_COMPLETED, on_completed, l,
                            MHD_OPTION_NOTIFY_CONNECTION, on_connection, l, MHD_OPTION_ARRAY,
                            limits, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
}

upw_status listener_start(address *where, const listener_options *options, listener **out,
                          upw_error *err) {
    int socket;
    TRY(mhd_load(err));
    TRY(address_listen(where, &socket, err));
    listener *l = allocate(1, sizeof *l);
    *l = (listener){*options, .socket = socket, .accepting = true,
                    .connections = {PTHREAD_MUTEX_INITIALIZER, .most = options->max_connections}};
    l->daemon = start_daemon(l);
    l->muted = true;
    if (l->daemon) {
        *out = l;
        return UPW_OK;
    }
    span reason = span_trim(span_of(l->complaint.message));
    set_error(err, UPW_INVALID, "cannot start%s: %.*s",
              options->certificate ? " with this certificate and key" : "", (int)reason.size,
              reason.data);
    free(l);
    return UPW_INVALID;
}

void listener_drop_overdue(listener *l) {
    connections_drop_overdue(&l->connections);
}

/* The socket stays open, as libmicrohttpd may still be polling it. */
void listener_stop_accepting(listener *l) {
    l->accepting = mhd.quiesce_daemon(l->daemon) == MHD_INVALID_SOCKET;
    shutdown(l->socket, SHUT_RDWR);
}

size_t listener_requests(const listener *l) {
    return l->options.service->metrics.requests;
}

void listener_free(listener *l) {
    if (!l) return;
    mhd.stop_daemon(l->daemon);
    if (!l->accepting) close(l->socket);
    free(l);
}
