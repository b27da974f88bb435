/* A simulated disk with two rival openings, as a cmocka fixture. */
#ifndef UPW_TESTS_RIVALS_H
#define UPW_TESTS_RIVALS_H

#include "support/check.h"
#include "support/sim_store.h"

typedef struct rivals {
    sim_disk *disk;
    env *env;
    store *ours, *theirs;
} rivals;

rivals rivals_new(uint64_t seed);
/* Loses power, and opens both again. */
void rivals_reboot(rivals *r);
void rivals_free(rivals *r);

int rivals_set_up(void **state);
int rivals_tear_down(void **state);
#define WITH_RIVALS(test) cmocka_unit_test_setup_teardown(test, rivals_set_up, rivals_tear_down)

/* Replaces the object with each of its truncations, and with each of its bits flipped, and calls
 * `read` on that; then restores it. `read` must give UPW_CORRUPT, or UPW_OK once it has checked
 * that the damage changed nothing. */
void damage_every_byte(store *s, const char *path, upw_status (*read)(void *context),
                       void *context);

#endif
