#include "shard/claims_lock.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "lance/commit.h"
#include "lance/publish.h"

#define LOCK_OBJECTS "_upwell/bars" /* Each object in it bars claims. */
#define POLL_NS (100 * NS_PER_MS)
#define LOCAL_POLL_NS (10 * NS_PER_MS)
enum { MAX_POLLS = 20 };

upw_status claims_lock_take(resources *res, uint64_t version, claims_lock *out, upw_error *err) {
    out->object =
        store_join(LOCK_OBJECTS, "%" PRIu64 "-%016" PRIx64, version, res->env->random(res->env));
    return error_as_not_done(store_put(res->store, out->object.text, NULL, 0, 0, err), err);
}

static void remove_object(resources *res, const char *path) {
    if (store_remove(res->store, path, NULL) != UPW_OK)
        log_message(res, UPW_LOG_INFO, "%s is left for the next writer to remove", path);
}

void claims_lock_release(resources *res, const claims_lock *lock, upw_status outcome) {
    if (outcome != UPW_OUTCOME_UNKNOWN) remove_object(res, lock->object.text);
}

/* Removes the objects that have lapsed. `*locked` is the latest version if one has not, or NULL. */
static upw_status find_locked_version(resources *res, manifest **locked, upw_error *err) {
    store_listing objects;
    manifest *latest = NULL;
    *locked = NULL;
    TRY(store_list(res->store, LOCK_OBJECTS, 0, &objects, err));
    upw_status rc = objects.count ? manifest_load_latest(res->store, "", &latest, err) : UPW_OK;
    for (size_t i = 0; rc == UPW_OK && i < objects.count; i++) {
        uint64_t version;
        if (!read_decimal(slice_of_text(objects.at[i].name), &version)) continue;
        if (version < latest->version)
            remove_object(res, store_join(LOCK_OBJECTS, "%s", objects.at[i].name).text);
        if (version == latest->version && !*locked) *locked = manifest_ref(latest);
    }
    manifest_unref(latest);
    store_listing_free(&objects);
    return rc;
}

upw_status claims_lock_wait_out(resources *res, upw_error *err) {

    env *e = res->env;
    manifest *locked;
    TRY(find_locked_version(res, &locked, err));
    for (int poll = 0; locked && poll < MAX_POLLS; poll++) {
        manifest_unref(locked);
        TRY(interrupt_check(err));
        e->sleep_ns(e, store_is_remote(res->store) ? POLL_NS : LOCAL_POLL_NS);
        TRY(find_locked_version(res, &locked, err));
    }
    if (!locked) return UPW_OK;
    upw_status rc = commit_change(res->store, e, "", locked,
                                  &(change){CHANGE_CONFIG, .is_upkeep = true}, true, NULL, err);
    manifest_unref(locked);
    /* Whoever won, the version is past. A lock that is taken from now on will see the claim. */
    return rc == UPW_CONFLICT ? UPW_OK : rc;
}
