/* A story is one seeded history of random operations, told to the engine on a simulated disk and
 * to the model. A seed replays exactly. UPWELL_TRACE=1 prints each step. */
#ifndef UPW_TESTS_STORY_H
#define UPW_TESTS_STORY_H

#include "support/actor.h"
#include "support/ledger.h"

typedef struct story_plan {
    unsigned steps;
    bool background;  /* The writer's own threads maintain the table, under scheduler.h. */
    bool faults;      /* Crashes, failed calls and a full disk. */
    bool frail;       /* Most faults are crashes. */
    bool aftershocks; /* A commit is cut short, and the power fails soon after. */
    bool rivals;      /* Other handles compact, clean up and take over. */
    bool trails;      /* A crowd works on those (trails.h), and not on bands. */
} story_plan;

typedef struct sim_outcome {
    uint64_t crashes; /* Deaths of a process that writes, each followed by a checked read. */
    uint64_t digest;
} sim_outcome;

sim_outcome story_run(uint64_t seed, story_plan plan);

/* ---- Between story.c and story_steps.c ---- */

typedef struct story {
    uint64_t seed;
    story_plan plan;
    bool tracing;
    unsigned step, crashes;
    sim_disk *disk;
    actor writer, reader;
    uint64_t ticket; /* The writer's latest. */
    model model;
    ledger ledger;
    /* The columns that a failed change may have left; NULL names if there is no doubt. */
    model doubtful;
    bool sharded_on_region;
    bool doubtful_move; /* A write that moves keys has failed, and may have moved some. */
} story;

void story_trace(const story *s, const char *format, ...) PRINTF(2, 3);
/* Does one random thing through the writer and keeps the model in step. It may fail only if a
 * fault strikes, and then the ledger allows for both outcomes. */
upw_status story_act(story *s);
/* The same, but always maintenance. */
upw_status story_maintain(story *s);
upw_status story_write(story *s, upw_table *t, const model_write *w);
upw_status story_wait(story *s);
/* Once the model has the table's rows again: finds out where a doubtful move left its keys. */
void story_settle_move(story *s);
/* Finds out whether a doubtful change of columns happened. */
void story_settle_columns(story *s);

#endif
