/* Clients of the server, quick enough to leave it most of the machine. serving.py is the caller. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <upwell.h>

enum { MAX_CLIENTS = 64, MAX_REPLY_BYTES = 64 << 10 };

/* Sends each whole HTTP request once to a loopback port, on `clients` kept-alive connections that
 * each wait for one reply before the next request. Every reply must be a 200. */
UPW_CALL bench_requests(int port, const char *const *requests, const size_t *sizes, size_t count,
                        size_t clients, double *seconds, upw_error *err);

typedef struct client {
    int port;
    const char *const *requests;
    const size_t *sizes;
    size_t first, step, count;
    double *seconds;
    pthread_t thread;
    bool failed;
} client;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static bool read_reply(int connection) {
    static const char length_header[] = "Content-Length: ";
    char reply[MAX_REPLY_BYTES];
    for (size_t size = 0;;) {
        ssize_t more = recv(connection, reply + size, sizeof reply - 1 - size, 0);
        if (more <= 0) return false;
        reply[size += (size_t)more] = '\0';
        const char *body = strstr(reply, "\r\n\r\n"), *length = strstr(reply, length_header);
        if (body && !length) return false;
        if (body && body + 4 + strtoul(length + strlen(length_header), NULL, 10) <= reply + size)
            return strncmp(reply, "HTTP/1.1 200", 12) == 0;
    }
}

static void *run_client(void *context) {
    client *c = context;
    struct sockaddr_in server = {AF_INET, htons(c->port), {htonl(INADDR_LOOPBACK)}};
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    c->failed = connect(connection, (struct sockaddr *)&server, sizeof server) != 0;
    for (size_t i = c->first; i < c->count && !c->failed; i += c->step) {
        double started = now();
        ssize_t sent = send(connection, c->requests[i], c->sizes[i], MSG_NOSIGNAL);
        c->failed = sent != (ssize_t)c->sizes[i] || !read_reply(connection);
        c->seconds[i] = now() - started;
    }
    close(connection);
    return NULL;
}

upw_status bench_requests(int port, const char *const *requests, const size_t *sizes, size_t count,
                          size_t clients, double *seconds, upw_error *err) {
    client all[MAX_CLIENTS];
    size_t started = 0;
    for (; started < clients && started < MAX_CLIENTS; started++) {
        all[started] = (client){port, requests, sizes, started, clients, count, seconds};
        if (pthread_create(&all[started].thread, NULL, run_client, &all[started]) != 0) break;
    }
    bool failed = started < clients;
    for (size_t i = 0; i < started; i++) {
        pthread_join(all[i].thread, NULL);
        failed |= all[i].failed;
    }
    if (!failed) return UPW_OK;
    snprintf(err->message, sizeof err->message, "a request to the server failed");
    return err->code = UPW_IO;
}
