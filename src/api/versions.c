/* The base table's history: its versions, and the tags that keep some of them. */
#include "api/arguments.h"
#include "api/handles.h"
#include "api/json_output.h"
#include "base/interrupt.h"
#include "lance/manifest_file.h"
#include "lance/tags.h"
#include "write/history.h"

static json_t *version_json(const manifest *m) {
    uint64_t rows = 0;
    for (size_t i = 0; i < m->fragment_count; i++)
        rows += m->fragments[i].physical_rows - m->fragments[i].deletions.rows;
    return json_pack("{sI sI sI sI}", "version", (json_int_t)m->version, "timestamp_ms",
                     (json_int_t)(m->timestamp_ns / NS_PER_MS), "rows", (json_int_t)rows,
                     "fragments", (json_int_t)m->fragment_count);
}

static upw_status add_version(store *st, uint64_t version, json_t *list, upw_error *err) {
    manifest *m;
    TRY(interrupt_check(err));
    upw_status rc = manifest_load(st, "", version, &m, err);
    if (rc != UPW_OK) return rc == UPW_NOT_FOUND ? UPW_OK : rc; /* Cleaned up meanwhile. */
    rc = json_push(list, version_json(m), err);
    manifest_unref(m);
    return rc;
}

static upw_status conclude(upw_status rc, json_t *list, char **json, upw_error *err) {
    if (rc == UPW_OK) return json_hand_out(list, json, err);
    json_decref(list);
    return rc;
}

upw_status upw_list_versions(upw_table *t, char **json, upw_error *err) {
    REQUIRE(json, err);
    TRY(check_table(t, FOR_READING, err));
    number_list versions;
    TRY(manifest_versions(table_store(t), "", &versions, err));
    json_t *list = json_array();
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < versions.count && rc == UPW_OK; i++)
        rc = add_version(table_store(t), versions.at[i], list, err);
    mem_free(versions.at);
    return conclude(rc, list, json, err);
}

typedef struct tag_listing {
    store *store;
    json_t *list;
} tag_listing;

static upw_status add_tag(void *context, const char *name, uint64_t version, upw_error *err) {
    const tag_listing *to = context;
    manifest *m;
    json_int_t size = 0; /* A tag whose version is lost must still be listed, to be dropped. */
    if (manifest_load(to->store, "", version, &m, NULL) == UPW_OK) {
        size = (json_int_t)loaded(m)->file->size;
        manifest_unref(m);
    }
    return json_push(to->list,
                     json_pack("{so sI sI}", "name", json_of_text(name), "version",
                               (json_int_t)version, "manifest_bytes", size),
                     err);
}

upw_status upw_list_tags(upw_table *t, char **json, upw_error *err) {
    REQUIRE(json, err);
    TRY(check_table(t, FOR_READING, err));
    tag_listing to = {table_store(t), json_array()};
    return conclude(tags_list(to.store, add_tag, &to, err), to.list, json, err);
}

/* Say that a bad update is still in the log, and a user checks out the current version, which lacks
 * it, and tags that. A checkpoint would put the update into the tag, so there is none. */
upw_status upw_set_tag(upw_table *t, const char *name, uint64_t version, uint64_t checked_out,
                       bool move, upw_error *err) {
    REQUIRE(name, err);
    TRY(check_table(t, FOR_WRITING, err));
    return table_tag(t, name, version, move, version == checked_out, err);
}

upw_status upw_create_tag(upw_table *t, const char *name, uint64_t version, upw_error *err) {
    return upw_set_tag(t, name, version, 0, false, err);
}

upw_status upw_move_tag(upw_table *t, const char *name, uint64_t version, upw_error *err) {
    return upw_set_tag(t, name, version, 0, true, err);
}

upw_status upw_drop_tag(upw_table *t, const char *name, upw_error *err) {
    REQUIRE(name, err);
    TRY(check_table(t, FOR_WRITING, err));
    return tag_drop(table_store(t), name, err);
}

upw_status upw_restore(upw_table *t, uint64_t version, const char *tag, uint64_t checked_out,
                       uint64_t *committed, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    if (tag && version)
        return FAIL(err, UPW_INVALID, "give a version or a tag to restore, not both");
    if (!tag && version != checked_out) TRY(table_refuse_partial_version(t, version, err));
    return table_restore(t, version, tag, committed, err);
}
