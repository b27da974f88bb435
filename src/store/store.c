/* What is the same for every store: URIs, the rules for paths, and the order of listings. */
#include "store/store.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "base/thread.h"
#include "store/kinds.h"

static int hex_digit(char c) {
    if (c >= '0' && c <= '9') return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static upw_status open_file_uri(const char *rest, env *e, store **out, upw_error *err) {
    if (strncmp(rest, "localhost/", 10) == 0) rest += 9;
    if (*rest != '/')
        return FAIL(err, UPW_INVALID, "file://%s: write file:// and an absolute path", rest);
    char *path;
    TRY(STRDUP(path, rest, err));
    char *to = path;
    for (; *rest; rest++) {
        int high = *rest == '%' ? hex_digit(rest[1]) : -1, low = high < 0 ? -1 : hex_digit(rest[2]);
        if (low < 0 || high + low == 0) {
            *to++ = *rest;
        } else {
            *to++ = (char)(high * 16 + low);
            rest += 2;
        }
    }
    *to = '\0';
    upw_status rc = local_store_open(path, 0, e, out, err);
    mem_free(path);
    return rc;
}

upw_status store_open(const char *uri, env *e, store **out, upw_error *err) {
    return store_open_with(uri, NULL, 0, e, out, err);
}

upw_status store_open_with(const char *uri, const upw_setting *settings, size_t count, env *e,
                           store **out, upw_error *err) {
    storage_settings checked;
    TRY(storage_settings_read(settings, count, &checked, err));
    if (!*uri) return FAIL(err, UPW_INVALID, "the table's path is empty");
    const char *mark = strstr(uri, "://");
    if (!mark || strchr(uri, '/') < mark) return local_store_open(uri, 0, e, out, err);
    slice scheme = slice_of(uri, (size_t)(mark - uri));
    if (slice_equal(scheme, slice_of_text("file"))) return open_file_uri(mark + 3, e, out, err);
    if (slice_equal(scheme, slice_of_text("memory")))
        return memory_store_open(mark + 3, e, out, err);
    if (slice_equal(scheme, slice_of_text("s3")))
        return s3_store_open(mark + 3, &checked, e, out, err);
    return FAIL(
        err, UPW_UNSUPPORTED,
        "the scheme \"%.*s\" is not supported; use a directory, file://, s3:// or memory://",
        (int)scheme.size, uri);
}

upw_status store_init(store *s, const store_ops *ops, const char *uri, upw_error *err) {
    s->ops = ops;
    refs_init(&s->refs);
    return STRDUP(s->uri, uri, err);
}

store *store_ref(store *s) {
    if (s) refs_add(&s->refs);
    return s;
}

void store_unref(store *s) {
    if (!s || !refs_drop(&s->refs)) return;
    mem_free(s->uri);
    mapping_set_unref(s->mappings);
    s->ops->destroy(s);
}

upw_status store_fail_missing(const store *s, const char *path, upw_error *err) {
    return FAIL(err, UPW_NOT_FOUND, "%s/%s does not exist", s->uri, path);
}

upw_status store_fail_exists(const store *s, const char *path, upw_error *err) {
    return FAIL(err, UPW_EXISTS, "%s/%s already exists", s->uri, path);
}

upw_status store_fail_gone(const store *s, upw_error *err) {
    return FAIL(err, UPW_NOT_FOUND,
                "the table at %s has been dropped, moved or replaced since this handle opened it; "
                "open it again",
                s->uri);
}

store_path store_join(const char *directory, const char *format, ...) {
    store_path path;
    size_t used = strnlen(directory, STORE_PATH_BYTES - 1);
    memcpy(path.text, directory, used);
    if (used) path.text[used++] = '/';
    va_list args;
    va_start(args, format);
    vsnprintf(path.text + used, sizeof path.text - used, format, args);
    va_end(args);
    return path;
}

static upw_status check_path(const char *path, upw_error *err) {
    const char *name = path;
    for (;;) {
        const char *end = strchrnul(name, '/');
        if (end - name <= 2 && strspn(name, ".") == (size_t)(end - name))
            return FAIL(err, UPW_INVALID, "the path \"%s\" does not lie within the table", path);
        if (end - path >= STORE_PATH_BYTES)
            return FAIL(err, UPW_INVALID, "the path \"%.80s...\" is too long", path);
        if (!*end) return UPW_OK;
        name = end + 1;
    }
}

static upw_status check_directory(const char *path, upw_error *err) {
    return *path ? check_path(path, err) : UPW_OK;
}

upw_status store_get(store *s, const char *path, buffer **out, upw_error *err) {
    TRY(check_path(path, err));
    return s->ops->get(s, path, out, err);
}

upw_status store_map(store *s, const char *path, blob **out, upw_error *err) {
    TRY(check_path(path, err));
    return s->ops->map(s, path, out, err);
}

upw_status store_map_part(store *s, const char *path, uint64_t size, bool from_end, blob **out,
                          upw_error *err) {
    if (!s->ops->map_part) return store_map(s, path, out, err);
    TRY(check_path(path, err));
    return s->ops->map_part(s, path, size, from_end, out, err);
}

upw_status store_exists(store *s, const char *path, bool *out, upw_error *err) {
    TRY(check_path(path, err));
    return s->ops->exists(s, path, out, err);
}

upw_status store_put(store *s, const char *path, const slice *parts, size_t count, unsigned flags,
                     upw_error *err) {
    TRY(check_path(path, err));
    TRY(mappings_recheck(s->mappings, err));
    return s->ops->put(s, path, parts, count, flags, err);
}

upw_status prepared_put_begin(prepared_put *p, upw_error *err) {
    TRY(check_path(p->path, err));
    const prepared_put_ops *ops = p->store->ops->prepared_puts;
    return ops ? ops->begin(p, err) : UPW_OK;
}

upw_status prepared_put_sync_bytes(prepared_put *p, upw_error *err) {
    if (p->file && p->sync && !p->bytes_are_synced)
        TRY(p->store->ops->prepared_puts->sync_bytes(p, err));
    p->bytes_are_synced = true;
    return UPW_OK;
}

upw_status prepared_put_publish(prepared_put *p, upw_error *err) {
    const store_ops *ops = p->store->ops;
    TRY(prepared_put_sync_bytes(p, err));
    if (p->file) return ops->prepared_puts->publish(p, err);
    return ops->put(p->store, p->path, p->parts, p->count,
                    PUT_IF_ABSENT | (p->sync ? PUT_SYNC_BYTES : 0), err);
}

upw_status prepared_put_sync_name(prepared_put *p, upw_error *err) {
    if (!p->sync) return UPW_OK;
    return p->file ? p->store->ops->prepared_puts->sync_name(p, err)
                   : store_sync(p->store, &p->path, 1, err);
}

void prepared_put_end(prepared_put *p) {
    if (p->file) p->store->ops->prepared_puts->end(p);
    *p = (prepared_put){0};
}

upw_status store_begin(store *s, const char *path, upload **out, upw_error *err) {
    TRY(check_path(path, err));
    return s->ops->begin(s, path, out, err);
}

upw_status store_copy(store *s, const char *from, const char *to, unsigned flags, upw_error *err) {
    TRY(check_path(from, err));
    TRY(check_path(to, err));
    return s->ops->copy(s, from, to, flags | PUT_IF_ABSENT, err);
}

upw_status store_sync(store *s, const char *const *paths, size_t count, upw_error *err) {
    for (size_t i = 0; i < count; i++) TRY(check_path(paths[i], err));
    return count ? s->ops->sync(s, paths, count, err) : UPW_OK;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const store_entry *)a)->name, ((const store_entry *)b)->name);
}

upw_status store_list(store *s, const char *directory, unsigned flags, store_listing *out,
                      upw_error *err) {
    *out = (store_listing){0};
    TRY(check_directory(directory, err));
    upw_status rc = s->ops->list(s, directory, flags, out, err);
    if (rc != UPW_OK) store_listing_free(out);
    if (out->count) qsort(out->at, out->count, sizeof *out->at, compare_entries);
    return rc;
}

upw_status store_listing_add(store_listing *listing, slice name, store_entry details,
                             upw_error *err) {
    TRY(VEC_RESERVE(*listing, 1, err));
    details.name = mem_strndup((const char *)name.data, name.size);
    if (!details.name) return FAIL_MEMORY(err);
    listing->at[listing->count++] = details;
    return UPW_OK;
}

void store_listing_free(store_listing *listing) {
    for (size_t i = 0; i < listing->count; i++) mem_free(listing->at[i].name);
    mem_free(listing->at);
    *listing = (store_listing){0};
}

upw_status store_remove(store *s, const char *path, upw_error *err) {
    TRY(check_directory(path, err));
    return s->ops->remove(s, path, err);
}

typedef struct removal {
    store *store;
    const char *directory;
    store_listing entries;
} removal;

static upw_status remove_entry(const removal *r, size_t index, upw_error *err) {
    const store_entry *entry = &r->entries.at[index];
    char *path = mem_format("%s%s%s", r->directory, *r->directory ? "/" : "", entry->name);
    if (!path) return FAIL_MEMORY(err);
    upw_status rc = (entry->is_directory ? store_remove_tree : store_remove)(r->store, path, err);
    mem_free(path);
    return rc;
}

static upw_status remove_if_file(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    const removal *r = context;
    return r->entries.at[index].is_directory ? UPW_OK : remove_entry(r, index, err);
}

upw_status store_remove_tree(store *s, const char *directory, upw_error *err) {
    removal r = {s, directory};
    upw_status rc = store_list(s, directory, 0, &r.entries, err);
    for (size_t i = 0; rc == UPW_OK && i < r.entries.count; i++)
        if (r.entries.at[i].is_directory) rc = remove_entry(&r, i, err);
    if (rc == UPW_OK)
        rc = parallel_for(store_concurrency(s), r.entries.count, remove_if_file, &r, err);
    store_listing_free(&r.entries);
    return rc == UPW_OK ? store_remove(s, directory, err) : rc;
}

upw_status store_lock(store *s, uint64_t name, bool *acquired, upw_error *err) {
    *acquired = !s->ops->lock;
    return s->ops->lock ? s->ops->lock(s, name, false, acquired, err) : UPW_OK;
}

upw_status store_share_wide_lock(store *s, bool *acquired, upw_error *err) {
    *acquired = !s->ops->lock;
    return s->ops->lock ? s->ops->lock(s, STORE_WIDE_LOCK, true, acquired, err) : UPW_OK;
}

void store_unlock(store *s, uint64_t name) {
    if (s->ops->unlock) s->ops->unlock(s, name);
}

board *store_board_for_reading(store *s) {
    if (UNLIKELY(!s->board) && s->ops->open_board) (void)!s->ops->open_board(s, false, NULL);
    return s->board;
}

board *store_board_for_writing(store *s) {
    if (UNLIKELY(!s->board) && s->ops->open_board) (void)!s->ops->open_board(s, true, NULL);
    board *b = s->board;
    return b && !s->board_is_read_only ? b : NULL;
}

upw_status store_require_board(store *s, upw_error *err) {
    if (!s->board && s->ops->open_board) TRY(s->ops->open_board(s, true, err));
    if (!s->board || !s->board_is_read_only) return UPW_OK;
    return FAIL(err, UPW_IO, "cannot write %s/" BOARD_PATH ": Permission denied", s->uri);
}

upw_status store_confirm(store *s, upw_error *err) {
    return s->ops->confirm ? s->ops->confirm(s, err) : UPW_OK;
}

typedef struct confirmation {
    store *store;
    parallel_task *task;
    void *context;
} confirmation;

static upw_status confirm_or_run(void *context, size_t index, unsigned thread, upw_error *err) {
    const confirmation *c = context;
    return index ? c->task(c->context, index - 1, thread, err)
                 : store_confirm_now(c->store, NULL, err);
}

upw_status store_confirm_beside(store *s, size_t count, parallel_task *task, void *context,
                                upw_error *err) {
    s->is_being_confirmed = true;
    upw_status rc = parallel_for(store_concurrency(s), count + 1, confirm_or_run,
                                 &(confirmation){s, task, context}, err);
    s->is_being_confirmed = false;
    return rc;
}

upw_status store_confirm_now(store *s, const char *uri, upw_error *err) {
    return s->ops->confirm_now ? s->ops->confirm_now(s, uri, err) : UPW_OK;
}

upw_status store_begin_drop(store *s, bool wait, upw_error *err) {
    return s->ops->begin_drop ? s->ops->begin_drop(s, wait, err) : UPW_OK;
}

bool store_is_crowded(store *s) {
    return s->ops->is_crowded && s->ops->is_crowded(s);
}

upw_status store_map_by_get(store *s, const char *path, blob **out, upw_error *err) {
    buffer *whole;
    TRY(s->ops->get(s, path, &whole, err));
    upw_status rc = blob_from_buffer(whole, out, err);
    buffer_unref(whole);
    return rc;
}

upw_status store_copy_by_put(store *s, const char *from, const char *to, unsigned flags,
                             upw_error *err) {
    blob *source;
    TRY(s->ops->map(s, from, &source, err));
    slice whole = buffer_slice(&source->bytes);
    upw_status rc = blob_need(source, 0, whole.size, err);
    if (rc == UPW_OK) rc = s->ops->put(s, to, &whole, 1, flags, err);
    blob_unref(source);
    return rc;
}

typedef struct buffered_upload {
    upload base;
    store *owner;
    bytes content;
    char path[STORE_PATH_BYTES];
} buffered_upload;

static upw_status buffered_write(upload *self, const slice *parts, size_t count, upw_error *err) {
    buffered_upload *u = (buffered_upload *)self;
    for (size_t i = 0; i < count; i++)
        TRY(bytes_append(&u->content, parts[i].data, parts[i].size, err));
    return UPW_OK;
}

static void buffered_abort(upload *self) {
    buffered_upload *u = (buffered_upload *)self;
    bytes_free(&u->content);
    store_unref(u->owner);
    mem_free(u);
}

static upw_status buffered_complete(upload *self, unsigned flags, upw_error *err) {
    buffered_upload *u = (buffered_upload *)self;
    slice whole = bytes_slice(&u->content);
    upw_status rc = u->owner->ops->put(u->owner, u->path, &whole, 1, flags, err);
    buffered_abort(self);
    return rc;
}

upw_status store_begin_buffered(store *s, const char *path, upload **out, upw_error *err) {
    buffered_upload *u;
    TRY(NEW(u, 1, err));
    u->base = (upload){buffered_write, buffered_complete, buffered_abort};
    u->owner = store_ref(s);
    memcpy(u->path, path, strlen(path) + 1);
    *out = &u->base;
    return UPW_OK;
}
