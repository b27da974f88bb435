#include "store/s3/channels.h"

#include <sys/resource.h>

#include "base/mem.h"
#include "base/thread.h"

/* Enough for a read's 64 requests at once, beside another's. A channel has up to three descriptors,
 * so a process that may open few keeps fewer. */
enum { MAX_IDLE = 128, ALLOWED_DESCRIPTORS_PER_IDLE = 8 };

struct channel_set {
    const libcurl *curl;
    trust_store *trust;
    CURLSH *share;
    mutex share_locks[CURL_LOCK_DATA_LAST];
    size_t most_idle;

    /* Guarded by sets_lock. */
    channel_set *next;
    size_t users, idle_count;
    channel idle[MAX_IDLE]; /* The latest is used first. */
};

static mutex sets_lock = PTHREAD_MUTEX_INITIALIZER;
static channel_set *sets;

static void lock_sets(void) {
    mutex_lock(&sets_lock);
}

static void unlock_sets(void) {
    mutex_unlock(&sets_lock);
}

/* Closing a connection in a child would end the parent's TLS session. */
static void forget_sets_in_child(void) {
    sets = NULL;
    unlock_sets();
}

static void watch_forks(void) {
    pthread_atfork(lock_sets, unlock_sets, forget_sets_in_child);
}

static void lock_shared_data(CURL *handle, curl_lock_data data, curl_lock_access access,
                             void *context) {
    (void)handle, (void)access;
    mutex_lock(&((channel_set *)context)->share_locks[data % CURL_LOCK_DATA_LAST]);
}

static void unlock_shared_data(CURL *handle, curl_lock_data data, void *context) {
    (void)handle;
    mutex_unlock(&((channel_set *)context)->share_locks[data % CURL_LOCK_DATA_LAST]);
}

static bool start_sharing(channel_set *set) {
    const libcurl *curl = set->curl;
    for (size_t i = 0; i < COUNT_OF(set->share_locks); i++) mutex_init(&set->share_locks[i]);
    CURLSH *share = set->share = curl->share_init();
    return share && !curl->share_setopt(share, CURLSHOPT_USERDATA, set) &&
           !curl->share_setopt(share, CURLSHOPT_LOCKFUNC, lock_shared_data) &&
           !curl->share_setopt(share, CURLSHOPT_UNLOCKFUNC, unlock_shared_data) &&
           !curl->share_setopt(share, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS) &&
           curl->share_setopt(share, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION) != CURLSHE_NOMEM;
}

static void close_channel(const libcurl *curl, channel c) {
    if (c.easy) curl->easy_cleanup(c.easy);
    if (c.multi) curl->multi_cleanup(c.multi);
}

static void free_set(channel_set *set) {
    while (set->idle_count) close_channel(set->curl, set->idle[--set->idle_count]);
    if (set->share) set->curl->share_cleanup(set->share);
    trust_free(set->trust);
    mem_free(set);
}

static upw_status add_set(const libcurl *curl, trust_settings settings, channel_set **out,
                          upw_error *err) {
    channel_set *set;
    TRY(NEW(set, 1, err));
    set->curl = curl;
    struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    set->most_idle = MIN(MAX_IDLE, descriptors.rlim_cur / ALLOWED_DESCRIPTORS_PER_IDLE);
    upw_status rc =
        start_sharing(set) ? trust_new(curl, settings, &set->trust, err) : FAIL_MEMORY(err);
    if (rc != UPW_OK) {
        free_set(set);
        return rc;
    }
    set->next = sets;
    *out = sets = set;
    return UPW_OK;
}

upw_status channel_set_get(const libcurl *curl, trust_settings settings, channel_set **out,
                           upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_sets();
    channel_set *set = sets;
    while (set && !trust_matches(set->trust, settings)) set = set->next;
    upw_status rc = set ? UPW_OK : add_set(curl, settings, &set, err);
    if (rc == UPW_OK) set->users++;
    unlock_sets();
    *out = set;
    return rc;
}

void channel_set_release(channel_set *set) {
    if (!set) return;
    lock_sets();
    bool was_last = !--set->users;
    channel_set **link = &sets;
    while (*link != set) link = &(*link)->next;
    if (was_last) *link = set->next;
    unlock_sets();
    if (was_last) free_set(set);
}

trust_store *channel_set_trust(const channel_set *set) {
    return set->trust;
}

upw_status channel_take(channel_set *set, channel *out, upw_error *err) {
    const libcurl *curl = set->curl;
    lock_sets();
    *out = set->idle_count ? set->idle[--set->idle_count] : (channel){0};
    unlock_sets();
    if (out->easy) return UPW_OK;
    *out = (channel){curl->easy_init(), curl->multi_init()};
    /* This option outlasts easy_reset. */
    if (out->easy && out->multi && !curl->easy_setopt(out->easy, CURLOPT_SHARE, set->share))
        return UPW_OK;
    close_channel(curl, *out);
    return FAIL_MEMORY(err);
}

void channel_return(channel_set *set, channel c) {
    set->curl->easy_reset(c.easy);
    lock_sets();
    bool kept = set->idle_count < set->most_idle;
    if (kept) set->idle[set->idle_count++] = c;
    unlock_sets();
    if (!kept) close_channel(set->curl, c);
}
