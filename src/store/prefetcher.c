#include "store/prefetcher.h"

#include "base/parallel.h"
#include "base/thread.h"
#include "store/kinds.h"

typedef enum { CALL_GET, CALL_EXISTS, CALL_LIST, CALL_LIST_DETAILS } read_kind;

typedef struct recorded_read {
    read_kind kind;
    char *path;
    buffer *content; /* NULL if the object was missing. */
    bool exists;
    store_listing listing;
} recorded_read;

typedef struct prefetcher {
    store base;
    store *inner;
    bool playing;
    VEC(recorded_read) reads;
    size_t played, last_size;
} prefetcher;

static void erase(prefetcher *t) {
    for (size_t i = 0; i < t->reads.count; i++) {
        mem_free(t->reads.at[i].path);
        buffer_unref(t->reads.at[i].content);
        store_listing_free(&t->reads.at[i].listing);
    }
    t->reads.count = t->played = 0;
}

static upw_status add_read(prefetcher *t, read_kind kind, const char *path, upw_error *err) {
    TRY(VEC_PUSH(t->reads, (recorded_read){kind}, err));
    return STRDUP(t->reads.at[t->reads.count - 1].path, path, err);
}

static upw_status make_read(store *inner, recorded_read *c, upw_error *err) {
    if (c->kind == CALL_EXISTS) return store_exists(inner, c->path, &c->exists, err);
    if (c->kind != CALL_GET)
        return store_list(inner, c->path, c->kind == CALL_LIST ? 0 : LIST_DETAILS, &c->listing,
                          err);
    upw_status rc = store_get(inner, c->path, &c->content, err);
    return rc == UPW_NOT_FOUND ? UPW_OK : rc;
}

/* The answer lasts until the next read. */
static upw_status answer(prefetcher *t, read_kind kind, const char *path, recorded_read **out,
                         upw_error *err) {
    if (t->playing && t->played < t->reads.count) {
        *out = &t->reads.at[t->played++];
        if ((*out)->kind == kind && strcmp((*out)->path, path) == 0) return UPW_OK;
    }
    if (t->playing) erase(t);
    upw_status rc = add_read(t, kind, path, err);
    if (rc == UPW_OK) rc = make_read(t->inner, *out = &t->reads.at[t->reads.count - 1], err);
    if (rc != UPW_OK) erase(t);
    t->played = t->reads.count;
    return rc;
}

static upw_status prefetcher_get(store *base, const char *path, buffer **out, upw_error *err) {
    prefetcher *t = (prefetcher *)base;
    recorded_read *c;
    TRY(answer(t, CALL_GET, path, &c, err));
    if (!c->content) return store_fail_missing(base, path, err);
    t->last_size = c->content->size;
    *out = buffer_ref(c->content);
    return UPW_OK;
}

static upw_status prefetcher_exists(store *base, const char *path, bool *out, upw_error *err) {
    recorded_read *c;
    TRY(answer((prefetcher *)base, CALL_EXISTS, path, &c, err));
    *out = c->exists;
    return UPW_OK;
}

static upw_status prefetcher_list(store *base, const char *directory, unsigned flags,
                                  store_listing *out, upw_error *err) {
    recorded_read *c;
    TRY(answer((prefetcher *)base, flags ? CALL_LIST_DETAILS : CALL_LIST, directory, &c, err));
    for (size_t i = 0; i < c->listing.count; i++)
        TRY(store_listing_add(out, slice_of_text(c->listing.at[i].name), c->listing.at[i], err));
    return UPW_OK;
}

static void prefetcher_destroy(store *base) {
    prefetcher *t = (prefetcher *)base;
    erase(t);
    mem_free(t->reads.at);
    store_unref(t->inner);
    mem_free(t);
}

static const store_ops prefetcher_ops = {.get = prefetcher_get,
                                         .exists = prefetcher_exists,
                                         .list = prefetcher_list,
                                         .destroy = prefetcher_destroy};

upw_status prefetcher_new(store *inner, store **out, upw_error *err) {
    prefetcher *t;
    TRY(NEW(t, 1, err));
    t->inner = store_ref(inner);
    upw_status rc = store_init(&t->base, &prefetcher_ops, inner->uri, err);
    if (rc == UPW_OK)
        *out = &t->base;
    else
        prefetcher_destroy(&t->base);
    return rc;
}

void prefetcher_replay(store *s) {
    ((prefetcher *)s)->playing = true;
    ((prefetcher *)s)->played = 0;
}

bool prefetcher_is_drained(const store *s) {
    return ((const prefetcher *)s)->played == ((const prefetcher *)s)->reads.count;
}

upw_status prefetcher_record(store *s, const char *path, buffer *content, upw_error *err) {
    prefetcher *t = (prefetcher *)s;
    upw_status rc = add_read(t, CALL_GET, path, err);
    if (rc != UPW_OK) {
        erase(t);
        return rc;
    }
    t->reads.at[t->reads.count - 1].content = buffer_ref(content);
    t->last_size = content->size;
    return UPW_OK;
}

typedef struct read_run {
    store *inner;
    recorded_read *reads;
} read_run;

static upw_status load_one(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    const read_run *run = context;
    return make_read(run->inner, &run->reads[index], err);
}

upw_status prefetcher_record_run(store *s, const store_path *paths, size_t count, unsigned threads,
                                 bool *ended, upw_error *err) {
    prefetcher *t = (prefetcher *)s;
    size_t found = t->reads.count;
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < count && rc == UPW_OK; i++)
        rc = add_read(t, CALL_GET, paths[i].text, err);
    if (rc == UPW_OK)
        rc =
            parallel_for(threads, count, load_one, &(read_run){t->inner, t->reads.at + found}, err);
    if (rc != UPW_OK) erase(t);
    for (; found < t->reads.count && t->reads.at[found].content; found++)
        t->last_size = t->reads.at[found].content->size;
    *ended = found < t->reads.count;
    while (t->reads.count > found + 1) {
        recorded_read *beyond = &t->reads.at[--t->reads.count];
        mem_free(beyond->path);
        buffer_unref(beyond->content);
    }
    return rc;
}

upw_status prefetcher_load(store *s, const store_path *paths, size_t count, upw_error *err) {
    prefetcher *t = (prefetcher *)s;
    erase(t);
    upw_status rc =
        prefetcher_record_run(s, paths, count, store_concurrency(t->inner), &(bool){0}, err);
    prefetcher_replay(s);
    return rc;
}

size_t prefetcher_last_size(const store *s) {
    return ((const prefetcher *)s)->last_size;
}
