#include "lsm/remote_bar.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "lance/commit.h"
#include "lance/publish.h"

#define BARS "_upwell/bars"
#define POLL_NS (100 * NS_PER_MS)
enum { MOST_POLLS = 20 };

upw_status remote_bar_raise(table *t, uint64_t version, store_path *out, upw_error *err) {
    if (!store_is_remote(table_store(t))) return UPW_OK;
    env *e = table_env(t);
    *out = store_join(BARS, "%" PRIu64 "-%016" PRIx64, version, e->random(e));
    return error_as_not_done(store_put(table_store(t), out->text, NULL, 0, PUT_SYNC, err), err);
}

static void remove_bar(table *t, const char *path) {
    if (store_remove(table_store(t), path, NULL) != UPW_OK)
        table_log(t, UPW_LOG_INFO, "%s is left for the next writer to remove", path);
}

void remote_bar_lower(table *t, const store_path *bar, upw_status outcome) {
    if (store_is_remote(table_store(t)) && outcome != UPW_OUTCOME_UNKNOWN) remove_bar(t, bar->text);
}

/* Removes the bars that have lapsed. `*barred` is the latest version if one has not, or NULL. */
static upw_status find_bar(table *t, manifest **barred, upw_error *err) {
    store_listing bars;
    manifest *latest = NULL;
    *barred = NULL;
    TRY(store_list(table_store(t), BARS, 0, &bars, err));
    upw_status rc = bars.count ? manifest_load_latest(table_store(t), "", &latest, err) : UPW_OK;
    for (size_t i = 0; rc == UPW_OK && i < bars.count; i++) {
        uint64_t version;
        if (!read_decimal(slice_of_text(bars.at[i].name), &version)) continue;
        if (version < latest->version) remove_bar(t, store_join(BARS, "%s", bars.at[i].name).text);
        if (version == latest->version && !*barred) *barred = manifest_ref(latest);
    }
    manifest_unref(latest);
    store_listing_free(&bars);
    return rc;
}

upw_status remote_bar_wait_out(table *t, upw_error *err) {
    if (!store_is_remote(table_store(t))) return UPW_OK;
    env *e = table_env(t);
    manifest *barred;
    TRY(find_bar(t, &barred, err));
    for (int poll = 0; barred && poll < MOST_POLLS; poll++) {
        manifest_unref(barred);
        TRY(interrupt_check(err));
        e->sleep_ns(e, POLL_NS);
        TRY(find_bar(t, &barred, err));
    }
    if (!barred) return UPW_OK;
    upw_status rc = commit_change(table_store(t), e, "", barred,
                                  &(change){CHANGE_CONFIG, .is_upkeep = true}, true, NULL, err);
    manifest_unref(barred);
    /* Whoever won, the version is past. A bar raised since was raised after the claim showed. */
    return rc == UPW_CONFLICT ? UPW_OK : rc;
}
