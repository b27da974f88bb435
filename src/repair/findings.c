/* The list of damaged files, and of the files to be kept. */
#include <stdarg.h>
#include <stdio.h>

#include "repair/run.h"
#include "shard/shard.h"

upw_status finding_add(repair_run *r, const char *path, const char *problem, finding **out,
                       upw_error *err) {
    finding *f;
    TRY(VEC_RESERVE(r->findings, 1, err));
    TRY(NEW(f, 1, err));
    r->findings.at[r->findings.count++] = f;
    f->path = store_join("", "%s", path);
    snprintf(f->problem, sizeof f->problem, "%s", problem);
    if (out) *out = f;
    return UPW_OK;
}

finding *open_finding(const repair_run *r, const char *path) {
    size_t size = strlen(path);
    for (size_t i = 0; i < r->findings.count; i++) {
        finding *f = r->findings.at[i];
        if (!f->action && !f->derived && strncmp(f->path.text, path, size) == 0 &&
            (f->path.text[size] == '\0' || f->path.text[size] == '/'))
            return f;
    }
    return NULL;
}

upw_status finding_close(repair_run *r, finding *f, const char *action, upw_error *err,
                         const char *outcome_format, ...) {
    va_list args;
    va_start(args, outcome_format);
    vsnprintf(f->outcome, sizeof f->outcome, outcome_format, args);
    va_end(args);
    f->action = action;
    return keep_file(r, f->path.text, &f->kept, err);
}

upw_status keep_file(repair_run *r, const char *path, bool *found, upw_error *err) {
    bool exists = false;
    upw_status rc = store_exists(r->real, path, &exists, err);
    if (rc != UPW_OK && rc != UPW_INVALID) return rc; /* A manifest may name any path. */
    if (found) *found = exists;
    if (!exists) return UPW_OK;
    TRY(VEC_RESERVE(r->to_keep, 1, err));
    TRY(STRDUP(r->to_keep.at[r->to_keep.count], path, err));
    r->to_keep.count++;
    return UPW_OK;
}

/* The length of a path bounds the recursion. */
upw_status keep_directory(repair_run *r, const char *directory, upw_error *err) {
    store_listing entries;
    upw_status rc = store_list(r->real, directory, 0, &entries, err);
    for (size_t i = 0; rc == UPW_OK && i < entries.count; i++) {
        store_path path = store_join(directory, "%s", entries.at[i].name);
        rc = entries.at[i].is_directory ? keep_directory(r, path.text, err)
                                        : keep_file(r, path.text, NULL, err);
    }
    store_listing_free(&entries);
    return rc;
}

bool shard_is_in_use(const repair_run *r, const shard_address *shard) {
    const mem_wal_info *w = r->catalog->manifest->mem_wal;
    bool in_use = w && mem_wal_directory_equal(&w->directory, &shard->directory);
    for (size_t i = 0; i < r->findings.count; i++)
        in_use |= strcmp(r->findings.at[i]->path.text, shard->directory.name) == 0;
    return in_use;
}
