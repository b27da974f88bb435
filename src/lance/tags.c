#include "lance/tags.h"

#include <inttypes.h>
#include <stdio.h>

#include "lance/manifest_file.h"

#define DIRECTORY "_refs/tags"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789.-_"
enum { MAX_NAME_BYTES = 200 };

static bool ends_with(const char *text, const char *end) {
    size_t size = strlen(text), end_size = strlen(end);
    return size >= end_size && strcmp(text + size - end_size, end) == 0;
}

/* The names that Lance accepts, as far as they are ASCII. */
static upw_status path_of_tag(const char *name, store_path *out, upw_error *err) {
    size_t size = strspn(name, NAME_CHARACTERS);
    if (!size || name[size] || size > MAX_NAME_BYTES || name[0] == '.' || strstr(name, "..") ||
        ends_with(name, ".") || ends_with(name, ".lock"))
        return FAIL(err, UPW_INVALID,
                    "a tag's name has 1 to %d ASCII letters, digits, '-', '_' and single inner "
                    "dots, and does not end in .lock",
                    MAX_NAME_BYTES);
    *out = store_join(DIRECTORY, "%s.json", name);
    return UPW_OK;
}

static upw_status require_tag(store *st, const char *name, const char *path, upw_error *err) {
    bool exists;
    TRY(store_exists(st, path, &exists, err));
    return exists ? UPW_OK : FAIL(err, UPW_NOT_FOUND, "the table has no tag \"%s\"", name);
}

upw_status tags_list(store *st, tag_visitor *visit, void *context, upw_error *err) {
    store_listing listing;
    upw_status rc = store_list(st, DIRECTORY, 0, &listing, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++) {
        char *name = listing.at[i].name;
        if (!ends_with(name, ".json")) continue;
        *strrchr(name, '.') = '\0';
        uint64_t version;
        rc = manifest_tagged_version(st, "", name, &version, err);
        if (rc == UPW_OK)
            rc = visit(context, name, version, err);
        else if (rc == UPW_NOT_FOUND || rc == UPW_UNSUPPORTED) /* Just dropped, or on a branch. */
            rc = UPW_OK;
    }
    store_listing_free(&listing);
    return rc;
}

static upw_status fail_exists(const char *name, upw_error *err) {
    return FAIL(err, UPW_EXISTS, "the table already has a tag \"%s\"", name);
}

upw_status tag_check(store *st, const char *name, bool move, upw_error *err) {
    store_path path;
    bool exists;
    TRY(path_of_tag(name, &path, err));
    if (move) return require_tag(st, name, path.text, err);
    TRY(store_exists(st, path.text, &exists, err));
    return exists ? fail_exists(name, err) : UPW_OK;
}

upw_status tag_version(store *st, const char *name, uint64_t *version, upw_error *err) {
    store_path path;
    TRY(path_of_tag(name, &path, err));
    return manifest_tagged_version(st, "", name, version, err);
}

upw_status tag_set(store *st, const char *name, uint64_t version, bool move, upw_error *err) {
    store_path path;
    manifest *m;
    TRY(path_of_tag(name, &path, err));
    if (move) TRY(require_tag(st, name, path.text, err));
    TRY(manifest_load(st, "", version, &m, err));
    char text[128];
    snprintf(text, sizeof text,
             "{\"branch\": null, \"version\": %" PRIu64 ", \"manifestSize\": %zu}\n", version,
             (size_t)loaded(m)->file->size);
    /* The tag must not outlive its version in a power loss. */
    upw_status rc = error_as_not_done(manifest_sync(st, m, err), err);
    manifest_unref(m);
    TRY(rc);
    slice body = slice_of_text(text);
    rc = store_put(st, path.text, &body, 1, move ? PUT_SYNC : PUT_SYNC | PUT_IF_ABSENT, err);
    return rc == UPW_EXISTS ? fail_exists(name, err) : rc;
}

upw_status tag_drop(store *st, const char *name, upw_error *err) {
    store_path path;
    TRY(path_of_tag(name, &path, err));
    TRY(require_tag(st, name, path.text, err));
    TRY(store_remove(st, path.text, err));
    /* Else it could come back after a power loss, for a version that has been cleaned up. */
    return store_sync(st, &(const char *){path.text}, 1, err);
}
