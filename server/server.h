/* A folder of tables, served in LanceDB's REST protocol (docs/server.md). */
#ifndef UPW_SERVER_SERVER_H
#define UPW_SERVER_SERVER_H

#include "support.h"

/* Zero means the default in every field but the first two. */
typedef struct server_options {
    const char *folder;
    upw_open_options opening;
    const char *listen;
    const char *key_file;
    const char *tls_certificate_file, *tls_key_file;
    size_t max_body_bytes;
    unsigned max_connections, max_tables;
    double idle_seconds;
    double drain_seconds; /* Negative: none. */
} server_options;

/* Serves until SIGTERM or SIGINT, and then drains. The process must have no other thread yet. */
STATUS server_run(const server_options *options, upw_error *err);

#endif
