/* The simulator: the engine on a simulated disk, clock and order of threads, held against a model.
 *
 * UPWELL_SEED is the first run's seed, UPWELL_ROUNDS how many each test makes, and UPWELL_STEPS
 * their length. With UPWELL_CRASHES the tests of faults go on until they have survived that many
 * between them. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/crowd.h"
#include "support/scheduler.h"

typedef struct simulation {
    const char *name;
    sim_outcome (*run)(uint64_t seed, story_plan plan);
    story_plan plan;
    uint64_t rounds;
    uint64_t percent_of_crashes;
} simulation;

static const simulation simulations[] = {
    {"histories_agree", story_run, {0}, 25},
    {"histories_agree_with_background_work", story_run, {.background = true}, 6},
    {"histories_agree_beside_rivals", story_run, {.rivals = true}, 12},
    {"histories_survive_faults", story_run, {.faults = true}, 20, 5},
    {"histories_survive_faults_beside_rivals", story_run, {.faults = true, .rivals = true}, 12, 5},
    {"histories_survive_faults_in_background_work",
     story_run,
     {.faults = true, .background = true},
     6,
     5},
    {"histories_survive_crash_after_crash", story_run, {.faults = true, .frail = true}, 6, 20},
    {"histories_survive_aftershocks", story_run, {.faults = true, .aftershocks = true}, 6, 15},
    {"crowds_agree", crowd_run, {0}, 6},
    {"crowds_survive_faults", crowd_run, {.faults = true}, 10, 20},
    {"updates_are_serialisable", crowd_run, {.trails = true}, 8},
    {"updates_are_serialisable_through_faults",
     crowd_run,
     {.faults = true, .trails = true},
     10,
     30},
};

static const char *program;
static char replay[1024];
static uint64_t all_crashes;

/* A failure on another thread ends the program, as an assertion in the engine does. */
static void say_how_to_replay(void) {
    if (write(STDERR_FILENO, replay, strlen(replay)) >= 0) replay[0] = '\0';
}

static void on_abort(int number) {
    (void)number;
    say_how_to_replay();
}

void __asan_on_error(void);
void __asan_on_error(void) {
    say_how_to_replay();
}

static int after_test(void **state) {
    (void)state;
    scheduler_stop();
    say_how_to_replay();
    return 0;
}

static sim_outcome run_once(const simulation *s, uint64_t seed) {
    story_plan plan = s->plan;
    plan.steps = (unsigned)test_setting("UPWELL_STEPS", 200);
    snprintf(replay, sizeof replay,
             "replay: UPWELL_TRACE=1 UPWELL_SEED=%" PRIu64
             " UPWELL_ROUNDS=1 UPWELL_STEPS=%u %s %s\n",
             seed, plan.steps, program, s->name);
    sim_outcome outcome = s->run(seed, plan);
    replay[0] = '\0';
    return outcome;
}

static void simulate(void **state) {
    const simulation *s = *state;
    uint64_t first = test_setting("UPWELL_SEED", 1), crashes = 0, done = 0;
    uint64_t rounds = test_setting("UPWELL_ROUNDS", s->rounds);
    uint64_t wanted = (test_setting("UPWELL_CRASHES", 0) * s->percent_of_crashes + 99) / 100;
    while (done < rounds || crashes < wanted) crashes += run_once(s, first + done++).crashes;
    print_message("%" PRIu64 " runs, %" PRIu64 " crashes\n", done, crashes);
    all_crashes += crashes;
}

static void a_seed_replays_exactly(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (const simulation *s = simulations; s < simulations + COUNT_OF(simulations); s++) {
        if (!s->plan.faults) continue;
        uint64_t digest = run_once(s, seed).digest;
        assert_int_not_equal(run_once(s, seed + 1).digest, digest);
        assert_int_equal(run_once(s, seed).digest, digest);
    }
}

int main(int argc, char **argv) {
    program = argv[0];
    atexit(say_how_to_replay);
    signal(SIGABRT, on_abort);
    struct CMUnitTest tests[1 + COUNT_OF(simulations)] = {
        cmocka_unit_test_teardown(a_seed_replays_exactly, after_test)};
    for (size_t i = 0; i < COUNT_OF(simulations); i++)
        tests[1 + i] = (struct CMUnitTest){simulations[i].name, simulate, NULL, after_test,
                                           (void *)&simulations[i]};
    int failed = RUN_TESTS(tests, argc, argv);
    if (!failed) print_message("%" PRIu64 " simulated crashes survived\n", all_crashes);
    return failed;
}
