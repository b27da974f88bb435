/* Finding a dataset's versions, and the tags and branches that hold on to some.
 *
 * Version N is _versions/M.manifest, where M is 2^64 - 1 - N in 20 digits so that the latest sorts
 * first; older tables have plain N.manifest. Clean-up leaves gaps, so a version without a
 * successor need not be the latest. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/sort.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"

enum { INVERTED_DIGITS = 20, LOAD_ATTEMPTS = 8, MAX_STEPS = 8, LONG_HISTORY = 1024 };

typedef struct version_name {
    uint64_t version;
    bool plain;
} version_name;

static store_path path_of(const char *root, version_name name) {
    if (name.plain) return store_join(root, "_versions/%" PRIu64 ".manifest", name.version);
    return store_join(root, "_versions/%020" PRIu64 ".manifest", UINT64_MAX - name.version);
}

store_path manifest_path(const manifest *m) {
    return path_of(m->root, (version_name){m->version, loaded(m)->plain_naming});
}

store_path manifest_find_path(store *st, const char *root, uint64_t version) {
    version_name name = {version, true};
    if (store_exists(st, path_of(root, name).text, &name.plain, NULL) != UPW_OK) name.plain = false;
    return path_of(root, name);
}

static bool parse_name(const char *name, version_name *out) {
    uint64_t number;
    size_t digits = read_decimal(slice_of_text(name), &number);
    out->plain = digits != INVERTED_DIGITS;
    out->version = out->plain ? number : UINT64_MAX - number;
    return digits && strcmp(name + digits, ".manifest") == 0 && !(out->plain && *name == '0') &&
           out->version > 0 && out->version <= INT64_MAX;
}

/* `all` may be NULL. The latest is version 0 if there is none. */
static upw_status list_versions(store *st, const char *root, number_list *all, version_name *latest,
                                upw_error *err) {
    *latest = (version_name){0};
    store_listing listing;
    upw_status rc = store_list(st, store_join(root, "_versions").text, 0, &listing, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++) {
        version_name name;
        if (listing.at[i].is_directory || !parse_name(listing.at[i].name, &name)) continue;
        if (name.version > latest->version) *latest = name;
        if (all) rc = VEC_PUSH(*all, name.version, err);
    }
    store_listing_free(&listing);
    return rc;
}

static upw_status finish_numbers(upw_status rc, number_list *list) {
    if (rc == UPW_OK) {
        list->count = sort_distinct(list->at, list->count);
    } else {
        mem_free(list->at);
        *list = (number_list){0};
    }
    return rc;
}

upw_status manifest_versions(store *st, const char *root, number_list *out, upw_error *err) {
    *out = (number_list){0};
    version_name latest;
    return finish_numbers(list_versions(st, root, out, &latest, err), out);
}

static int compare_dated(const void *left, const void *right) {
    const dated_number *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

void dated_numbers_sort(dated_numbers *list) {
    if (list->count) qsort(list->at, list->count, sizeof *list->at, compare_dated);
}

upw_status manifest_dated_versions(store *st, dated_numbers *out, upw_error *err) {
    *out = (dated_numbers){0};
    store_listing listing;
    TRY(store_list(st, "_versions", LIST_DETAILS, &listing, err));
    upw_status rc = VEC_RESERVE(*out, listing.count, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++) {
        version_name name;
        if (!listing.at[i].is_directory && parse_name(listing.at[i].name, &name))
            out->at[out->count++] = (dated_number){name.version, listing.at[i].modified_ns};
    }
    dated_numbers_sort(out);
    store_listing_free(&listing);
    return rc;
}

upw_status manifest_latest_version(store *st, const char *root, uint64_t *out, upw_error *err) {
    number_list versions;
    TRY(manifest_versions(st, root, &versions, err));
    *out = last_number(&versions);
    mem_free(versions.at);
    return UPW_OK;
}

/* Gives `known`, which may be NULL, if the stored bytes are its own. */
static upw_status load_named(store *st, const char *root, version_name name, const manifest *known,
                             manifest **out, upw_error *err) {
    store_path path = path_of(root, name);
    buffer *file;
    TRY(store_get(st, path.text, &file, err));
    manifest *m = NULL;
    upw_status rc = UPW_OK;
    if (known && loaded(known)->plain_naming == name.plain &&
        slice_equal(buffer_slice(file), buffer_slice(loaded(known)->file)))
        m = manifest_ref(known);
    else
        CHECK(manifest_decode(file, root, name.plain, &m, err));
    if (m->version != name.version)
        CHECK(FAIL(err, UPW_CORRUPT, "it says that it is version %" PRIu64, m->version));
    *out = m;
    m = NULL;
done:
    if (rc != UPW_OK)
        error_prefix(err, "version %" PRIu64 " (%s/%s)", name.version, st->uri, path.text);
    manifest_unref(m);
    buffer_unref(file);
    return rc;
}

upw_status manifest_load(store *st, const char *root, uint64_t version, manifest **out,
                         upw_error *err) {
    upw_status rc = UPW_NOT_FOUND;
    for (int plain = 0; plain < 2 && rc == UPW_NOT_FOUND && version <= INT64_MAX; plain++)
        rc = load_named(st, root, (version_name){version, plain}, NULL, out, err);
    if (rc != UPW_NOT_FOUND) return rc;
    return FAIL(err, UPW_NOT_FOUND, "%s%s%s has no version %" PRIu64, st->uri, *root ? "/" : "",
                root, version);
}

store_path manifest_gap_path(uint64_t version) {
    return store_join(GAPS_DIRECTORY, "%" PRIu64, version);
}

/* Clean-up normally removes versions oldest first, so if `m` still exists, nothing after it has
 * been removed. There are two exceptions. Our clean-up keeps a user's version while later ones go,
 * and marks that gap. Every tool keeps a version that has a tag or a branch, and Lance and release
 * 0.1.0 leave no marker for it. */
upw_status manifest_precedes_no_gap(store *st, const manifest *m, bool *out, upw_error *err) {
    bool marked = false;
    number_list pinned = {0};
    *out = false;
    /* A version that upkeep made outlives later ones only if it is tagged, which is checked below.
     * So a remote store is spared this request. */
    if (m->ours && !*m->root && !(store_is_remote(st) && manifest_is_upkeep(m)))
        TRY(store_exists(st, manifest_gap_path(m->version).text, &marked, err));
    if (!m->ours || marked || manifest_pinned_versions(st, m->root, &pinned, NULL) != UPW_OK)
        return UPW_OK;
    bool is_pinned = sorted_u64_contains(pinned.at, pinned.count, m->version);
    mem_free(pinned.at);
    return is_pinned ? UPW_OK : store_exists(st, manifest_path(m).text, out, err);
}

/* Spares a listing that would grow with the history. On a remote store one request lists a
 * thousand versions, which is usually all. `*out` is NULL if it takes a listing after all. */
static upw_status load_hinted(store *st, const manifest *known, manifest **out, upw_error *err) {
    *out = NULL;
    if (store_is_remote(st) || (known && known->version < LONG_HISTORY)) return UPW_OK;
    uint64_t version;
    TRY(hint_read(st, VERSION_HINT_PATH, &version, err));
    if (known) version = MAX(version, known->version);
    if (version < LONG_HISTORY || version >= INT64_MAX) return UPW_OK;
    bool has_successor = true, is_latest = false;
    for (int step = 0; step < MAX_STEPS && has_successor; step++) {
        TRY(store_exists(st, path_of("", (version_name){version + 1}).text, &has_successor, err));
        version += has_successor;
    }
    manifest *m;
    if (has_successor || load_named(st, "", (version_name){version}, known, &m, NULL) != UPW_OK)
        return UPW_OK;
    upw_status rc = manifest_precedes_no_gap(st, m, &is_latest, err);
    if (rc == UPW_OK && is_latest)
        *out = m;
    else
        manifest_unref(m);
    return rc;
}

static upw_status load_latest(store *st, const char *root, const manifest *known, manifest **out,
                              upw_error *err) {
    manifest *hinted = NULL;
    if (!*root) TRY(load_hinted(st, known, &hinted, err));
    if (hinted) {
        *out = hinted;
        return UPW_OK;
    }
    upw_status rc = UPW_NOT_FOUND;
    /* The one that was listed may be superseded and cleaned up before it is read. */
    for (int attempt = 0; attempt < LOAD_ATTEMPTS && rc == UPW_NOT_FOUND; attempt++) {
        version_name latest;
        TRY(list_versions(st, root, NULL, &latest, err));
        if (latest.version == 0)
            return FAIL(err, UPW_NOT_FOUND, "there is no Lance table at %s%s%s", st->uri,
                        *root ? "/" : "", root);
        rc = load_named(st, root, latest, known, out, err);
    }
    return rc;
}

upw_status manifest_load_latest(store *st, const char *root, manifest **out, upw_error *err) {
    return load_latest(st, root, NULL, out, err);
}

upw_status manifest_refresh(store *st, const manifest *known, manifest **out, upw_error *err) {
    return load_latest(st, known->root, known, out, err);
}

upw_status manifest_probe_once(store *st, const manifest *known, size_t which, bool *changed,
                               upw_error *err) {
    if (which == MANIFEST_QUICK_PROBES) {
        uint64_t hint;
        TRY(hint_read(st, store_join(known->root, VERSION_HINT_PATH).text, &hint, err));
        *changed = hint > known->version;
        return UPW_OK;
    }
    version_name name = {known->version + (which == 0), loaded(known)->plain_naming};
    bool exists;
    TRY(store_exists(st, path_of(known->root, name).text, &exists, err));
    *changed = exists == (which == 0);
    return UPW_OK;
}

/* Say that we know version 5, and 6 is absent. Either 6 was never made, or it was made and cleaned
 * up. Clean-up goes from old to new, so if 5 is then still there, 6 was never made. But 5 may have
 * been kept for a tag or as a user's version, so the hint is read as well. */
upw_status manifest_probe(store *st, const manifest *known, bool *changed, upw_error *err) {
    *changed = false;
    for (size_t which = 0; which < MANIFEST_PROBES && !*changed; which++)
        TRY(manifest_probe_once(st, known, which, changed, err));
    return UPW_OK;
}

/* ---- Tags and branches: small JSON files under _refs/ ---- */

typedef struct ref_kind {
    const char *directory, *version_key, *branch_key;
} ref_kind;

static const ref_kind tags = {"_refs/tags", "version", "branch"};
static const ref_kind branches = {"_refs/branches", "parentVersion", "parentBranch"};

/* Gives 0 for a version of a branch other than the main one. */
static upw_status read_ref(store *st, const char *path, const ref_kind *kind, uint64_t *version,
                           upw_error *err) {
    buffer *file;
    TRY(store_get(st, path, &file, err));
    json_t *ref = json_loadb((const char *)file->data, file->size, 0, NULL);
    buffer_unref(file);
    json_int_t number = json_integer_value(json_object_get(ref, kind->version_key));
    const char *branch = json_string_value(json_object_get(ref, kind->branch_key));
    *version = branch && strcmp(branch, "main") != 0 ? 0 : (uint64_t)number;
    json_decref(ref);
    if (number > 0) return UPW_OK;
    return FAIL(err, UPW_CORRUPT, "%s/%s is not JSON that gives a version", st->uri, path);
}

static upw_status read_refs(store *st, const char *root, const ref_kind *kind, number_list *out,
                            upw_error *err) {
    store_path directory = store_join(root, "%s", kind->directory);
    store_listing listing;
    upw_status rc = store_list(st, directory.text, 0, &listing, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++) {
        const char *name = listing.at[i].name, *extension = strrchr(name, '.');
        if (!extension || strcmp(extension, ".json") != 0) continue;
        uint64_t version = 0;
        rc = read_ref(st, store_join(directory.text, "%s", name).text, kind, &version, err);
        if (rc == UPW_NOT_FOUND) rc = UPW_OK;
        if (rc == UPW_OK && version) rc = VEC_PUSH(*out, version, err);
    }
    store_listing_free(&listing);
    return rc;
}

upw_status manifest_pinned_versions(store *st, const char *root, number_list *out, upw_error *err) {
    *out = (number_list){0};
    upw_status rc = read_refs(st, root, &tags, out, err);
    if (rc == UPW_OK) rc = read_refs(st, root, &branches, out, err);
    return finish_numbers(rc, out);
}

upw_status manifest_tagged_version(store *st, const char *root, const char *tag, uint64_t *version,
                                   upw_error *err) {
    upw_status rc =
        read_ref(st, store_join(root, "%s/%s.json", tags.directory, tag).text, &tags, version, err);
    if (rc == UPW_NOT_FOUND) return FAIL(err, rc, "the table has no tag \"%s\"", tag);
    if (rc != UPW_OK || *version) return rc;
    return FAIL(err, UPW_UNSUPPORTED, "the tag \"%s\" is on a branch, which is not supported", tag);
}
