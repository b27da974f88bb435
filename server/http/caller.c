/* A socket that its owner has closed lingers in the system's tables, where it may show as root's.
 * It has no inode then, so only an entry with one is believed. */
#include "http/caller.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

bool host_is_loopback(const char *host) {
    const char *colon = strrchr(host, ':');
    bool has_port = colon && colon[1 + strspn(colon + 1, "0123456789")] == '\0';
    span name = has_port ? span_between(host, colon) : span_of(host);
    address found;
    return is_one_of(name, "localhost.") ||
           (address_parse_host(name, 0, &found) && address_is_loopback(&found));
}

/* An end of a connection, with an IPv4 address in its IPv6 form. */
typedef struct endpoint {
    struct in6_addr host;
    in_port_t port;
} endpoint;

static endpoint endpoint_of(const address *a) {
    if (a->any.sa_family == AF_INET6) return (endpoint){a->v6.sin6_addr, a->v6.sin6_port};
    endpoint e = {.host.s6_addr = {[10] = 0xff, 0xff}, .port = a->v4.sin_port};
    memcpy(e.host.s6_addr + 12, &a->v4.sin_addr, sizeof a->v4.sin_addr);
    return e;
}

/* ---- Asking about one socket (sock_diag(7)) ---- */

static void put_endpoint(const address *a, uint32_t host[4], uint16_t *port) {
    endpoint e = endpoint_of(a);
    size_t skipped = a->any.sa_family == AF_INET6 ? 0 : 12;
    memcpy(host, e.host.s6_addr + skipped, sizeof e.host - skipped);
    *port = e.port;
}

/* False if there is no answer about that connection. */
static bool ask_system(const address *from, const address *to, struct inet_diag_msg *out) {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                  {.sdiag_family = (uint8_t)from->any.sa_family,
                   .sdiag_protocol = IPPROTO_TCP,
                   .idiag_states = UINT32_MAX,
                   .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    struct inet_diag_sockid *id = &question.body.id;
    put_endpoint(from, id->idiag_src, &id->idiag_sport);
    put_endpoint(to, id->idiag_dst, &id->idiag_dport);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    struct sockaddr_nl kernel = {AF_NETLINK};
    int link = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (link < 0) return false;
    /* Once it is connected, nobody else can send to it. The answer is there when send returns. */
    bool answered = connect(link, (struct sockaddr *)&kernel, sizeof kernel) == 0 &&
                    send(link, &question, sizeof question, 0) == sizeof question &&
                    recv(link, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(link);
    if (answered) *out = answer.body;
    /* Without such a connection, the answer may be about a socket that listens on that port. */
    return answered && out->id.idiag_sport == id->idiag_sport &&
           out->id.idiag_dport == id->idiag_dport;
}

/* ---- Reading the list of all ---- */

/* An address is listed as 32-bit words in hexadecimal, each as the processor would load it. */
static bool lists_endpoint(const char *text, const address *a) {
    endpoint e = endpoint_of(a);
    uint32_t w[4];
    memcpy(w, &e.host, sizeof w);
    char whole[48];
    snprintf(whole, sizeof whole, "%08X%08X%08X%08X:%04X", w[0], w[1], w[2], w[3], ntohs(e.port));
    return strcmp(text, whole) == 0 ||
           (a->any.sa_family == AF_INET && strcmp(text, whole + 24) == 0);
}

bool socket_line_user(const char *line, const address *from, const address *to, uid_t *out) {
    char local[48], remote[48], user[11], inode[21];
    if (sscanf(line, "%*s %47s %47s %*s %*s %*s %*s %10[0-9] %*s %20[0-9]", local, remote, user,
               inode) != 4)
        return false;
    *out = (uid_t)strtoul(user, NULL, 10);
    return strcmp(inode, "0") != 0 && lists_endpoint(local, from) && lists_endpoint(remote, to);
}

static bool search_list(const char *path, const address *from, const address *to, uid_t *out) {
    FILE *list = fopen(path, "re");
    bool found = false;
    for (char line[512]; list && !found && fgets(line, sizeof line, list);)
        found = socket_line_user(line, from, to, out);
    if (list) fclose(list);
    return found;
}

bool caller_user(int socket, uid_t *out) {
    address theirs = {0}, ours = {0};
    if (getpeername(socket, &theirs.any, &(socklen_t){sizeof theirs}) != 0 ||
        getsockname(socket, &ours.any, &(socklen_t){sizeof ours}) != 0)
        return false;
    struct inet_diag_msg answer;
    if (ask_system(&theirs, &ours, &answer)) {
        *out = answer.idiag_uid;
        return answer.idiag_inode != 0;
    }
    return search_list("/proc/net/tcp", &theirs, &ours, out) ||
           search_list("/proc/net/tcp6", &theirs, &ours, out);
}
