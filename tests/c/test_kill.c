/* Real processes on the local disk, or in the s3:// folder that UPWELL_FOLDER names. UPWELL_KILLS
 * is how many writers are killed in all. */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/bands.h"

/* In memory that the writer shares with the test. Versions of each band. */
typedef struct progress {
    atomic_int_fast64_t attempted[BANDS], acknowledged[BANDS];
    atomic_uint_fast64_t writes;
} progress;

static bool is_remote(void) {
    return getenv("UPWELL_FOLDER") != NULL;
}

static const char *new_place(void) {
    static char uri[1024];
    static unsigned count;
    if (!is_remote()) return test_directory();
    snprintf(uri, sizeof uri, "%s/%u.lance", getenv("UPWELL_FOLDER"), count++);
    return uri;
}

static void exit_on_failure(upw_status rc) {
    if (rc == UPW_OK) return;
    fprintf(stderr, "the child failed: %s: %s\n", upw_status_name(rc), test_err.message);
    _exit(1);
}

static _Noreturn void write_until_killed(const char *path, progress *p, uint64_t seed) {
    enum { ORPHAN_SECONDS = 60 };
    alarm(ORPHAN_SECONDS);
    upw_table *t;
    upw_open_options options = {sizeof options, .retention_seconds = 1};
    exit_on_failure(upw_open(path, &options, &t, &test_err));
    for (;; p->writes++) {
        int band = (int)random_below(&seed, BANDS);
        upw_durability durability = UPW_DURABILITY_ASYNC + (upw_durability)random_below(&seed, 3);
        int64_t version = ++p->attempted[band];
        exit_on_failure(band_write(t, band, version, durability));
        if (durability != UPW_DURABILITY_ASYNC) p->acknowledged[band] = version;
        uint64_t roll = random_below(&seed, 60);
        if (roll == 0) exit_on_failure(upw_optimize(t, &test_err));
        if (roll == 1) exit_on_failure(upw_gc(t, NULL, NULL, &test_err));
    }
}

static void kill_a_writer(const char *path, progress *p, uint64_t *seed) {
    uint64_t child_seed = random_next(seed);
    /* Some die while they open the table or claim its shards. */
    uint64_t writes = random_below(seed, 4) ? random_below(seed, 100) : 0;
    p->writes = 0;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) write_until_killed(path, p, child_seed);
    int status;
    while (p->writes < writes) {
        assert_int_equal(waitpid(child, &status, WNOHANG), 0);
        usleep(200);
    }
    usleep((useconds_t)random_below(seed, 10000));
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    if (is_remote()) usleep(300000); /* What it had sent may still land. */
}

static upw_table *open_reader(const char *path) {
    upw_table *t;
    upw_open_options options = {sizeof options, .read_only = true, .manual_maintenance = true};
    OK(upw_open(path, &options, &t, &test_err));
    return t;
}

static void kill_writers(bool sharded, uint64_t kills, uint64_t *seed) {
    const char *path = new_place();
    progress *p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(p != MAP_FAILED);
    bands_create(path, sharded);
    upw_table *follower = open_reader(path);
    for (uint64_t round = 0; round < kills; round++) {
        kill_a_writer(path, p, seed);
        int64_t versions[BANDS], followed[BANDS];
        upw_table *t = open_reader(path);
        OK(bands_read(t, round, versions));
        OK(upw_close(t, &test_err));
        OK(bands_read(follower, round + 1, followed));
        assert_memory_equal(versions, followed, sizeof versions);
        for (int band = 0; band < BANDS; band++) {
            assert_in_range(versions[band], p->acknowledged[band], p->attempted[band]);
            p->acknowledged[band] = versions[band];
        }
    }
    OK(upw_close(follower, &test_err));
    munmap(p, sizeof *p);
}

static void a_killed_writer_loses_nothing_acknowledged(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1), wanted = test_setting("UPWELL_KILLS", 24);
    /* Every other table has several shards. */
    uint64_t killed = 0, each = MIN((wanted + 1) / 2, 100);
    for (bool sharded = false; killed < wanted; killed += each, sharded = !sharded)
        kill_writers(sharded, each, &seed);
    print_message("%" PRIu64 " writers killed with SIGKILL\n", killed);
}

static _Noreturn void use_after_fork(const char *path, upw_table *inherited) {
    int64_t versions[BANDS];
    bool refused = bands_read(inherited, 0, versions) == UPW_CLOSED &&
                   band_write(inherited, 0, 5, UPW_DURABILITY_OS) == UPW_CLOSED &&
                   upw_flush(inherited, NULL) == UPW_CLOSED &&
                   upw_close(inherited, NULL) == UPW_CLOSED;
    upw_table *t;
    upw_open_options options = {sizeof options, .manual_maintenance = true, .busy_timeout_ms = -1};
    exit_on_failure(upw_open(path, &options, &t, &test_err));
    exit_on_failure(bands_read(t, 0, versions));
    /* S3 has no locks, so there the child would take the shard. */
    bool parent_keeps_shard = is_remote() || band_write(t, 0, 5, UPW_DURABILITY_OS) == UPW_BUSY;
    exit_on_failure(band_write(t, 1, 7, UPW_DURABILITY_OS));
    exit_on_failure(upw_close(t, &test_err));
    _exit(refused && parent_keeps_shard && versions[0] == 1 ? 0 : 2);
}

static void a_forked_child_opens_its_own_handle(void **state) {
    (void)state;
    const char *path = new_place();
    bands_create(path, true);
    upw_table *t;
    upw_open_options options = {sizeof options, .manual_maintenance = true};
    OK(upw_open(path, &options, &t, &test_err));
    OK(band_write(t, 0, 1, UPW_DURABILITY_OS));
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) use_after_fork(path, t);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    OK(band_write(t, 0, 2, UPW_DURABILITY_OS));
    int64_t versions[BANDS], wanted[BANDS] = {2, 7};
    OK(bands_read(t, 0, versions));
    assert_memory_equal(versions, wanted, sizeof wanted);
    OK(upw_close(t, &test_err));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_writer_loses_nothing_acknowledged),
        cmocka_unit_test(a_forked_child_opens_its_own_handle),
    };
    return RUN_TESTS(tests, argc, argv);
}
