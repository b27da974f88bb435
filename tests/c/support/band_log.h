/* Every write to the bands (bands.h) by threads and processes that overlap, and from that, which
 * versions a read may give. A read is wrong if it gives a version that was refused, or one that a
 * binding write replaced before the read began. A write replaces those that had returned before it
 * began; it binds once it is acknowledged, for as long as its durability promises.
 *
 * It takes no lock, so its callers run under the scheduler. */
#ifndef UPW_TESTS_BAND_LOG_H
#define UPW_TESTS_BAND_LOG_H

#include "support/bands.h"
#include "support/sim_store.h"

typedef struct logged_write {
    int64_t began_ns, returned_ns;
    int64_t logged_ns, synced_ns; /* From when it binds until power is lost, and for ever. */
    uint64_t power_losses;        /* Before logged_ns. */
    uint64_t handle;
    bool waits, refused;
} logged_write;

typedef struct band_log {
    sim_disk *disk;
    VEC(logged_write) writes[BANDS]; /* By version. */
} band_log;

/* Every band is durable at version 0. */
void band_log_init(band_log *l, sim_disk *disk);
void band_log_free(band_log *l);

/* Gives the version to write. */
int64_t band_log_begin(band_log *l, int band, uint64_t handle, bool waits);
void band_log_return(band_log *l, int band, int64_t version, bool refused);
/* `power_losses` is the disk's count from before the acknowledging handle was opened. */
void band_log_bind(band_log *l, int band, int64_t version, bool synced, uint64_t power_losses);

typedef struct band_read {
    int64_t began_ns;
    /* A handle shows its own write only once that is durable, which may be after others do. */
    bool is_by_writer;
    int64_t versions[BANDS];
} band_read;

/* Fails the test if the read, which has just returned, is wrong. */
void band_log_check(const band_log *l, const band_read *read);

#endif
