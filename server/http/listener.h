/* HTTP. Each connection has a thread, so writers that wait for a commit join one group commit. */
#ifndef UPW_SERVER_LISTENER_H
#define UPW_SERVER_LISTENER_H

#include "http/address.h"
#include "http/api_keys.h"
#include "request.h"

/* All of it outlives the listener. */
typedef struct listener_options {
    service *service;
    const key_ring *keys;                  /* Empty: no key is needed. */
    const char *certificate, *private_key; /* PEM, or NULL for plain HTTP. */
    unsigned max_connections;
    double idle_seconds;
} listener_options;

typedef struct listener listener;

STATUS listener_start(address *where, const listener_options *options, listener **out,
                      upw_error *err);
/* Call it often. */
void listener_drop_overdue(listener *l);
void listener_stop_accepting(listener *l);
/* Those that have begun to arrive, and whose replies are not yet sent. */
size_t listener_requests(const listener *l);
/* Closes every connection, and waits for its thread. */
void listener_free(listener *l);

#endif
