/* The address to listen on. */
#ifndef UPW_SERVER_ADDRESS_H
#define UPW_SERVER_ADDRESS_H

#include <netinet/in.h>

#include "support.h"

typedef union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

/* "127.0.0.1:80", "[::1]:80" or "localhost:80". No name is looked up. */
STATUS address_parse(const char *text, address *out, upw_error *err);
/* The part before the port. */
bool address_parse_host(span written, uint16_t port, address *out);
bool address_is_loopback(const address *a);
short_text address_text(const address *a);
/* Makes a listening socket. A port of 0 is replaced by the one that it got. */
STATUS address_listen(address *a, int *out, upw_error *err);

#endif
