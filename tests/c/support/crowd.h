/* A crowd is one seeded run of several processes on a simulated disk, each with threads of its own
 * and the engine's, under scheduler.h: three writers that share the shards, a compactor and a
 * reader. Calls of the store take time, and a process may stop for seconds in any of them. Every
 * read is checked against band_log.h or trails.h. UPWELL_TRACE=1 prints each operation, and 2 each
 * call of the store. */
#ifndef UPW_TESTS_CROWD_H
#define UPW_TESTS_CROWD_H

#include "support/story.h"

/* Of the plan it takes `steps`, the number of operations, `faults` and `trails`. */
sim_outcome crowd_run(uint64_t seed, story_plan plan);

#endif
