/* Real processes on the local disk, or in the s3:// folder that UPWELL_FOLDER names. UPWELL_KILLS
 * is how many writers each test kills. */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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

/* A child that is stuck for so long dies of SIGALRM, which fails the test. */
enum { STUCK_SECONDS = 60 };

static upw_table *open_in_child(const char *path) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(STUCK_SECONDS);
    upw_table *t;
    upw_open_options options = {sizeof options, .retention_seconds = 1};
    exit_on_failure(upw_open(path, &options, &t, &test_err));
    return t;
}

static void end_round_in_child(upw_table *t, uint64_t *seed) {
    uint64_t roll = random_below(seed, 60);
    if (roll == 0) exit_on_failure(upw_optimize(t, &test_err));
    if (roll == 1) exit_on_failure(upw_gc(t, NULL, NULL, &test_err));
    alarm(STUCK_SECONDS);
}

static void kill_child(pid_t child) {
    int status;
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void let_requests_land(void) {
    if (is_remote()) usleep(300000); /* A killed writer may have sent some. */
}

static _Noreturn void write_until_killed(const char *path, progress *p, uint64_t seed) {
    upw_table *t = open_in_child(path);
    for (;; p->writes++) {
        int band = (int)random_below(&seed, BANDS);
        upw_durability durability = UPW_DURABILITY_ASYNC + (upw_durability)random_below(&seed, 3);
        int64_t version = ++p->attempted[band];
        exit_on_failure(band_write(t, band, version, durability));
        if (durability != UPW_DURABILITY_ASYNC) p->acknowledged[band] = version;
        end_round_in_child(t, &seed);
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
    kill_child(child);
    let_requests_land();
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

/* Several writers at once. Each overwrites a band of its own, and all add to the version of the
 * last band, the counter, which nothing else changes. Its step leaves the band's keys as they are.
 */
enum { WRITERS = BANDS - 1, COUNTER = BANDS - 1, COUNTER_STEP = 4 };

typedef struct crowd {
    atomic_int_fast64_t attempted[BANDS], acknowledged[BANDS];
    atomic_uint_fast64_t writes[WRITERS];
    pid_t children[WRITERS];
} crowd;

static upw_status add_to_counter(upw_table *t, upw_durability durability) {
    char where[32], sum[32];
    snprintf(where, sizeof where, "band = %d", COUNTER);
    snprintf(sum, sizeof sum, "version + %d", COUNTER_STEP);
    upw_write_options options = {sizeof options, .durability = durability};
    return upw_update(t, where, &(upw_setting){"version", sum}, 1, &options, NULL, &test_err);
}

static _Noreturn void write_in_crowd(const char *path, crowd *c, int band, uint64_t seed) {
    upw_table *t = open_in_child(path);
    for (;; c->writes[band]++) {
        upw_durability durability = UPW_DURABILITY_ASYNC + (upw_durability)random_below(&seed, 3);
        if (random_below(&seed, 2)) {
            c->attempted[COUNTER] += COUNTER_STEP;
            exit_on_failure(add_to_counter(t, durability));
            c->acknowledged[COUNTER] += COUNTER_STEP; /* Even an async update waits for the log. */
        } else {
            int64_t version = ++c->attempted[band];
            exit_on_failure(band_write(t, band, version, durability));
            if (durability != UPW_DURABILITY_ASYNC) c->acknowledged[band] = version;
        }
        end_round_in_child(t, &seed);
    }
}

static void join_crowd(const char *path, crowd *c, int writer, uint64_t *seed) {
    uint64_t child_seed = random_next(seed);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) write_in_crowd(path, c, writer, child_seed);
    c->children[writer] = child;
}

static void await_writes(crowd *c, int writer, uint64_t more) {
    int status;
    for (uint64_t wanted = c->writes[writer] + more; c->writes[writer] < wanted; usleep(200))
        assert_int_equal(waitpid(c->children[writer], &status, WNOHANG), 0);
}

/* A read has all that was acknowledged before it began, and only what was tried before it ended. */
static void read_crowd(upw_table *t, crowd *c, uint64_t way, int64_t versions[BANDS]) {
    int64_t least[BANDS];
    for (int band = 0; band < BANDS; band++) least[band] = c->acknowledged[band];
    OK(bands_read(t, way, versions));
    for (int band = 0; band < BANDS; band++)
        assert_in_range(versions[band], least[band], c->attempted[band]);
}

static void replace_a_writer(const char *path, crowd *c, uint64_t *seed) {
    int victim = (int)random_below(seed, WRITERS);
    /* Some die while they open the table or claim its shards. */
    await_writes(c, victim, random_below(seed, 4) ? random_below(seed, 20) : 0);
    usleep((useconds_t)random_below(seed, 10000));
    kill_child(c->children[victim]);
    if (random_below(seed, 2)) await_writes(c, (victim + 1) % WRITERS, 2);
    join_crowd(path, c, victim, seed);
}

/* Each kill may leave one addition in doubt, and a wide range would hide a lost one. So after a few
 * kills all the writers die, and the range closes on what the table then holds. */
static void settle_crowd(const char *path, crowd *c, upw_table *follower, uint64_t way) {
    for (int writer = 0; writer < WRITERS; writer++) kill_child(c->children[writer]);
    let_requests_land();
    int64_t versions[BANDS], followed[BANDS];
    upw_table *t = open_reader(path);
    read_crowd(t, c, way, versions);
    OK(upw_close(t, &test_err));
    read_crowd(follower, c, way + 1, followed);
    assert_memory_equal(versions, followed, sizeof versions);
    for (int band = 0; band < BANDS; band++) c->acknowledged[band] = versions[band];
    c->attempted[COUNTER] = versions[COUNTER];
}

static uint64_t kill_in_crowd(bool sharded, uint64_t wanted, uint64_t *seed) {
    enum { REPLACEMENTS = 3 };
    const char *path = new_place();
    crowd *c = mmap(NULL, sizeof *c, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(c != MAP_FAILED);
    bands_create(path, sharded);
    upw_table *follower = open_reader(path);
    uint64_t killed = 0;
    for (; killed < wanted; killed += REPLACEMENTS + WRITERS) {
        for (int writer = 0; writer < WRITERS; writer++) join_crowd(path, c, writer, seed);
        for (int i = 0; i < REPLACEMENTS; i++) {
            int64_t versions[BANDS];
            replace_a_writer(path, c, seed);
            read_crowd(follower, c, random_next(seed), versions);
        }
        await_writes(c, 0, 10);
        settle_crowd(path, c, follower, random_below(seed, BAND_READS));
    }
    assert_true(c->acknowledged[COUNTER] > 0);
    OK(upw_close(follower, &test_err));
    munmap(c, sizeof *c);
    return killed;
}

static void writers_go_on_beside_killed_ones(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1), wanted = test_setting("UPWELL_KILLS", 24);
    uint64_t killed = 0, each = MIN((wanted + 1) / 2, 100);
    while (killed < wanted) {
        killed += kill_in_crowd(false, each, &seed);
        killed += kill_in_crowd(true, each, &seed);
    }
    print_message("%" PRIu64 " writers killed with SIGKILL beside others\n", killed);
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
    exit_on_failure(band_write(t, 0, 5, UPW_DURABILITY_OS));
    exit_on_failure(band_write(t, 1, 7, UPW_DURABILITY_OS));
    exit_on_failure(upw_close(t, &test_err));
    _exit(refused && versions[0] == 1 ? 0 : 2);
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
    int64_t versions[BANDS], childs[BANDS] = {5, 7}, wanted[BANDS] = {2, 7};
    OK(bands_read(t, 0, versions));
    assert_memory_equal(versions, childs, sizeof childs);
    OK(band_write(t, 0, 2, UPW_DURABILITY_OS));
    OK(bands_read(t, 0, versions));
    assert_memory_equal(versions, wanted, sizeof wanted);
    OK(upw_close(t, &test_err));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_writer_loses_nothing_acknowledged),
        cmocka_unit_test(writers_go_on_beside_killed_ones),
        cmocka_unit_test(a_forked_child_opens_its_own_handle),
    };
    return RUN_TESTS(tests, argc, argv);
}
