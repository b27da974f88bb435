/* What every C test includes: cmocka, checks on statuses, seeds and a failing allocator. */
#ifndef UPW_TESTS_CHECK_H
#define UPW_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/hash.h"
#include "lance/shard_manifest.h"

/* Of a table that Upwell made without sharding. */
#define ONLY_SHARD ((shard_address){MEM_WAL_DIRECTORY, shard_id_unsharded()})

/* The error object that checked calls fill in: OK(store_get(s, "a", &out, &test_err)). */
extern _Thread_local upw_error test_err;

_Noreturn void check_failed(const char *call, upw_status got, const char *wanted, const char *file,
                            int line);
bool failed_with(upw_status got, upw_status code, const char *words);

#define OK(call)                                                                                   \
    do {                                                                                           \
        upw_status check_rc_ = (call);                                                             \
        if (check_rc_ != UPW_OK) check_failed(#call, check_rc_, "success", __FILE__, __LINE__);    \
    } while (0)

/* The call fails with that code, and its message contains `words`. */
#define FAILS(call, code, words)                                                                   \
    do {                                                                                           \
        upw_status check_rc_ = (call);                                                             \
        if (!failed_with(check_rc_, code, words))                                                  \
            check_failed(#call, check_rc_, words, __FILE__, __LINE__);                             \
    } while (0)

/* Waits for another thread to bring it about. It needs unistd.h. */
#define EVENTUALLY(condition)                                                                      \
    for (int naps_ = 0; !(condition); usleep(1000))                                                \
        if (++naps_ > 60000) fail_msg("it never came about that %s", #condition)

/* A number from the environment, such as UPWELL_SEED, or the fallback. */
uint64_t test_setting(const char *name, uint64_t fallback);

static inline uint64_t random_below(uint64_t *state, uint64_t bound) {
    return random_next(state) % bound;
}

/* Runs `scenario` with its first allocation failing, then its second, and so on until none fails.
 * Each run must end in UPW_OK or UPW_NO_MEMORY, and leak nothing. */
void sweep_allocations(upw_status (*scenario)(void *context), void *context);

/* A new, empty directory, removed at exit. The text is valid until then. */
const char *test_directory(void);

/* Runs the tests, or those that match the pattern in argv[1]. */
#define RUN_TESTS(tests, argc, argv)                                                               \
    ((argc) > 1 ? cmocka_set_test_filter((argv)[1]) : (void)0,                                     \
     cmocka_run_group_tests(tests, NULL, NULL))

#endif
