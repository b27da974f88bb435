#include "store/s3/auth/credentials.h"

#include <stdio.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "store/s3/digest.h"
#include "store/s3/trust.h"

#define MINUTE_NS (60 * NS_PER_SECOND)
#define RENEW_BEFORE_NS (15 * MINUTE_NS)
#define WAIT_BEFORE_NS MINUTE_NS
#define EXTENSION_NS (5 * MINUTE_NS)
#define FIRST_REST_NS NS_PER_SECOND
#define MAX_REST_NS (30 * NS_PER_SECOND)

/* Spaces out fetches that did not help, by a time that doubles while they keep coming. */
typedef struct backoff {
    int64_t until_ns, rest_ns; /* By the steady clock. */
} backoff;

struct credentials {
    key_source *source;
    sha256_value identity; /* Of the source, and of the settings with which it is reached. */
    http_pool *pool;
    pid_t process;
    atomic_bool is_closing;

    /* Guarded by registry.lock. */
    credentials *next;
    size_t users;

    mutex lock;
    condition fetched;
    aws_keys *keys;            /* Or NULL. */
    int64_t renew_ns, wait_ns; /* By the wall clock: when a fetch is due, and is waited for. */
    backoff after_failure, after_refusal;
    upw_error failure; /* Of the last fetch. */
    uint64_t fetches;  /* That have ended. */
    bool is_fetching, has_thread;
    pthread_t thread;
};

static struct {
    mutex lock;
    credentials *first;
    /* The keys of the source that was closed last. A program that opens its table anew for each
     * task would otherwise fetch keys each time. They are kept here, and not on the heap, since a
     * process without tables holds none of the allocator's memory. */
    struct {
        sha256_value identity;
        char id[256], secret[256], token[8 << 10];
        int64_t expires_ns, renew_ns, wait_ns;
    } last;
} registry = {PTHREAD_MUTEX_INITIALIZER};

static int64_t wall_ns(void) {
    return env_system()->wall_ns(env_system());
}

static int64_t steady_ns(void) {
    return env_system()->steady_ns(env_system());
}

/* ---- Fetching. The lock is held, except by run_fetch. ---- */

static bool is_resting(const backoff *b) {
    return steady_ns() < b->until_ns;
}

static void begin_rest(backoff *b) {
    int64_t now = steady_ns();
    bool continues = b->rest_ns && now - b->until_ns < MAX_REST_NS;
    b->rest_ns = continues ? MIN(2 * b->rest_ns, MAX_REST_NS) : FIRST_REST_NS;
    b->until_ns = now + b->rest_ns;
}

/* Keys that arrive expired have had their life extended, or else our clock is ahead. */
static void take_keys(credentials *c, aws_keys *keys) {
    aws_keys_unref(c->keys);
    c->keys = keys;
    c->renew_ns = c->wait_ns = INT64_MAX;
    if (!keys->expires_ns) return;
    int64_t now = wall_ns(), life = keys->expires_ns > now ? keys->expires_ns - now : EXTENSION_NS;
    life = MAX(life, NS_PER_SECOND);
    c->renew_ns = now + life - MIN(life / 2, RENEW_BEFORE_NS);
    c->wait_ns = now + life - MIN(life / 10, WAIT_BEFORE_NS);
}

static void end_fetch(credentials *c, aws_keys *keys, const upw_error *failure) {
    if (keys) {
        take_keys(c, keys);
        c->failure.code = UPW_OK;
    } else {
        c->failure = *failure;
        if (c->source->kind != SOURCE_FILES) begin_rest(&c->after_failure);
    }
    c->is_fetching = false;
    c->fetches++;
    condition_wake_all(&c->fetched);
}

static bool should_stop(void *context) {
    return ((credentials *)context)->is_closing;
}

static void *run_fetch(void *context) {
    credentials *c = context;
    interrupt_swap((upw_interrupt){should_stop, c});
    aws_keys *keys = NULL;
    upw_error failure = {0};
    failure.code = key_source_fetch(c->source, c->pool, &keys, &failure);
    mutex_lock(&c->lock);
    end_fetch(c, keys, &failure);
    mutex_unlock(&c->lock);
    return NULL;
}

static void start_fetch(credentials *c) {
    if (c->is_fetching || is_resting(&c->after_failure)) return;
    if (c->has_thread) thread_join(c->thread);
    upw_error failure;
    c->is_fetching = c->has_thread = thread_start(&c->thread, run_fetch, c, &failure) == UPW_OK;
    if (!c->has_thread) end_fetch(c, NULL, &failure);
}

static upw_status await_fetch(credentials *c, bool may_stop, upw_error *err) {
    for (uint64_t before = c->fetches; c->is_fetching && c->fetches == before;)
        if (may_stop)
            TRY(condition_wait_interruptibly(&c->fetched, &c->lock, err));
        else
            condition_wait(&c->fetched, &c->lock);
    return UPW_OK;
}

upw_status credentials_get(credentials *c, bool may_stop, aws_keys **out, upw_error *err) {
    mutex_lock(&c->lock);
    int64_t now = wall_ns();
    upw_status rc = UPW_OK;
    if (now >= c->renew_ns) start_fetch(c);
    /* A source that is down is not waited for again while there are keys to try. */
    if (now >= c->wait_ns && (!c->keys || c->failure.code == UPW_OK))
        rc = await_fetch(c, may_stop, err);
    if (rc == UPW_OK && !c->keys) rc = error_copy(err, &c->failure);
    if (rc == UPW_OK) *out = aws_keys_ref(c->keys);
    mutex_unlock(&c->lock);
    return rc;
}

/* A refusal may be for want of a permission, which new keys do not bring. So a service is not asked
 * again for each. */
bool credentials_replace(credentials *c, const aws_keys *refused, bool may_stop) {
    if (c->source->kind == SOURCE_FIXED) return false;
    mutex_lock(&c->lock);
    upw_status rc = UPW_OK;
    if (aws_keys_equal(c->keys, refused)) {
        if (!c->is_fetching && !is_resting(&c->after_refusal)) {
            start_fetch(c);
            if (c->is_fetching && c->source->kind != SOURCE_FILES) begin_rest(&c->after_refusal);
        }
        rc = await_fetch(c, may_stop, NULL);
    }
    bool replaced = rc == UPW_OK && !aws_keys_equal(c->keys, refused);
    mutex_unlock(&c->lock);
    return replaced;
}

void credentials_explain(credentials *c, upw_error *err) {
    mutex_lock(&c->lock);
    if (c->failure.code != UPW_OK)
        error_append(err, ". The credentials were not renewed: %s", c->failure.message);
    mutex_unlock(&c->lock);
}

/* ---- Sharing. The registry's lock is held, or taken. ---- */

static void mix(sha256_value *identity, const char *text) {
    slice key = slice_of(identity->bytes, sizeof identity->bytes);
    *identity = hmac_sha256_of(key, slice_of_text(either(text, "")));
}

static sha256_value identity_of(const key_source *source, const storage_settings *settings) {
    sha256_value identity = {0};
    trust_settings trust = trust_settings_of(settings);
    mix(&identity, trust.verifies ? "verified" : NULL);
    mix(&identity, trust.ca_file);
    mix(&identity, settings->proxy_url);
    for (const key_source *s = source; s; s = s->base) {
        const char *texts[] = {(const char[]){(char)('a' + s->kind), 0},
                               s->profile,
                               s->url,
                               s->form,
                               s->region,
                               s->token,
                               s->token_file,
                               s->command};
        for (size_t i = 0; i < COUNT_OF(texts); i++) mix(&identity, texts[i]);
        if (s->files) mix(&identity, s->files->config), mix(&identity, s->files->credentials);
        if (!s->keys) continue;
        mix(&identity, s->keys->id), mix(&identity, s->keys->secret),
            mix(&identity, s->keys->token);
    }
    return identity;
}

static bool same_identity(const sha256_value *a, const sha256_value *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static bool fits(char *to, size_t room, const char *text) {
    return (size_t)snprintf(to, room, "%s", either(text, "")) < room;
}

static void remember_keys(credentials *c) {
    mutex_lock(&c->lock);
    const aws_keys *k = c->keys;
    if (k && k->expires_ns) {
        bool fit = fits(registry.last.id, sizeof registry.last.id, k->id) &&
                   fits(registry.last.secret, sizeof registry.last.secret, k->secret) &&
                   fits(registry.last.token, sizeof registry.last.token, k->token);
        registry.last.identity = fit ? c->identity : (sha256_value){0};
        registry.last.expires_ns = k->expires_ns;
        registry.last.renew_ns = c->renew_ns;
        registry.last.wait_ns = c->wait_ns;
    }
    mutex_unlock(&c->lock);
}

static upw_status recall_keys(credentials *c, upw_error *err) {
    if (!same_identity(&c->identity, &registry.last.identity) || wall_ns() >= registry.last.wait_ns)
        return UPW_OK;
    c->renew_ns = registry.last.renew_ns;
    c->wait_ns = registry.last.wait_ns;
    aws_keys last = {.id = registry.last.id,
                     .secret = registry.last.secret,
                     .token = registry.last.token,
                     .expires_ns = registry.last.expires_ns};
    return aws_keys_new(last, "memory", &c->keys, err);
}

static void lock_registry(void) {
    mutex_lock(&registry.lock);
}

static void unlock_registry(void) {
    mutex_unlock(&registry.lock);
}

/* A child has none of the threads that were fetching. */
static void forget_all_in_child(void) {
    registry.first = NULL;
    unlock_registry();
}

static void watch_forks(void) {
    pthread_atfork(lock_registry, unlock_registry, forget_all_in_child);
}

static void destroy(credentials *c) {
    c->is_closing = true;
    if (c->has_thread) thread_join(c->thread);
    http_pool_free(c->pool);
    aws_keys_unref(c->keys);
    key_source_free(c->source);
    mem_free(c);
}

/* Gives the registered credentials that are the same as `fresh`, which may be those themselves. */
static upw_status share(credentials *fresh, credentials **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_registry();
    credentials *c = registry.first;
    while (c && !same_identity(&c->identity, &fresh->identity)) c = c->next;
    upw_status rc = c ? UPW_OK : recall_keys(fresh, err);
    if (rc == UPW_OK && !c) {
        fresh->next = registry.first;
        c = registry.first = fresh;
    }
    if (c) c->users++;
    unlock_registry();
    *out = c;
    return rc;
}

upw_status credentials_open(key_source *source, const storage_settings *settings, credentials **out,
                            upw_error *err) {
    *out = NULL;
    credentials *c = mem_zalloc(1, sizeof *c);
    if (!c) {
        key_source_free(source);
        return FAIL_MEMORY(err);
    }
    mutex_init(&c->lock);
    condition_init(&c->fetched);
    c->source = source;
    c->identity = identity_of(source, settings);
    c->process = getpid();
    if (source->keys) take_keys(c, aws_keys_ref(source->keys));
    upw_status rc = source->url ? http_pool_new(settings, &c->pool, err) : UPW_OK;
    if (rc == UPW_OK) rc = share(c, out, err);
    if (*out != c) destroy(c);
    return rc;
}

void credentials_close(credentials *c) {
    if (!c || c->process != getpid()) return;
    lock_registry();
    bool was_last = !--c->users;
    if (was_last) {
        credentials **link = &registry.first;
        while (*link != c) link = &(*link)->next;
        *link = c->next;
        remember_keys(c);
    }
    unlock_registry();
    if (was_last) destroy(c);
}
