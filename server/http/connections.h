/* The open connections, their number and their deadlines.
 *
 * A connection is admitted at its first request that has a key, and only admitted ones count
 * against the limit. So a server that is full can still say so, and answer for its health.
 *
 * libmicrohttpd's idle time starts again with every byte. The deadline here does not: it bounds the
 * time until a request's headers have arrived and been accepted. */
#ifndef UPW_SERVER_CONNECTIONS_H
#define UPW_SERVER_CONNECTIONS_H

#include <pthread.h>

#include "support.h"

typedef struct connection {
    struct connection *next, **link;
    int socket;
    bool admitted;
    enum {
        CALLER_UNCHECKED,
        CALLER_OWNER,
        CALLER_OTHER,
        CALLER_UNKNOWN
    } caller; /* Without keys. */
    double deadline;
    char *target; /* Of the request that is arriving, still percent-encoded. */
} connection;

typedef struct connections {
    pthread_mutex_t lock; /* Guards the list, `admitted` and each deadline. */
    connection *first;
    unsigned admitted, most;
} connections;

connection *connection_add(connections *all, int socket, double deadline);
/* Before its socket is closed. */
void connection_remove(connections *all, connection *c);
/* False if there are too many. */
bool connection_admit(connections *all, connection *c);
void connection_set_deadline(connections *all, connection *c, double deadline);
/* Shuts down the sockets of those past their deadline. */
void connections_drop_overdue(connections *all);

#endif
