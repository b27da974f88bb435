/* serve. */
#include "commands/commands.h"
#include "commands/session.h"
#include "server.h"

upw_status run_serve(invocation *call, upw_error *err) {
    refuse_without(call, FLAG_TLS_CERT, FLAG_TLS_KEY);
    refuse_without(call, FLAG_TLS_KEY, FLAG_TLS_CERT);
    server_options options = {
        .folder = call->operands.items[0],
        .opening = open_options(call, TO_WRITE),
        .listen = flag_text(call, FLAG_LISTEN),
        .key_file = flag_text(call, FLAG_API_KEY_FILE),
        .tls_certificate_file = flag_text(call, FLAG_TLS_CERT),
        .tls_key_file = flag_text(call, FLAG_TLS_KEY),
        .max_body_bytes = flag_bytes(call, FLAG_MAX_BODY),
        .max_connections = (unsigned)flag_number(call, FLAG_MAX_CONNECTIONS, 1, 100000),
        .max_tables = (unsigned)flag_number(call, FLAG_MAX_TABLES, 1, 100000),
        .idle_seconds = flag_time(call, FLAG_IDLE_TIMEOUT, 1000) / 1000.0,
        .drain_seconds = flag_time(call, FLAG_DRAIN_TIMEOUT, 1000) / 1000.0,
    };
    options.opening.retention_seconds = flag_time(call, FLAG_RETENTION, 1);
    if (options.max_body_bytes > UPW_MAX_WRITE_BYTES) usage_error(call, "--max-body is at most 1G");
    if (options.idle_seconds < 0) usage_error(call, "--idle-timeout must be above 0");
    return server_run(&options, err);
}
