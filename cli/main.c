#include <malloc.h>
#include <signal.h>
#include <stdio.h>

#include "commands/commands.h"
#include "commands/session.h"
#include "terminal.h"

static upw_status print_version(upw_error *err) {
    buffer text = {0};
    buffer_printf(&text, "upwell %s\n", upw_version());
    return print_buffer(&text, err);
}

static upw_status run(invocation *call, char **arguments, upw_error *err) {
    if (is_one_of(span_of(arguments[0]), "--version|-v|version")) return print_version(err);
    if (is_one_of(span_of(arguments[0]), "--help|-h"))
        return print_help(arguments[1] ? find_command(arguments[1]) : NULL, err);
    parse_arguments(call, arguments);
    if (has_flag(call, FLAG_HELP)) return print_help(call->command, err);
    if (has_flag(call, FLAG_QUIET)) be_quiet();
    return close_table(call, call->command->run(call, err), err);
}

/* Batches of megabytes come and go, and fresh pages for each would cost more than filling them. */
static void reuse_freed_memory(void) {
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
}

int main(int count, char **arguments) {
    if (count < 2) {
        buffer text = {0};
        put_overview(&text);
        fputs(buffer_text(&text), stderr);
        buffer_free(&text);
        return EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    reuse_freed_memory();
    invocation call = {0};
    upw_error err = {0};
    upw_status rc = run(&call, arguments + 1, &err);
    int status = call.exit_status;
    invocation_free(&call);
    if (rc == UPW_OK) rc = close_output(&err);
    progress_end();
    if (rc == UPW_BUSY) extend_error(&err, " (see --wait and --takeover)");
    bool output_closed = rc == UPW_CANCELLED && !interrupting_signal();
    if (rc == UPW_OK || output_closed) return status;
    complain("%s", err.message);
    /* Dying of the signal lets a shell stop the script or loop that ran the command. */
    if (rc == UPW_CANCELLED) raise(interrupting_signal());
    return EXIT_FAILURE;
}
