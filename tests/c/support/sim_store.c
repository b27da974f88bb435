#include "support/sim_store.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/thread.h"
#include "store/kinds.h"

enum { SECTOR_BYTES = 512, CALL_KINDS = 8 };

/* The contents of a file, which its copies share. */
typedef struct inode {
    size_t links;
    buffer *content;
    bool synced;
    int64_t modified_ns;
} inode;

/* One thing that a name has stood for; a NULL file is its absence. */
typedef struct state {
    inode *file;
    struct state *before;
} state;

/* The last state of the chain is the durable one. */
typedef struct name {
    state *now;
    char path[];
} name;

typedef struct claim {
    uint64_t lock;
    bool shared;
    struct claim *next;
} claim;

typedef struct process {
    store base;
    sim_disk *disk;
    struct process *next;
    bool dead, fired;
    sim_fault fault;
    unsigned fault_calls;
    uint64_t until_fault;
    uint64_t calls[CALL_KINDS];
    claim *claims;
    sim_hook *hook;
    void *hook_context;
} process;

struct sim_disk {
    env env; /* First, so that its functions find the disk. */
    _Atomic int64_t now_ns, wall_shift_ns;
    _Atomic uint64_t env_chance, power_losses, digest;
    refcount refs;
    mutex lock; /* Guards the rest, and every opening. */
    uint64_t chance;
    name **names; /* Sorted by path. */
    size_t count, room;
    uint64_t capacity_bytes;
    atomic_bool is_object_store;
    process *openings;
    board board;
    board dead_board; /* Takes what dead processes write on their way out. */
    store_traffic traffic;
};

static void *allocate(size_t size) {
    void *memory = calloc(1, size);
    ASSERT(memory);
    return memory;
}

static uint64_t roll(sim_disk *d, uint64_t bound) {
    return random_next(&d->chance) % bound;
}

/* ---- The environment ---- */

static int64_t read_clock(env *self) {
    return atomic_fetch_add(&((sim_disk *)self)->now_ns, 1000);
}

static int64_t read_wall_clock(env *self) {
    return read_clock(self) + ((sim_disk *)self)->wall_shift_ns;
}

void sim_shift_wall_clock(sim_disk *disk, int64_t ns) {
    disk->wall_shift_ns = ns;
}

static void pass_time(env *self, int64_t ns) {
    atomic_fetch_add(&((sim_disk *)self)->now_ns, ns);
}

static uint64_t draw(env *self) {
    return hash_u64(atomic_fetch_add(&((sim_disk *)self)->env_chance, 1));
}

env *sim_env(sim_disk *disk) {
    return &disk->env;
}

/* ---- Files and names. The caller holds the lock. ---- */

static void free_content(buffer *self) {
    free(self);
}

static buffer *new_content(const slice *parts, size_t count) {
    size_t size = 0, header = round_up(sizeof(buffer), 16);
    for (size_t i = 0; i < count; i++) size += parts[i].size;
    buffer *b = allocate(header + size);
    *b = (buffer){.data = (uint8_t *)b + header, .destroy = free_content};
    refs_init(&b->refs);
    for (size_t i = 0; i < count; b->size += parts[i++].size)
        if (parts[i].size) memcpy(b->data + b->size, parts[i].data, parts[i].size);
    return b;
}

/* Gives the file bytes of its own to damage, cut to `size`. */
static uint8_t *own_bytes(inode *file, size_t size) {
    slice kept = slice_of(file->content->data, size);
    buffer *copy = new_content(&kept, 1);
    buffer_unref(file->content);
    file->content = copy;
    return copy->data;
}

static void release_file(inode *file) {
    if (!file || --file->links) return;
    buffer_unref(file->content);
    free(file);
}

static state *drop_state(state *s) {
    state *before = s->before;
    release_file(s->file);
    free(s);
    return before;
}

static void forget_history(name *n) {
    while (n->now->before) n->now->before = drop_state(n->now->before);
}

static void push_state(name *n, inode *file) {
    state *s = allocate(sizeof *s);
    *s = (state){file, n->now};
    n->now = s;
    if (file) file->links++;
}

static size_t first_from(const sim_disk *d, const char *path) {
    size_t first = 0;
    for (size_t span = d->count; span;) {
        size_t half = span / 2;
        bool below = strcmp(d->names[first + half]->path, path) < 0;
        first += below ? half + 1 : 0;
        span = below ? span - half - 1 : half;
    }
    return first;
}

static name *find_name(const sim_disk *d, const char *path) {
    size_t i = first_from(d, path);
    return i < d->count && strcmp(d->names[i]->path, path) == 0 ? d->names[i] : NULL;
}

static inode *find_file(const sim_disk *d, const char *path) {
    name *n = find_name(d, path);
    return n ? n->now->file : NULL;
}

static name *add_name(sim_disk *d, const char *path) {
    if (d->count == d->room) {
        d->room = d->room * 2 + 16;
        name **grown = realloc(d->names, d->room * sizeof *grown);
        ASSERT(grown);
        d->names = grown;
    }
    name *n = allocate(sizeof *n + strlen(path) + 1), **slot = d->names + first_from(d, path);
    memcpy(n->path, path, strlen(path) + 1);
    push_state(n, NULL);
    memmove(slot + 1, slot, (size_t)(d->names + d->count++ - slot) * sizeof *slot);
    return *slot = n;
}

static bool has_prefix(const sim_disk *d, size_t i, const char *prefix) {
    return i < d->count && strncmp(d->names[i]->path, prefix, strlen(prefix)) == 0;
}

static void free_name(name *n) {
    while (n->now) n->now = drop_state(n->now);
    free(n);
}

/* The name may have been used again since, and that file may still be lost. */
static void forget_before_removal(name *n) {
    state *s = n->now;
    while (s->file && s->before) s = s->before;
    while (s->before) s->before = drop_state(s->before);
}

/* Makes durable the removals in the directory that holds `path`. */
static void sync_removals(sim_disk *d, const char *path) {
    const char *slash = strrchr(path, '/');
    int size = slash ? (int)(slash - path) + 1 : 0;
    store_path prefix = store_join("", "%.*s", size, path);
    size_t i = first_from(d, prefix.text), kept = i;
    for (; has_prefix(d, i, prefix.text); i++) {
        name *n = d->names[i];
        bool nested = strchr(n->path + size, '/');
        if (!nested) forget_before_removal(n);
        if (n->now->file || nested)
            d->names[kept++] = n;
        else
            free_name(n);
    }
    if (kept < i) memmove(d->names + kept, d->names + i, (d->count - i) * sizeof *d->names);
    d->count -= i - kept;
}

static sim_usage count_objects(const sim_disk *d, const char *prefix) {
    sim_usage usage = {0};
    for (size_t i = first_from(d, prefix); has_prefix(d, i, prefix); i++) {
        const state *s = d->names[i]->now;
        if (!s->file) continue;
        usage.objects++;
        usage.bytes += s->file->content->size;
        usage.unsynced += s->before || !s->file->synced;
    }
    return usage;
}

/* ---- Crashes. The caller holds the lock. ---- */

static void kill_opening(process *o) {
    o->dead = true;
    if (o->base.board) o->base.board = &o->disk->dead_board;
    for (claim *c; (c = o->claims); free(c)) o->claims = c->next;
}

static void tear(sim_disk *d, inode *file) {
    size_t size = file->content->size, cut = size ? roll(d, size) : 0;
    size_t sector = cut / SECTOR_BYTES * SECTOR_BYTES;
    switch (roll(d, 6)) {
    case 0: own_bytes(file, 0); break;
    case 1: own_bytes(file, cut); break;
    case 2: memset(own_bytes(file, size) + sector, 0, size - sector); break;
    case 3: memset(own_bytes(file, size) + sector, 0, MIN(size - sector, SECTOR_BYTES)); break;
    default: break;
    }
}

static void lose_power(sim_disk *d) {
    for (process *o = d->openings; o; o = o->next) kill_opening(o);
    d->power_losses++;
    if (roll(d, 2)) memset(&d->board, 0, sizeof d->board);
    /* How much had reached the disk varies, so that both long and short tails are lost. */
    uint64_t percent_lost = (uint64_t[]){5, 30, 60, 100}[roll(d, 4)];
    for (size_t i = 0; i < d->count; i++) {
        name *n = d->names[i];
        while (n->now->before && roll(d, 100) < percent_lost) n->now = drop_state(n->now);
        forget_history(n);
        inode *file = n->now->file;
        if (file && !file->synced && roll(d, 100) < percent_lost) tear(d, file);
        if (file) file->synced = true;
    }
}

/* ---- Calls ---- */

/* Takes the lock, whatever the outcome. A fault that a put or a copy must act on is left in
 * `*fault`; other calls pass NULL. */
static upw_status enter(store *s, sim_call call, const char *path, sim_fault *fault,
                        upw_error *err) {
    process *o = (process *)s;
    mutex_lock(&o->disk->lock);
    if (o->hook && !o->dead) {
        sim_hook *hook = o->hook;
        void *context = o->hook_context;
        mutex_unlock(&o->disk->lock);
        hook(context, call, path);
        mutex_lock(&o->disk->lock);
    }
    if (o->dead) return FAIL(err, UPW_IO, "%s: the simulated process is dead", path);
    o->calls[__builtin_ctz(call)]++;
    o->disk->digest =
        hash_bytes(path, strlen(path), o->disk->digest + call + (uint64_t)o->disk->now_ns);
    if (o->fired || !(o->fault_calls & call) || --o->until_fault) return UPW_OK;
    o->fired = true;
    if (fault && o->fault != SIM_FAIL) {
        *fault = o->fault;
        return UPW_OK;
    }
    if (o->fault == SIM_DIE) kill_opening(o);
    if (o->fault == SIM_POWER_LOSS) lose_power(o->disk);
    return FAIL(err, UPW_IO, "%s: simulated failure", path);
}

static upw_status leave(store *s, upw_status rc) {
    mutex_unlock(&((process *)s)->disk->lock);
    return rc;
}

static sim_disk *disk_of(store *s) {
    return ((process *)s)->disk;
}

static upw_status sim_get(store *s, const char *path, buffer **out, upw_error *err) {
    upw_status rc = enter(s, SIM_GET, path, NULL, err);
    if (rc != UPW_OK) return leave(s, rc);
    inode *file = find_file(disk_of(s), path);
    if (file) *out = buffer_ref(file->content);
    return leave(s, file ? UPW_OK : store_fail_missing(s, path, err));
}

static upw_status sim_exists(store *s, const char *path, bool *out, upw_error *err) {
    upw_status rc = enter(s, SIM_EXISTS, path, NULL, err);
    *out = rc == UPW_OK && find_file(disk_of(s), path);
    return leave(s, rc);
}

static upw_status link_file(store *s, const char *path, inode *file, unsigned flags, bool finishes,
                            upw_error *err) {
    sim_disk *d = disk_of(s);
    name *n = find_name(d, path);
    if (n && n->now->file && (flags & PUT_IF_ABSENT)) return store_fail_exists(s, path, err);
    if (d->capacity_bytes < UINT64_MAX &&
        !range_fits(count_objects(d, "").bytes, file->content->size, d->capacity_bytes))
        return FAIL(err, UPW_IO, "cannot write %s: No space left on device", path);
    if (!n) n = add_name(d, path);
    if (d->is_object_store) flags |= PUT_SYNC;
    push_state(n, file);
    file->modified_ns = read_wall_clock(&d->env);
    file->synced |= (flags & (PUT_SYNC | PUT_SYNC_BYTES)) != 0;
    if ((flags & PUT_SYNC) && (finishes || d->is_object_store)) {
        forget_history(n);
        sync_removals(d, path);
    }
    return UPW_OK;
}

static upw_status publish(store *s, const char *path, inode *file, unsigned flags, sim_fault fault,
                          upw_error *err) {
    if (fault == SIM_NO_FAULT) return link_file(s, path, file, flags, true, err);
    sim_disk *d = disk_of(s);
    if (file && (fault == SIM_LOSE_REPLY || (fault != SIM_LOSE_REQUEST && roll(d, 2))))
        link_file(s, path, file, flags, roll(d, 2), NULL);
    if (fault == SIM_DIE) kill_opening((process *)s);
    if (fault == SIM_POWER_LOSS) lose_power(d);
    return FAIL(err, UPW_OUTCOME_UNKNOWN, "%s: simulated loss of the reply", path);
}

static upw_status sim_put(store *s, const char *path, const slice *parts, size_t count,
                          unsigned flags, upw_error *err) {
    sim_fault fault = SIM_NO_FAULT;
    upw_status rc = enter(s, SIM_PUT, path, &fault, err);
    if (rc != UPW_OK) return leave(s, rc);
    inode *file = allocate(sizeof *file);
    *file = (inode){.links = 1, .content = new_content(parts, count)};
    rc = publish(s, path, file, flags, fault, err);
    release_file(file);
    return leave(s, rc);
}

static upw_status sim_copy(store *s, const char *from, const char *to, unsigned flags,
                           upw_error *err) {
    sim_fault fault = SIM_NO_FAULT;
    upw_status rc = enter(s, SIM_COPY, to, &fault, err);
    if (rc != UPW_OK) return leave(s, rc);
    inode *file = find_file(disk_of(s), from);
    if (!file && fault == SIM_NO_FAULT) return leave(s, store_fail_missing(s, from, err));
    return leave(s, publish(s, to, file, flags, fault, err));
}

static upw_status sim_sync(store *s, const char *const *paths, size_t count, upw_error *err) {
    upw_status rc = enter(s, SIM_SYNC, paths[0], NULL, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++) {
        name *n = find_name(disk_of(s), paths[i]);
        if (n && n->now->file) {
            n->now->file->synced = true;
            forget_history(n);
        }
        sync_removals(disk_of(s), paths[i]);
    }
    return leave(s, rc);
}

static upw_status sim_list(store *s, const char *directory, unsigned flags, store_listing *out,
                           upw_error *err) {
    (void)flags;
    upw_status rc = enter(s, SIM_LIST, directory, NULL, err);
    const sim_disk *d = disk_of(s);
    store_path prefix = store_join(directory, "%s", "");
    size_t size = strlen(prefix.text), i = first_from(d, prefix.text);
    while (rc == UPW_OK && has_prefix(d, i, prefix.text)) {
        const name *n = d->names[i++];
        const inode *file = n->now->file;
        if (!file) continue;
        slice first = slice_of(n->path + size, strcspn(n->path + size, "/"));
        bool nested = first.data[first.size] == '/';
        store_entry entry = {NULL, nested, nested ? 0 : file->content->size, file->modified_ns};
        rc = store_listing_add(out, first, entry, err);
        /* On to what follows the directory: '0' comes just after '/'. */
        if (nested)
            i = first_from(d, store_join("", "%.*s0", (int)(size + first.size), n->path).text);
    }
    return leave(s, rc);
}

static upw_status sim_remove(store *s, const char *path, upw_error *err) {
    upw_status rc = enter(s, SIM_REMOVE, path, NULL, err);
    if (rc == UPW_OK && find_file(disk_of(s), path)) push_state(find_name(disk_of(s), path), NULL);
    return leave(s, rc);
}

static claim **find_claim(process *o, uint64_t lock) {
    claim **link = &o->claims;
    while (*link && (*link)->lock != lock) link = &(*link)->next;
    return link;
}

static upw_status sim_lock(store *s, uint64_t lock, bool shared, bool *acquired, upw_error *err) {
    upw_status rc = enter(s, SIM_LOCK, "", NULL, err);
    *acquired = rc == UPW_OK;
    if (disk_of(s)->is_object_store) return leave(s, rc);
    for (process *o = disk_of(s)->openings; o; o = o->next) {
        const claim *rival = &o->base != s ? *find_claim(o, lock) : NULL;
        if (rival && !(rival->shared && shared)) *acquired = false;
    }
    claim **link = find_claim((process *)s, lock);
    if (*acquired && !*link) *link = allocate(sizeof **link);
    if (*acquired) **link = (claim){lock, shared, (*link)->next};
    return leave(s, rc);
}

static process *lock_opening(store *s) {
    mutex_lock(&disk_of(s)->lock);
    return (process *)s;
}

static void sim_unlock(store *s, uint64_t lock) {
    claim **link = find_claim(lock_opening(s), lock), *held = *link;
    if (held) *link = held->next;
    free(held);
    leave(s, UPW_OK);
}

static void sim_destroy(store *s) {
    process *o = lock_opening(s), **link = &o->disk->openings;
    kill_opening(o);
    while (*link != o) link = &(*link)->next;
    *link = o->next;
    leave(s, UPW_OK);
    sim_disk_free(o->disk);
    free(o);
}

static const store_ops sim_ops = {
    sim_get,  store_map_by_get, sim_exists, sim_put,  store_begin_buffered, sim_copy,
    sim_sync, sim_list,         sim_remove, sim_lock, sim_unlock,           sim_destroy};

/* ---- What tests call ---- */

sim_disk *sim_disk_new(uint64_t seed) {
    sim_disk *d = allocate(sizeof *d);
    d->env = (env){read_wall_clock, read_clock, pass_time, draw};
    d->now_ns = INT64_C(1700000000) * NS_PER_SECOND;
    d->env_chance = hash_u64(~seed);
    d->chance = seed;
    d->capacity_bytes = UINT64_MAX;
    refs_init(&d->refs);
    mutex_init(&d->lock);
    return d;
}

void sim_disk_free(sim_disk *disk) {
    if (!disk || !refs_drop(&disk->refs)) return;
    for (size_t i = 0; i < disk->count; i++) free_name(disk->names[i]);
    free(disk->names);
    free(disk);
}

upw_status sim_open(sim_disk *disk, store **out, upw_error *err) {
    store base = {0};
    TRY(store_init(&base, &sim_ops, "simulated:", err));
    process *o = allocate(sizeof *o);
    o->base = base;
    o->disk = disk;
    if (disk->is_object_store)
        o->base.traffic = &disk->traffic;
    else
        o->base.board = &disk->board;
    refs_add(&disk->refs);
    mutex_lock(&disk->lock);
    o->next = disk->openings;
    disk->openings = o;
    mutex_unlock(&disk->lock);
    *out = &o->base;
    return UPW_OK;
}

void sim_kill(store *opening) {
    kill_opening(lock_opening(opening));
    leave(opening, UPW_OK);
}

bool sim_is_dead(store *opening) {
    bool dead = lock_opening(opening)->dead;
    leave(opening, UPW_OK);
    return dead;
}

void sim_lose_power(sim_disk *disk) {
    mutex_lock(&disk->lock);
    lose_power(disk);
    mutex_unlock(&disk->lock);
}

uint64_t sim_power_losses(sim_disk *disk) {
    return disk->power_losses;
}

uint64_t sim_digest(sim_disk *disk) {
    return disk->digest;
}

void sim_settle(sim_disk *disk) {
    mutex_lock(&disk->lock);
    for (size_t i = 0; i < disk->count; i++) {
        forget_history(disk->names[i]);
        if (disk->names[i]->now->file) disk->names[i]->now->file->synced = true;
    }
    mutex_unlock(&disk->lock);
}

void sim_inject(store *opening, sim_fault fault, unsigned calls, uint64_t n) {
    if (fault == SIM_LOSE_REPLY || fault == SIM_LOSE_REQUEST) calls &= SIM_PUT | SIM_COPY;
    process *p = lock_opening(opening);
    p->fault = fault;
    p->fault_calls = fault == SIM_NO_FAULT ? 0 : calls;
    p->until_fault = n;
    p->fired = false;
    leave(opening, UPW_OK);
}

bool sim_fault_fired(store *opening) {
    bool fired = lock_opening(opening)->fired;
    leave(opening, UPW_OK);
    return fired;
}

bool sim_withdraw_fault(store *opening) {
    lock_opening(opening)->fault_calls = 0;
    leave(opening, UPW_OK);
    return sim_fault_fired(opening);
}

uint64_t sim_calls(store *opening, unsigned calls) {
    const process *p = lock_opening(opening);
    uint64_t total = 0;
    for (unsigned kind = 0; kind < CALL_KINDS; kind++)
        total += calls >> kind & 1 ? p->calls[kind] : 0;
    leave(opening, UPW_OK);
    return total;
}

void sim_set_hook(store *opening, sim_hook *hook, void *context) {
    process *p = lock_opening(opening);
    p->hook = hook;
    p->hook_context = context;
    leave(opening, UPW_OK);
}

void sim_act_as_object_store(sim_disk *disk) {
    disk->is_object_store = true;
}

void sim_set_capacity(sim_disk *disk, uint64_t capacity_bytes) {
    mutex_lock(&disk->lock);
    disk->capacity_bytes = capacity_bytes;
    mutex_unlock(&disk->lock);
}

bool sim_flip_bit(sim_disk *disk, const char *path, uint64_t bit) {
    mutex_lock(&disk->lock);
    inode *file = find_file(disk, path);
    size_t size = file ? file->content->size : 0;
    if (size) own_bytes(file, size)[bit / 8 % size] ^= 1 << bit % 8;
    mutex_unlock(&disk->lock);
    return size > 0;
}

sim_usage sim_count(sim_disk *disk, const char *prefix) {
    mutex_lock(&disk->lock);
    sim_usage usage = count_objects(disk, prefix);
    mutex_unlock(&disk->lock);
    return usage;
}
