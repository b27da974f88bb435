#include "support/check.h"

#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"

_Thread_local upw_error test_err;

/* No test, nor a program that one starts, may ask a cloud for credentials. */
__attribute__((constructor)) static void stay_off_the_cloud(void) {
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    unsetenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    unsetenv("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    unsetenv("AWS_WEB_IDENTITY_TOKEN_FILE");
}

void check_failed(const char *call, upw_status got, const char *wanted, const char *file,
                  int line) {
    print_error("%s\n  wanted: %s\n  got status %d: %s\n", call, wanted, got,
                got == UPW_OK ? "" : test_err.message);
    _fail(file, line);
    abort();
}

bool failed_with(upw_status got, upw_status code, const char *words) {
    return got == code && strstr(test_err.message, words);
}

uint64_t test_setting(const char *name, uint64_t fallback) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static atomic_long until_failure, outstanding;

static void *failing_allocate(size_t size) {
    if (atomic_fetch_sub(&until_failure, 1) == 1) return NULL;
    atomic_fetch_add(&outstanding, 1);
    return malloc(size);
}

static void *failing_reallocate(void *memory, size_t size) {
    return atomic_fetch_sub(&until_failure, 1) == 1 ? NULL : realloc(memory, size);
}

static void counting_release(void *memory) {
    atomic_fetch_sub(&outstanding, 1);
    free(memory);
}

void sweep_allocations(upw_status (*scenario)(void *context), void *context) {
    static const upw_allocator failing = {failing_allocate, failing_reallocate, counting_release};
    for (long n = 1;; n++) {
        until_failure = n;
        outstanding = 0;
        mem_set_allocator(&failing);
        upw_status rc = scenario(context);
        mem_set_allocator(NULL);
        bool fired = until_failure <= 0;
        if (rc != UPW_OK && !(fired && rc == UPW_NO_MEMORY))
            fail_msg("with allocation %ld failing: status %d: %s", n, rc, test_err.message);
        if (outstanding > 0)
            fail_msg("with allocation %ld failing: %ld leaked", n, (long)outstanding);
        if (!fired) return;
    }
}

static char scratch_root[256];
static pid_t scratch_owner;
static VEC(char *) scratch_names;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    if (getpid() == scratch_owner) nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *test_directory(void) {
    if (!scratch_root[0]) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch_root, sizeof scratch_root, "%s/upwell-test-XXXXXX",
                 parent ? parent : "/tmp");
        assert_non_null(mkdtemp(scratch_root));
        scratch_owner = getpid();
        atexit(remove_scratch);
    }
    char *path = mem_format("%s/XXXXXX", scratch_root);
    assert_non_null(mkdtemp(path));
    OK(VEC_PUSH(scratch_names, path, &test_err));
    return path;
}
