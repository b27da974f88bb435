/* The server's life: checking its options, starting, and draining. */
#include "server.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "http/address.h"
#include "http/listener.h"
#include "terminal.h"

#define DEFAULT_ADDRESS "127.0.0.1:8470"

enum {
    DEFAULT_BODY_BYTES = 256 << 20,
    DEFAULT_CONNECTIONS = 1024,
    DEFAULT_TABLES = 64,
    /* LanceDB's clients drop an idle connection after 300 s. If the server dropped it first, a
     * request could be on its way. */
    DEFAULT_IDLE_SECONDS = 360,
    DEFAULT_DRAIN_SECONDS = 25,
    MAX_SECRET_BYTES = 1 << 20,
    SERVING_TICK_MS = 250,
    DRAINING_TICK_MS = 10,
};

typedef struct server {
    server_options options;
    address address;
    buffer certificate, private_key;
    key_ring keys;
    service service;
    listener *listener;
    sigset_t stop_signals;
} server;

static server_options with_defaults(server_options o) {
    if (!o.listen) o.listen = DEFAULT_ADDRESS;
    if (!o.max_body_bytes) o.max_body_bytes = DEFAULT_BODY_BYTES;
    if (!o.max_connections) o.max_connections = DEFAULT_CONNECTIONS;
    if (!o.max_tables) o.max_tables = DEFAULT_TABLES;
    if (o.idle_seconds == 0) o.idle_seconds = DEFAULT_IDLE_SECONDS;
    if (o.drain_seconds == 0) o.drain_seconds = DEFAULT_DRAIN_SECONDS;
    return o;
}

static upw_status read_secret(const char *path, buffer *into, upw_error *err) {
    FILE *file = fopen(path, "re");
    int failure = errno;
    if (file) {
        into->size = fread(buffer_room(into, MAX_SECRET_BYTES), 1, MAX_SECRET_BYTES, file);
        failure = ferror(file) ? errno : 0;
        fclose(file);
    }
    if (!file || failure) return FAIL(err, UPW_IO, "cannot read %s: %s", path, strerror(failure));
    if (into->size < MAX_SECRET_BYTES) return UPW_OK;
    return FAIL(err, UPW_LIMIT, "%s is too large for keys or certificates", path);
}

static upw_status read_keys(const char *path, key_ring *keys, upw_error *err) {
    buffer text = {0};
    upw_status rc = read_secret(path, &text, err);
    if (rc == UPW_OK && (rc = api_keys_parse(buffer_span(&text), keys, err)) != UPW_OK)
        prefix_error(err, "%s: ", path);
    buffer_free(&text);
    struct stat found;
    if (rc == UPW_OK && stat(path, &found) == 0 && S_ISREG(found.st_mode) &&
        found.st_mode & S_IROTH)
        warn("other users may be able to read the keys in %s; see chmod", path);
    return rc;
}

static upw_status check_access(server *s, upw_error *err) {
    const server_options *o = &s->options;
    TRY(address_parse(o->listen, &s->address, err));
    bool exposed = !address_is_loopback(&s->address);
    if (exposed && !o->key_file)
        return INVALID(err, "%s is not a loopback address, so it needs --api-key-file", o->listen);
    if (o->key_file) TRY(read_keys(o->key_file, &s->keys, err));
    if (o->tls_certificate_file) {
        TRY(read_secret(o->tls_certificate_file, &s->certificate, err));
        TRY(read_secret(o->tls_key_file, &s->private_key, err));
    } else if (exposed) {
        warn("without --tls-cert, keys and rows cross the network unencrypted");
    }
    return UPW_OK;
}

/* A wrong path or wrong credentials should stop the server now, not fail its first request. */
static upw_status check_folder(const server *s, upw_error *err) {
    const char *folder = s->options.folder;
    struct stat found;
    if (!*folder || (stat(folder, &found) == 0 && !S_ISDIR(found.st_mode)))
        return INVALID(err, "'%s' is not a folder", folder);
    buffer versions = {0};
    buffer_printf(&versions, "%s/_versions", folder);
    bool is_table = access(buffer_text(&versions), F_OK) == 0;
    buffer_free(&versions);
    if (is_table) return INVALID(err, "%s is a table; serve the folder that holds it", folder);
    char *names;
    TRY(pool_list(s->service.tables, &names, err));
    upw_free(names);
    return UPW_OK;
}

static void allow_all_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static upw_status start(server *s, upw_error *err) {
    const server_options *o = &s->options;
    bool secure = o->tls_certificate_file != NULL;
    listener_options listening = {
        .service = &s->service,
        .keys = &s->keys,
        .certificate = secure ? buffer_text(&s->certificate) : NULL,
        .private_key = secure ? buffer_text(&s->private_key) : NULL,
        .max_connections = o->max_connections,
        .idle_seconds = o->idle_seconds,
    };
    allow_all_descriptors();
    TRY(listener_start(&s->address, &listening, &s->listener, err));
    buffer line = {0};
    buffer_printf(&line, "Listening on %s://%s\n", secure ? "https" : "http",
                  address_text(&s->address).text);
    upw_error unread;
    if (print_buffer(&line, &unread) != UPW_OK) warn("%s", unread.message);
    return UPW_OK;
}

/* Says whether a signal came meanwhile. */
static bool tick(server *s, long milliseconds) {
    listener_drop_overdue(s->listener);
    return sigtimedwait(&s->stop_signals, NULL, &(struct timespec){0, milliseconds * 1000000}) > 0;
}

/* A second signal ends the wait. */
static void drain(server *s) {
    double deadline = seconds_now() + s->options.drain_seconds;
    s->service.draining = true;
    listener_stop_accepting(s->listener);
    while (listener_requests(s->listener) && seconds_now() < deadline)
        if (tick(s, DRAINING_TICK_MS)) break;
    size_t left = listener_requests(s->listener);
    if (left) warn("stopping %s", counted(left, "unfinished request").text);
    s->service.abandoning = true;
}

upw_status server_run(const server_options *options, upw_error *err) {
    server s = {.options = with_defaults(*options)};
    sigemptyset(&s.stop_signals);
    sigaddset(&s.stop_signals, SIGTERM);
    sigaddset(&s.stop_signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &s.stop_signals, NULL); /* Every later thread inherits this. */
    service_start(&s.service, pool_new(options->folder, &options->opening, s.options.max_tables),
                  s.options.max_body_bytes);
    upw_status rc;
    CHECK(check_access(&s, err));
    CHECK(check_folder(&s, err));
    CHECK(start(&s, err));
    while (!tick(&s, SERVING_TICK_MS)) continue;
    drain(&s);
done:
    listener_free(s.listener);
    upw_error later;
    upw_status closed = service_end(&s.service, rc == UPW_OK ? err : &later);
    api_keys_free(&s.keys);
    buffer_free(&s.certificate);
    buffer_free(&s.private_key);
    return rc == UPW_OK ? closed : rc;
}
