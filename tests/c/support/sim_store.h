/* A simulated disk for crash tests, and stores that are openings of it, as rival processes have.
 *
 * It keeps no promise beyond those in store.h. On power loss each name that was not synced goes
 * back, independently of all others, to any state that it has had since it was last durable, and
 * contents that were not synced may be empty, cut short or partly zero.
 *
 * Every call is thread-safe, and with one thread, or under scheduler.h, a seed replays exactly. The
 * disk's own memory bypasses base/mem.h, so it may outlive an allocation sweep. */
#ifndef UPW_TESTS_SIM_STORE_H
#define UPW_TESTS_SIM_STORE_H

#include "store/store.h"

typedef struct sim_disk sim_disk;

sim_disk *sim_disk_new(uint64_t seed);
/* The disk lasts until its last opening is freed too. */
void sim_disk_free(sim_disk *disk);
/* Seeded chance, and a clock that moves a microsecond per reading and at once when slept on. */
env *sim_env(sim_disk *disk);
/* From now on the time of day, and that of new files, is wrong by this much. */
void sim_shift_wall_clock(sim_disk *disk, int64_t ns);

/* Free it with store_unref. */
STATUS sim_open(sim_disk *disk, store **out, upw_error *err);
/* As if its process died: its locks are released, and its later calls fail with UPW_IO. */
void sim_kill(store *opening);
bool sim_is_dead(store *opening);
/* Kills every opening there is, and loses what chance says of whatever was not synced. */
void sim_lose_power(sim_disk *disk);
uint64_t sim_power_losses(sim_disk *disk);
/* A hash of every call so far and of when it came: runs that differ in any way differ in this. */
uint64_t sim_digest(sim_disk *disk);
/* Makes everything durable, as enough time would. */
void sim_settle(sim_disk *disk);

/* Bits, so that they combine. A map is a get, and an upload is a put when it commits. */
typedef enum {
    SIM_GET = 1,
    SIM_EXISTS = 2,
    SIM_LIST = 4,
    SIM_LOCK = 8,
    SIM_PUT = 16,
    SIM_COPY = 32,
    SIM_SYNC = 64,
    SIM_REMOVE = 128,
    SIM_WRITES = SIM_PUT | SIM_COPY | SIM_SYNC | SIM_REMOVE,
    SIM_ANY = 255,
} sim_call;

typedef enum {
    SIM_NO_FAULT,
    SIM_FAIL,         /* The call does nothing, and gives UPW_IO. */
    SIM_LOSE_REPLY,   /* It lands, perhaps with its name unsynced, and gives UPW_OUTCOME_UNKNOWN. */
    SIM_LOSE_REQUEST, /* It does nothing, and gives UPW_OUTCOME_UNKNOWN. */
    SIM_DIE,          /* sim_kill strikes during the call; a put or a copy may land first. */
    SIM_POWER_LOSS,   /* sim_lose_power does, likewise. */
} sim_fault;

/* Sets the opening's one pending fault, for the nth (from 1) of its next calls among `calls`. For
 * a lost reply or request only puts and copies count. */
void sim_inject(store *opening, sim_fault fault, unsigned calls, uint64_t n);
/* Whether the fault that was set last has struck. */
bool sim_fault_fired(store *opening);
/* The same, and if it has not, it never will. */
bool sim_withdraw_fault(store *opening);
/* How many calls among `calls` the opening has had. */
uint64_t sim_calls(store *opening, unsigned calls);

/* Runs before each call of a live opening, with no lock held, so it may use other openings. `path`
 * is the destination of a copy, the first path of a sync, and "" for a lock. NULL removes it. */
typedef void sim_hook(void *context, sim_call call, const char *path);
void sim_set_hook(store *opening, sim_hook *hook, void *context);

/* From now on it is like an object store: every lock is granted, and every put is durable.
 * Later openings count as remote, and have no board. */
void sim_act_as_object_store(sim_disk *disk);
/* Puts fail with UPW_IO once the objects would hold more bytes than this. UINT64_MAX lifts it. */
void sim_set_capacity(sim_disk *disk, uint64_t capacity_bytes);
/* Damages an object under all its names; blobs that are already mapped keep the old bytes. `bit`
 * is taken modulo its size. False if it is missing or empty. */
bool sim_flip_bit(sim_disk *disk, const char *path, uint64_t bit);

typedef struct sim_usage {
    uint64_t objects, bytes;
    uint64_t unsynced; /* Objects that power loss could lose or tear. */
} sim_usage;
/* Of the objects whose path starts with `prefix`. A copy's bytes count again. */
sim_usage sim_count(sim_disk *disk, const char *prefix);

#endif
