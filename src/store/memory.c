/* The store in memory: objects in an array sorted by path. Directories exist only as prefixes. */
#include "base/thread.h"
#include "store/kinds.h"

typedef struct object {
    buffer *content;
    int64_t modified_ns;
    char path[];
} object;

typedef struct held_lock {
    uint64_t name;
    const store *holder;
    bool shared;
} held_lock;

/* What the openings of one name share. */
typedef struct volume {
    struct volume *next; /* These two are guarded by registry_lock. */
    size_t openings;
    mutex lock; /* Guards the next two. */
    VEC(object *) objects;
    VEC(held_lock) locks;
    board board;
    char name[];
} volume;

typedef struct memory_store {
    store base;
    volume *volume;
    env *env;
} memory_store;

/* memory:// names are process-wide by definition. */
static mutex registry_lock = PTHREAD_MUTEX_INITIALIZER;
static volume *registry;

static volume *lock_volume(store *s) {
    volume *v = ((memory_store *)s)->volume;
    mutex_lock(&v->lock);
    return v;
}

/* The position of the first object whose path is not below `path`. */
static size_t lower_bound(const volume *v, const char *path) {
    size_t low = 0, high = v->objects.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(v->objects.at[middle]->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static object *find(const volume *v, const char *path, size_t *position) {
    *position = lower_bound(v, path);
    object *o = *position < v->objects.count ? v->objects.at[*position] : NULL;
    return o && strcmp(o->path, path) == 0 ? o : NULL;
}

static void free_object(object *o) {
    if (o) buffer_unref(o->content);
    mem_free(o);
}

static buffer *content_of(store *s, const char *path) {
    volume *v = lock_volume(s);
    size_t position;
    object *o = find(v, path, &position);
    buffer *content = o ? buffer_ref(o->content) : NULL;
    mutex_unlock(&v->lock);
    return content;
}

static upw_status memory_get(store *s, const char *path, buffer **out, upw_error *err) {
    buffer *content = content_of(s, path);
    if (!content) return store_fail_missing(s, path, err);
    *out = content;
    return UPW_OK;
}

static upw_status memory_exists(store *s, const char *path, bool *out, upw_error *err) {
    (void)err;
    buffer *content = content_of(s, path);
    *out = content != NULL;
    buffer_unref(content);
    return UPW_OK;
}

/* Takes ownership of the caller's reference to `content`. */
static upw_status publish(store *s, const char *path, buffer *content, unsigned flags,
                          upw_error *err) {
    size_t path_size = strlen(path) + 1, position;
    object *o = mem_alloc(sizeof *o + path_size, 1);
    if (!o) {
        buffer_unref(content);
        return FAIL_MEMORY(err);
    }
    env *e = ((memory_store *)s)->env;
    o->content = content;
    o->modified_ns = e->wall_ns(e);
    memcpy(o->path, path, path_size);

    volume *v = lock_volume(s);
    object *old = find(v, path, &position);
    upw_status rc = old && (flags & PUT_IF_ABSENT) ? store_fail_exists(s, path, err)
                                                   : VEC_RESERVE(v->objects, 1, err);
    if (rc == UPW_OK) {
        object **slot = v->objects.at + position;
        if (!old) memmove(slot + 1, slot, (v->objects.count++ - position) * sizeof *slot);
        *slot = o;
    }
    mutex_unlock(&v->lock);
    free_object(rc == UPW_OK ? old : o);
    return rc;
}

static upw_status memory_put(store *s, const char *path, const slice *parts, size_t count,
                             unsigned flags, upw_error *err) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += parts[i].size;
    buffer *content;
    TRY(buffer_new(size, &content, err));
    uint8_t *to = content->data;
    for (size_t i = 0; i < count; i++)
        if (parts[i].size) to = mempcpy(to, parts[i].data, parts[i].size);
    return publish(s, path, content, flags, err);
}

static upw_status memory_copy(store *s, const char *from, const char *to, unsigned flags,
                              upw_error *err) {
    buffer *content = content_of(s, from);
    return content ? publish(s, to, content, flags, err) : store_fail_missing(s, from, err);
}

static upw_status memory_sync(store *s, const char *const *paths, size_t count, upw_error *err) {
    (void)s, (void)paths, (void)count, (void)err;
    return UPW_OK;
}

static upw_status memory_list(store *s, const char *directory, unsigned flags, store_listing *out,
                              upw_error *err) {
    (void)flags;
    char prefix[STORE_PATH_BYTES + 1];
    size_t size = strlen(directory);
    memcpy(prefix, directory, size + 1);
    if (size) prefix[size++] = '/';
    prefix[size] = '\0';

    volume *v = lock_volume(s);
    upw_status rc = UPW_OK;
    for (size_t i = lower_bound(v, prefix); rc == UPW_OK && i < v->objects.count;) {
        const object *o = v->objects.at[i++];
        if (strncmp(o->path, prefix, size) != 0) break;
        slice name = slice_of(o->path + size, strcspn(o->path + size, "/"));
        store_entry entry = {.is_directory = name.data[name.size], .modified_ns = o->modified_ns};
        if (entry.is_directory) {
            memcpy(mempcpy(prefix + size, name.data, name.size), "0", 2); /* '0' follows '/'. */
            i = lower_bound(v, prefix);
        } else {
            entry.size = o->content->size;
        }
        rc = store_listing_add(out, name, entry, err);
    }
    mutex_unlock(&v->lock);
    return rc;
}

static upw_status memory_remove(store *s, const char *path, upw_error *err) {
    (void)err;
    volume *v = lock_volume(s);
    size_t position;
    object *o = find(v, path, &position);
    if (o) {
        object **slot = v->objects.at + position;
        memmove(slot, slot + 1, (--v->objects.count - position) * sizeof *slot);
    }
    mutex_unlock(&v->lock);
    free_object(o);
    return UPW_OK;
}

static void forget_locks(volume *v, const store *s, const uint64_t *name) {
    for (size_t i = v->locks.count; i-- > 0;)
        if (v->locks.at[i].holder == s && (!name || v->locks.at[i].name == *name))
            v->locks.at[i] = v->locks.at[--v->locks.count];
}

static upw_status memory_lock(store *s, uint64_t name, bool shared, bool *acquired,
                              upw_error *err) {
    volume *v = lock_volume(s);
    *acquired = true;
    for (const held_lock *l = v->locks.at; l < END_OF(v->locks.at, v->locks.count); l++)
        *acquired &= l->name != name || l->holder == s || (l->shared && shared);
    upw_status rc = VEC_RESERVE(v->locks, 1, err);
    if (rc == UPW_OK && *acquired) {
        forget_locks(v, s, &name);
        v->locks.at[v->locks.count++] = (held_lock){name, s, shared};
    }
    mutex_unlock(&v->lock);
    return rc;
}

static void release_locks(store *s, const uint64_t *name) {
    volume *v = lock_volume(s);
    forget_locks(v, s, name);
    mutex_unlock(&v->lock);
}

static void memory_unlock(store *s, uint64_t name) {
    release_locks(s, &name);
}

static volume *attach_volume(const char *name) {
    mutex_lock(&registry_lock);
    volume *v = registry;
    while (v && (!*name || strcmp(v->name, name) != 0)) v = v->next;
    if (!v && (v = mem_zalloc(sizeof *v + strlen(name) + 1, 1))) {
        memcpy(v->name, name, strlen(name) + 1);
        mutex_init(&v->lock);
        v->next = registry;
        registry = v;
    }
    if (v) v->openings++;
    mutex_unlock(&registry_lock);
    return v;
}

static void detach_volume(volume *v) {
    mutex_lock(&registry_lock);
    bool last = --v->openings == 0;
    if (last) {
        volume **link = &registry;
        while (*link != v) link = &(*link)->next;
        *link = v->next;
    }
    mutex_unlock(&registry_lock);
    if (!last) return;
    for (size_t i = 0; i < v->objects.count; i++) free_object(v->objects.at[i]);
    mem_free(v->objects.at);
    mem_free(v->locks.at);
    mem_free(v);
}

static void memory_destroy(store *s) {
    memory_store *m = (memory_store *)s;
    if (m->volume) {
        release_locks(s, NULL);
        detach_volume(m->volume);
    }
    mem_free(m);
}

static const store_ops memory_ops = {
    .get = memory_get,
    .map = store_map_by_get,
    .exists = memory_exists,
    .put = memory_put,
    .begin = store_begin_buffered,
    .copy = memory_copy,
    .sync = memory_sync,
    .list = memory_list,
    .remove = memory_remove,
    .lock = memory_lock,
    .unlock = memory_unlock,
    .destroy = memory_destroy,
};

upw_status memory_store_open(const char *name, env *e, store **out, upw_error *err) {
    memory_store *m;
    TRY(NEW(m, 1, err));
    m->env = e;
    char *uri = mem_format("memory://%s", name);
    upw_status rc = uri ? store_init(&m->base, &memory_ops, uri, err) : FAIL_MEMORY(err);
    mem_free(uri);
    if (rc == UPW_OK && !(m->volume = attach_volume(name))) rc = FAIL_MEMORY(err);
    if (rc != UPW_OK) {
        mem_free(m->base.uri);
        mem_free(m);
        return rc;
    }
    m->base.board = &m->volume->board;
    *out = &m->base;
    return UPW_OK;
}
