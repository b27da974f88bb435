/* Who is calling, for a server without API keys. It listens on a loopback address only, and would
 * otherwise let every user of the machine, and any web page in their browsers, at tables that file
 * permissions keep from them. */
#ifndef UPW_SERVER_CALLER_H
#define UPW_SERVER_CALLER_H

#include <sys/types.h>

#include "http/address.h"

/* Whether a Host header names this machine's loopback interface, with or without a port. A web page
 * whose own name has been pointed at 127.0.0.1 still sends that name. */
bool host_is_loopback(const char *host);

/* The user who owns the other end of a TCP connection within this machine. False if the system does
 * not say, or that end has been closed. */
bool caller_user(int socket, uid_t *out);

/* Where the system cannot be asked about one socket, /proc/net/tcp and tcp6 list them all. This
 * reads a line, and is true if it has the owner of an open socket from `from` to `to`. */
bool socket_line_user(const char *line, const address *from, const address *to, uid_t *out);

#endif
