/* Random histories of everything that a table can do, held against a naive model.
 *
 * UPWELL_SEED is the first history's seed, UPWELL_ROUNDS how many each test runs, and UPWELL_STEPS
 * their length. */
#include <inttypes.h>

#include "support/story.h"

static const char *program, *running;
static uint64_t running_seed, running_steps;

static void run_stories(const char *test, uint64_t rounds, story_plan plan) {
    uint64_t first = test_setting("UPWELL_SEED", 1), crashes = 0;
    rounds = test_setting("UPWELL_ROUNDS", rounds);
    plan.steps = (unsigned)(running_steps = test_setting("UPWELL_STEPS", 200));
    running = test;
    for (running_seed = first; running_seed < first + rounds; running_seed++)
        crashes += story_run(running_seed, plan);
    running = NULL;
    if (plan.faults) print_message("%" PRIu64 " crashes survived\n", crashes);
}

static int say_how_to_replay(void **state) {
    (void)state;
    if (running)
        print_error("replay: UPWELL_TRACE=1 UPWELL_SEED=%" PRIu64
                    " UPWELL_ROUNDS=1 UPWELL_STEPS=%" PRIu64 " %s %s\n",
                    running_seed, running_steps, program, running);
    running = NULL;
    return 0;
}

static void histories_agree(void **state) {
    (void)state;
    run_stories(__func__, 30, (story_plan){0});
}

static void histories_agree_with_background_work(void **state) {
    (void)state;
    run_stories(__func__, 10, (story_plan){.background = true});
}

static void histories_agree_beside_rivals(void **state) {
    (void)state;
    run_stories(__func__, 15, (story_plan){.rivals = true});
}

static void histories_survive_faults(void **state) {
    (void)state;
    run_stories(__func__, 30, (story_plan){.faults = true});
}

static void histories_survive_faults_beside_rivals(void **state) {
    (void)state;
    run_stories(__func__, 15, (story_plan){.faults = true, .rivals = true});
}

int main(int argc, char **argv) {
    program = argv[0];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(histories_agree, say_how_to_replay),
        cmocka_unit_test_teardown(histories_agree_with_background_work, say_how_to_replay),
        cmocka_unit_test_teardown(histories_agree_beside_rivals, say_how_to_replay),
        cmocka_unit_test_teardown(histories_survive_faults, say_how_to_replay),
        cmocka_unit_test_teardown(histories_survive_faults_beside_rivals, say_how_to_replay),
    };
    return RUN_TESTS(tests, argc, argv);
}
