#include "support/band_log.h"

#include <inttypes.h>

#define NEVER INT64_MAX

static int64_t now_ns(const band_log *l) {
    return sim_env(l->disk)->steady_ns(sim_env(l->disk));
}

void band_log_init(band_log *l, sim_disk *disk) {
    *l = (band_log){disk};
    for (int band = 0; band < BANDS; band++)
        OK(VEC_PUSH(l->writes[band], (logged_write){0}, &test_err));
}

void band_log_free(band_log *l) {
    for (int band = 0; band < BANDS; band++) mem_free(l->writes[band].at);
}

int64_t band_log_begin(band_log *l, int band, uint64_t handle, bool waits) {
    logged_write w = {now_ns(l), NEVER, NEVER, NEVER, .handle = handle, .waits = waits};
    OK(VEC_PUSH(l->writes[band], w, &test_err));
    return (int64_t)l->writes[band].count - 1;
}

void band_log_return(band_log *l, int band, int64_t version, bool refused) {
    logged_write *w = &l->writes[band].at[version];
    if (refused && w->logged_ns != NEVER)
        fail_msg("band %d: version %" PRId64 " was read, and then refused", band, version);
    w->returned_ns = now_ns(l);
    w->refused = refused;
}

void band_log_bind(band_log *l, int band, int64_t version, bool synced, uint64_t power_losses) {
    logged_write *w = &l->writes[band].at[version];
    int64_t now = now_ns(l);
    if (synced) w->synced_ns = MIN(w->synced_ns, now);
    if (w->logged_ns != NEVER && w->power_losses >= power_losses) return;
    w->logged_ns = now;
    w->power_losses = power_losses;
}

static bool binds(const band_log *l, const logged_write *w, const band_read *read) {
    int64_t since_ns = w->synced_ns;
    if (w->power_losses == sim_power_losses(l->disk)) since_ns = MIN(since_ns, w->logged_ns);
    if (read->is_by_writer) since_ns = MAX(since_ns, w->returned_ns);
    return since_ns < read->began_ns;
}

/* Among other handles' writes, one that does not wait takes its place when it is logged. */
static bool comes_before(const logged_write *a, const logged_write *b) {
    return (a->waits || a->handle == b->handle ? a->returned_ns : a->logged_ns) < b->began_ns;
}

void band_log_check(const band_log *l, const band_read *read) {
    for (int band = 0; band < BANDS; band++) {
        const logged_write *writes = l->writes[band].at;
        int64_t version = read->versions[band], count = (int64_t)l->writes[band].count;
        if (version >= count || writes[version].refused)
            fail_msg("band %d has version %" PRId64 ", which was not written", band, version);
        for (int64_t later = version + 1; later < count; later++)
            if (comes_before(&writes[version], &writes[later]) && binds(l, &writes[later], read))
                fail_msg("band %d has version %" PRId64 ": version %" PRId64 " is lost", band,
                         version, later);
    }
}
