/* Makes a server on loopback seem far away, by holding back all that its clients send.
 * delay_proxy.py is the only caller:
 *
 *   bench_delay_proxy PORT DELAY_SECONDS
 *
 * Its standard input is the listening socket. Each connection has a thread. It logs what passes on
 * its standard output, in lines of tab-separated fields, with times by the monotonic clock:
 *
 *   >  CONNECTION  TIME  REQUEST-LINE  RANGE     a request has begun to arrive
 *   <  CONNECTION  TIME  STATUS        BYTES     so many bytes of its reply are being passed on
 *
 * Clients do not pipeline, so whatever one sends after a reply begins its next request. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 18, FIELD_BYTES = 1024 };

/* Each is timed from its own arrival, so a request in several is delayed only once. */
typedef struct held_chunk {
    struct held_chunk *next;
    double due;
    size_t size;
    char bytes[];
} held_chunk;

typedef struct connection {
    unsigned number;
    int client, server;
    held_chunk *held, **held_end;
    bool client_is_done, awaits_reply;
    long status;
    char bytes[CHUNK_BYTES + 1]; /* What was last received, and a NUL. */
} connection;

static struct sockaddr_in server_address = {.sin_family = AF_INET};
static double delay_seconds;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

/* 0 at the end of the stream, or on an error. */
static size_t receive(connection *c, int from) {
    ssize_t got = recv(from, c->bytes, CHUNK_BYTES, 0);
    size_t size = got > 0 ? (size_t)got : 0;
    c->bytes[size] = 0;
    return size;
}

static bool send_all(int to, const char *bytes, size_t size) {
    return send(to, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static int field_length(const char *text) {
    size_t length = strcspn(text, "\r\n\t");
    return length < FIELD_BYTES ? (int)length : FIELD_BYTES;
}

static void log_request(const connection *c, double time) {
    static const char header[] = "\r\nrange: bytes=";
    const char *range = strcasestr(c->bytes, header);
    range = range ? range + strlen(header) : "";
    printf(">\t%u\t%.6f\t%.*s\t%.*s\n", c->number, time, field_length(c->bytes), c->bytes,
           field_length(range), range);
}

static bool hold_request(connection *c) {
    size_t size = receive(c, c->client);
    double arrival = now();
    c->client_is_done = size == 0;
    if (c->client_is_done) return true;
    if (!c->awaits_reply) log_request(c, arrival);
    c->awaits_reply = true;
    held_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) return false;
    *chunk = (held_chunk){.due = arrival + delay_seconds, .size = size};
    memcpy(chunk->bytes, c->bytes, size);
    *c->held_end = chunk;
    c->held_end = &chunk->next;
    return true;
}

static void drop_first_chunk(connection *c) {
    held_chunk *first = c->held;
    c->held = first->next;
    if (!c->held) c->held_end = &c->held;
    free(first);
}

static bool pass_on_reply(connection *c) {
    static const char version[] = "HTTP/1.1 ";
    size_t size = receive(c, c->server);
    if (size == 0) return false;
    if (c->awaits_reply && size > strlen(version))
        c->status = strtol(c->bytes + strlen(version), NULL, 10);
    c->awaits_reply = c->status == 100; /* "Continue": the request's body is still to come. */
    printf("<\t%u\t%.6f\t%ld\t%zu\n", c->number, now(), c->status, size);
    return send_all(c->client, c->bytes, size);
}

/* Waits for something to do, and does it. False once the connection is over. */
static bool relay(connection *c) {
    if (c->client_is_done && !c->held) return false;
    double wait = c->held ? c->held->due - now() : 0;
    if (c->held && wait <= 0) {
        bool sent = send_all(c->server, c->held->bytes, c->held->size);
        drop_first_chunk(c);
        return sent;
    }
    struct timespec timeout = {(time_t)wait, (long)((wait - (double)(time_t)wait) * 1e9)};
    struct pollfd ends[] = {{c->client_is_done ? -1 : c->client, POLLIN}, {c->server, POLLIN}};
    if (ppoll(ends, 2, c->held ? &timeout : NULL, NULL) < 0) return false;
    return (!ends[0].revents || hold_request(c)) && (!ends[1].revents || pass_on_reply(c));
}

static bool send_at_once(int descriptor) {
    return setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0;
}

static void *serve(void *context) {
    connection *c = context;
    c->held_end = &c->held;
    c->server = socket(AF_INET, SOCK_STREAM, 0);
    if (c->server >= 0 && send_at_once(c->client) && send_at_once(c->server) &&
        connect(c->server, (struct sockaddr *)&server_address, sizeof server_address) == 0)
        while (relay(c)) continue;
    while (c->held) drop_first_chunk(c);
    if (c->server >= 0) close(c->server);
    close(c->client);
    free(c);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: bench_delay_proxy PORT DELAY_SECONDS <LISTENING-SOCKET\n", stderr);
        return EXIT_FAILURE;
    }
    server_address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server_address.sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10));
    delay_seconds = strtod(argv[2], NULL);
    setlinebuf(stdout);
    for (unsigned number = 0;; number++) {
        pthread_t thread;
        connection *c = calloc(1, sizeof *c);
        if (!c) break;
        c->number = number;
        c->client = accept(STDIN_FILENO, NULL, NULL);
        if (c->client < 0 || pthread_create(&thread, NULL, serve, c) != 0) {
            free(c);
            break;
        }
        pthread_detach(thread);
    }
    perror("bench_delay_proxy");
    return EXIT_FAILURE;
}
