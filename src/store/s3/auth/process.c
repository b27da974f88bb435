/* Runs a profile's credential_process through the shell, as most of AWS's SDKs do.
 *
 * The command and what it prints may hold secrets, so no message repeats either. Its standard error
 * is ours, where a user can see its prompts and complaints. Its standard input is not, since rows
 * may be coming in there. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "store/s3/auth/source.h"

enum { LIMIT_SECONDS = 120, POLL_MS = 20, MAX_OUTPUT_BYTES = 1 << 20 };

static upw_status fail_call(const char *doing, int number, upw_error *err) {
    char words[128];
    return FAIL(err, UPW_IO, "cannot %s: %s", doing, strerror_r(number, words, sizeof words));
}

/* Gives 0 or an errno. Our threads block signals, which the child must not inherit. */
static int spawn(const char *command, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure)
        failure =
            posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = posix_spawn(child, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Takes what has been printed so far. `*is_open` is cleared at the pipe's end. */
static upw_status drain(int pipe, bytes *output, bool *is_open, upw_error *err) {
    char chunk[4096];
    ssize_t got;
    while ((got = read(pipe, chunk, sizeof chunk)) > 0) {
        if (output->size > MAX_OUTPUT_BYTES) return FAIL(err, UPW_IO, "it printed over 1 MiB");
        TRY(bytes_append(output, chunk, (size_t)got, err));
    }
    *is_open = got < 0;
    return UPW_OK;
}

/* The pipe's end is not waited for, since the command may leave an agent running that holds it. If
 * the application collects all children itself, the status is lost and only the output counts. */
static upw_status await_exit(pid_t child, int pipe, bytes *output, bool *has_ended,
                             upw_error *err) {
    env *e = env_system();
    int64_t deadline_ns = e->steady_ns(e) + LIMIT_SECONDS * NS_PER_SECOND;
    int status = 0;
    for (bool is_open = true;;) {
        *has_ended = waitpid(child, &status, WNOHANG) != 0;
        TRY(drain(pipe, output, &is_open, err));
        if (*has_ended) break;
        TRY(interrupt_check(err));
        if (e->steady_ns(e) > deadline_ns)
            return FAIL(err, UPW_IO, "it did not end within %d s", LIMIT_SECONDS);
        poll(&(struct pollfd){pipe, POLLIN, 0}, is_open, is_open ? POLL_MS : 1);
    }
    if (WIFSIGNALED(status)) return FAIL(err, UPW_IO, "signal %d ended it", WTERMSIG(status));
    if (!WEXITSTATUS(status)) return UPW_OK;
    return FAIL(err, UPW_IO, "it exited with status %d%s", WEXITSTATUS(status),
                WEXITSTATUS(status) == 127 ? ", as for a command that is not found" : "");
}

upw_status run_credential_process(const char *command, bytes *output, upw_error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return fail_call("make a pipe", errno, err);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    pid_t child = 0;
    int failure = spawn(command, ends[1], &child);
    close(ends[1]);
    bool has_ended = failure != 0;
    upw_status rc = failure ? fail_call("run /bin/sh", failure, err)
                            : await_exit(child, ends[0], output, &has_ended, err);
    close(ends[0]);
    if (!has_ended) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    return rc;
}
