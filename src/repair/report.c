/* What a repair leaves in _upwell/set-aside/repair-N/:
 *
 *   files/PATH          each damaged file, under the path that it had
 *   lost-HASH.arrow     what can be read of the rows that one file lost
 *   pending.json        the report's entries, while the repair is under way
 *   report.json         the report, once it is over */
#include <inttypes.h>

#include "lance/publish.h"
#include "repair/run.h"

#define SET_ASIDE "_upwell/set-aside"
#define PREFIX "repair-"

static upw_status last_repair(store *st, uint64_t *out, upw_error *err) {
    store_listing entries;
    TRY(store_list(st, SET_ASIDE, 0, &entries, err));
    *out = 1;
    for (size_t i = 0; i < entries.count; i++) {
        uint64_t number;
        if (strncmp(entries.at[i].name, PREFIX, strlen(PREFIX)) == 0 &&
            is_decimal(entries.at[i].name + strlen(PREFIX), &number))
            *out = MAX(*out, number);
    }
    store_listing_free(&entries);
    return UPW_OK;
}

upw_status report_begin(store *st, store_path *directory, json_t **entries, upw_error *err) {
    uint64_t number;
    TRY(last_repair(st, &number, err));
    for (bool finished = true; finished; number++) {
        *directory = store_join(SET_ASIDE, PREFIX "%" PRIu64, number);
        TRY(store_exists(st, store_join(directory->text, "report.json").text, &finished, err));
    }
    store_path path = store_join(directory->text, "pending.json");
    buffer *pending;
    upw_status rc = store_get(st, path.text, &pending, err);
    if (rc == UPW_NOT_FOUND) return (*entries = json_array()) ? UPW_OK : FAIL_MEMORY(err);
    TRY(rc);
    *entries = json_loadb((const char *)pending->data, pending->size, JSON_ALLOW_NUL, NULL);
    buffer_unref(pending);
    if (json_is_array(*entries)) return UPW_OK;
    json_decref(*entries);
    return FAIL(err, UPW_CORRUPT,
                "%s/%s, the report of a repair that was cut short, cannot be read; move it away",
                st->uri, path.text);
}

static store_path kept_path(const repair_run *r, const char *path) {
    return store_join(r->directory.text, "files/%s", path);
}

static json_t *path_if(bool stored, const store_path *path) {
    return stored ? json_of_text(path->text) : json_null();
}

static json_t *entry_of(const repair_run *r, const finding *f) {
    bool stores = !r->request->dry_run;
    store_path kept = kept_path(r, f->path.text);
    return json_pack("{so so ss so sb so sI so sb so so}", "path", json_of_text(f->path.text),
                     "problem", json_of_text(f->problem), "action", f->action, "outcome",
                     json_of_text(f->outcome), "lossless", !f->lossy, "kept",
                     path_if(stores && f->kept, &kept), "saved_rows", (json_int_t)f->saved_rows,
                     "lost_rows", f->lost_rows < 0 ? json_null() : json_integer(f->lost_rows),
                     "old_rows_may_return", f->old_rows_may_return, "lost_keys",
                     f->keys ? json_incref(f->keys) : json_array(), "lost_rows_file",
                     path_if(stores && f->keys, &f->rows_file));
}

static bool same_member(const json_t *a, const json_t *b, const char *name) {
    return json_equal(json_object_get(a, name), json_object_get(b, name));
}

upw_status report_add(const repair_run *r, json_t *entries, upw_error *err) {
    size_t earlier = json_array_size(entries);
    for (size_t i = 0; i < r->findings.count; i++) {
        if (!r->findings.at[i]->action) continue;
        json_t *entry = entry_of(r, r->findings.at[i]);
        bool known = false;
        for (size_t j = 0; entry && j < earlier && !known; j++)
            known = same_member(entry, json_array_get(entries, j), "path") &&
                    same_member(entry, json_array_get(entries, j), "action");
        if (known)
            json_decref(entry);
        else if (json_array_append_new(entries, entry) != 0)
            return FAIL_MEMORY(err);
    }
    return UPW_OK;
}

static upw_status put_text(store *st, const char *directory, const char *name, const char *text,
                           upw_error *err) {
    const slice parts[] = {slice_of_text(text), slice_of_text("\n")};
    return store_put(st, store_join(directory, "%s", name).text, parts, COUNT_OF(parts), PUT_SYNC,
                     err);
}

upw_status report_store_pending(const repair_run *r, json_t *entries, upw_error *err) {
    for (size_t i = 0; i < r->to_keep.count; i++) {
        store_path to = kept_path(r, r->to_keep.at[i]);
        upw_status rc = store_copy(r->real, r->to_keep.at[i], to.text, PUT_SYNC, err);
        if (rc == UPW_EXISTS) rc = store_sync(r->real, &(const char *){to.text}, 1, err);
        if (rc != UPW_OK && rc != UPW_NOT_FOUND) return rc;
    }
    char *text;
    TRY(json_to_text(json_incref(entries), &text, err));
    upw_status rc = put_text(r->real, r->directory.text, "pending.json", text, err);
    mem_free(text);
    return rc;
}

upw_status report_finish(store *st, const char *directory, json_t *entries, char **json,
                         upw_error *err) {
    bool lossless = true;
    for (size_t i = 0; i < json_array_size(entries); i++)
        lossless &= json_is_true(json_object_get(json_array_get(entries, i), "lossless"));
    char *text;
    TRY(json_to_text(
        json_pack("{sb ss? sO}", "lossless", lossless, "directory", directory, "repairs", entries),
        &text, err));
    upw_status rc = directory ? put_text(st, directory, "report.json", text, err) : UPW_OK;
    if (rc != UPW_OK) {
        mem_free(text);
        return rc;
    }
    *json = text;
    if (!directory) return UPW_OK;
    /* The repair is over, whatever becomes of this. */
    upw_status ignored = store_remove(st, store_join(directory, "pending.json").text, NULL);
    (void)ignored;
    return UPW_OK;
}
