#include "http/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

bool address_parse_host(span written, uint16_t port, address *out) {
    char host[INET6_ADDRSTRLEN];
    if (is_one_of(written, "localhost")) written = span_of("127.0.0.1");
    bool bracketed = span_starts(written, "[") && written.data[written.size - 1] == ']';
    if (bracketed) written = (span){written.data + 1, written.size - 2};
    if (written.size >= sizeof host) return false;
    snprintf(host, sizeof host, "%.*s", (int)written.size, written.data);
    if (bracketed) {
        out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, host, &out->v6.sin6_addr) == 1;
    }
    out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, host, &out->v4.sin_addr) == 1;
}

upw_status address_parse(const char *text, address *out, upw_error *err) {
    const char *colon = strrchr(text, ':');
    if (colon && is_digit(colon[1])) {
        char *end;
        unsigned long port = strtoul(colon + 1, &end, 10);
        if (!*end && port <= UINT16_MAX && address_parse_host(span_between(text, colon), port, out))
            return UPW_OK;
    }
    return INVALID(err,
                   "expected an IP address and a port, as 127.0.0.1:8470 or [::1]:8470, not '%s'",
                   excerpt(span_of(text)).text);
}

bool address_is_loopback(const address *a) {
    if (a->any.sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&a->v6.sin6_addr);
    return ntohl(a->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

short_text address_text(const address *a) {
    short_text p;
    char host[INET6_ADDRSTRLEN];
    if (a->any.sa_family == AF_INET6)
        snprintf(p.text, sizeof p.text, "[%s]:%u",
                 inet_ntop(AF_INET6, &a->v6.sin6_addr, host, sizeof host), ntohs(a->v6.sin6_port));
    else
        snprintf(p.text, sizeof p.text, "%s:%u",
                 inet_ntop(AF_INET, &a->v4.sin_addr, host, sizeof host), ntohs(a->v4.sin_port));
    return p;
}

upw_status address_listen(address *a, int *out, upw_error *err) {
    const int on = 1;
    socklen_t size = a->any.sa_family == AF_INET6 ? sizeof a->v6 : sizeof a->v4;
    int made = socket(a->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (made >= 0 && setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(made, &a->any, size) == 0 && listen(made, SOMAXCONN) == 0 &&
        getsockname(made, &a->any, &size) == 0) {
        *out = made;
        return UPW_OK;
    }
    int failure = errno;
    if (made >= 0) close(made);
    return FAIL(err, UPW_IO, "cannot listen on %s: %s", address_text(a).text, strerror(failure));
}
