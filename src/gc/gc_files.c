/* Removing the base table's files and sidecars. gc_run.h has the rules.
 *
 * A file goes if a version that this pass removed referred to it and no remaining one does. One
 * that no version is known to have referred to may belong to a commit in flight, so it goes only if
 * it is ours and has lain there for long. Paths are compared by their hashes.
 *
 * A file is in one unbroken run of versions, unless a restore brings it back. So where there was
 * none, only the neighbours of the removed versions can still need their files, and a pass over a
 * long history reads just those and the latest. Orphans then wait for a pass that reads all. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/sort.h"
#include "commit/transaction.h"
#include "gc/gc_run.h"
#include "lance/deletions.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"

typedef enum { DATA, DELETIONS, TRANSACTIONS, INDEXES, SIDECARS, PLACES } place;

static const struct {
    const char *directory, *kind;
} places[PLACES] = {{"data", "data"},
                    {"_deletions", "deletions"},
                    {"_transactions", "transaction"},
                    {"_indices", "index"},
                    {SIDECAR_DIRECTORY, "sidecar"}};

typedef struct file_sweep {
    gc_run *run;
    store_listing listings[PLACES];
    bool reads_all;     /* Of the versions. */
    number_list needed; /* By a version that stays. */
    /* These three hold the sidecar_owner of data files. */
    number_list readable; /* In a version from the horizon on. */
    number_list present;  /* In data/, after this pass. */
    number_list current;  /* In the snapshot. */
    number_list indexes;  /* The sidecars that the snapshot's indexes would have. */
} file_sweep;

static uint64_t hash_path(const char *path) {
    return hash_bytes(path, strlen(path), 0);
}

static void sort_list(number_list *list) {
    list->count = sort_distinct(list->at, list->count);
}

/* Successive versions mostly repeat each other, so repeats are dropped before the list grows. */
static upw_status add_number(number_list *list, uint64_t number, upw_error *err) {
    if (list->count == list->capacity) {
        sort_list(list);
        TRY(VEC_RESERVE(*list, list->count + 1, err));
    }
    return VEC_PUSH(*list, number, err);
}

static upw_status add_reference(void *context, reference_kind kind, const char *path,
                                upw_error *err) {
    (void)kind;
    return add_number(context, hash_path(path), err);
}

upw_status gc_add_references(const manifest *m, number_list *hashes, upw_error *err) {
    return manifest_references(m, add_reference, hashes, err);
}

static upw_status add_owners(number_list *to, const data_file_ref *files, size_t count,
                             upw_error *err) {
    for (size_t i = 0; i < count; i++) TRY(add_number(to, sidecar_owner(files[i].path), err));
    return UPW_OK;
}

static upw_status note_version(file_sweep *s, uint64_t version, upw_error *err) {
    const gc_run *g = s->run;
    manifest *m;
    TRY(manifest_load(g->store, "", version, &m, err));
    upw_status rc = gc_add_references(m, &s->needed, err);
    bool readable = !g->horizon || version >= g->horizon->version;
    for (size_t i = 0; rc == UPW_OK && readable && i < m->fragment_count; i++)
        rc = add_owners(&s->readable, m->fragments[i].files, m->fragments[i].file_count, err);
    manifest_unref(m);
    return rc;
}

/* The last version that may have been a restore. */
static uint64_t last_return(const manifest *m) {
    uint64_t repaired;
    if (!is_decimal(manifest_config(m, REPAIRED_KEY), &repaired)) repaired = 0;
    return MAX(MAX(m->foreign_version, m->replaced_version), repaired);
}

/* `left` has the versions that stay. */
static bool must_read_all(const gc_run *g, const number_list *left) {
    enum { FEW_VERSIONS = 64 };
    if (g->params->thorough || g->removed_history || !g->horizon || left->count <= FEW_VERSIONS)
        return true;
    if (!g->removed_versions.count) return false;
    size_t after = sorted_position(left->at, left->count, g->removed_versions.at[0]);
    return !after || last_return(g->latest) > left->at[after - 1];
}

static bool borders_on_removed(const gc_run *g, const number_list *left, size_t i) {
    const number_list *removed = &g->removed_versions;
    size_t first = sorted_position(removed->at, removed->count, i ? left->at[i - 1] : 0);
    return first < removed->count && (i + 1 == left->count || removed->at[first] < left->at[i + 1]);
}

/* UPW_NOT_FOUND if the newest has vanished, since what superseded it has not been seen. */
static upw_status note_versions(file_sweep *s, upw_error *err) {
    gc_run *g = s->run;
    number_list left;
    TRY(manifest_versions(g->store, "", &left, err));
    size_t count = 0;
    for (size_t i = 0; i < left.count; i++)
        if (!sorted_list_has(&g->removed_versions, left.at[i])) left.at[count++] = left.at[i];
    left.count = count;
    s->reads_all = must_read_all(g, &left);
    upw_status rc = FAIL(err, UPW_NOT_FOUND, "the table has no versions");
    for (size_t i = 0; i < left.count && (rc == UPW_OK || rc == UPW_NOT_FOUND);) {
        if (s->reads_all || left.at[i] >= g->horizon->version || borders_on_removed(g, &left, i))
            rc = note_version(s, left.at[i], err);
        else
            rc = i + 1 < left.count ? UPW_OK : UPW_NOT_FOUND;
        /* A rival has removed a neighbour, so another version is the neighbour now. */
        bool starts_again = rc == UPW_NOT_FOUND && !s->reads_all;
        s->reads_all |= starts_again;
        i = starts_again ? 0 : i + 1;
    }
    mem_free(left.at);
    sort_list(&s->needed);
    sort_list(&s->readable);
    return rc;
}

static bool is_abandoned(const gc_run *g, const store_entry *entry) {
    return entry->modified_ns < g->now_ns - MAX(g->params->retention_ns, MAX_COMMIT_NS);
}

static bool is_our_temporary(const char *name) {
    return strncmp(name, ".tmp", 4) == 0 && strspn(name + 4, "0123456789abcdef") == 16 && !name[20];
}

static bool is_ours(const gc_run *g, place where, const char *name) {
    const char *extension = strrchr(name, '.');
    if (is_our_temporary(name)) return true;
    if (where == DELETIONS) return deletions_are_ours(g->store, name);
    return where == DATA && strncmp(name, "upw-", 4) == 0 && extension &&
           strcmp(extension, ".lance") == 0;
}

static upw_status sweep_place(file_sweep *s, place where, upw_error *err) {
    gc_run *g = s->run;
    const char *directory = places[where].directory;
    for (size_t i = 0; i < s->listings[where].count; i++) {
        const store_entry *entry = &s->listings[where].at[i];
        uint64_t hash = hash_path(store_join(directory, "%s", entry->name).text);
        bool needed = sorted_list_has(&s->needed, hash);
        if (!needed && sorted_list_has(&g->released, hash))
            TRY(gc_remove(g, directory, entry, places[where].kind, err));
        else if (!needed && s->reads_all && is_abandoned(g, entry) &&
                 is_ours(g, where, entry->name))
            TRY(gc_remove(g, directory, entry, "orphan", err));
        else if (where == DATA)
            TRY(add_number(&s->present, sidecar_owner(entry->name), err));
    }
    return UPW_OK;
}

static upw_status note_indexes(file_sweep *s, upw_error *err) {
    const snapshot *now;
    TRY(gc_snapshot(s->run, &now, err));
    const index_defs *defs = &now->catalog->indexes;
    for (const view *v = now->views.at; v < END_OF(now->views.at, now->base_count); v++) {
        TRY(add_owners(&s->current, v->segment->files, v->segment->file_count, err));
        for (const index_def *def = defs->at; def < END_OF(defs->at, defs->count); def++) {
            sidecar_name name;
            if (segment_sidecar(
                    v->segment, index_type_name(def->type),
                    value_path_field(&def->path, catalog_column(now->catalog, def->column)),
                    def->fingerprint, &name))
                TRY(add_number(&s->indexes, hash_path(name.path.text), err));
        }
    }
    sort_list(&s->current);
    sort_list(&s->indexes);
    return UPW_OK;
}

/* Removing one too many costs only the time to build it again. */
static bool sidecar_goes(const file_sweep *s, const store_entry *entry) {
    const gc_run *g = s->run;
    if (is_our_temporary(entry->name)) return is_abandoned(g, entry);
    char *rest;
    uint64_t owner = strtoull(entry->name, &rest, 16);
    if (rest != entry->name + 16 || *rest != '.') return false;
    if (!sorted_list_has(&s->present, owner)) return true;
    if (!sorted_list_has(&s->readable, owner))
        return is_abandoned(g, entry) || time_is_ahead(entry->modified_ns, g->now_ns);
    bool is_undeclared = strncmp(rest, ".key-", 5) == 0 || strncmp(rest, ".buckets-", 9) == 0;
    if (!sorted_list_has(&s->current, owner) || is_undeclared) return false;
    uint64_t hash = hash_path(store_join(SIDECAR_DIRECTORY, "%s", entry->name).text);
    return !sorted_list_has(&s->indexes, hash) && gc_file_has_expired(g, entry->modified_ns);
}

static upw_status sweep_sidecars(file_sweep *s, upw_error *err) {
    const store_listing *sidecars = &s->listings[SIDECARS];
    if (!sidecars->count) return UPW_OK;
    sort_list(&s->present);
    TRY(note_indexes(s, err));
    for (size_t i = 0; i < sidecars->count; i++)
        if (sidecar_goes(s, &sidecars->at[i]))
            TRY(gc_remove(s->run, SIDECAR_DIRECTORY, &sidecars->at[i], places[SIDECARS].kind, err));
    return UPW_OK;
}

static upw_status sweep(file_sweep *s, upw_error *err) {
    gc_run *g = s->run;
    /* Sidecars first, so that the data file of each one is seen if it exists. */
    for (int where = SIDECARS; where >= DATA; where--)
        TRY(store_list(g->store, places[where].directory, LIST_DETAILS, &s->listings[where], err));
    upw_error problem;
    upw_status rc = note_versions(s, &problem);
    if (rc == UPW_NOT_FOUND) return UPW_OK;
    if (rc == UPW_CORRUPT || rc == UPW_UNSUPPORTED) {
        log_message(g->committer->res, UPW_LOG_WARNING,
                    "clean-up keeps all data files, because one version cannot be read: %s",
                    problem.message);
        return UPW_OK;
    }
    if (rc != UPW_OK) return error_copy(err, &problem);
    sort_list(&g->released);
    for (place where = DATA; where < SIDECARS; where++) TRY(sweep_place(s, where, err));
    return sweep_sidecars(s, err);
}

upw_status gc_files(gc_run *g, upw_error *err) {
    file_sweep s = {g};
    upw_status rc = sweep(&s, err);
    for (place where = DATA; where < PLACES; where++) store_listing_free(&s.listings[where]);
    mem_free(s.needed.at);
    mem_free(s.readable.at);
    mem_free(s.present.at);
    mem_free(s.current.at);
    mem_free(s.indexes.at);
    return rc;
}
