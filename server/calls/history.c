/* Versions and tags of the base table. */
#include "calls/calls.h"
#include "reply.h"

static json_t *number_as_text(const json_t *object, const char *name) {
    return json_sprintf("%" JSON_INTEGER_FORMAT, integer_at(object, name));
}

upw_status call_list_versions(request *r, upw_error *err) {
    json_t *versions;
    TRY(members_end(&r->options));
    TRY(fetch_report(r, upw_list_versions, &versions, err));
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const json_t *v = json_array_get(versions, i);
        json_array_append_new(list,
                              json_pack("{sI sI s{so so}}", "version", integer_at(v, "version"),
                                        "timestamp_millis", integer_at(v, "timestamp_ms"),
                                        "metadata", "total_rows", number_as_text(v, "rows"),
                                        "total_fragments", number_as_text(v, "fragments")));
    }
    return reply_json(r, json_pack("{so}", "versions", list), err);
}

upw_status call_list_tags(request *r, upw_error *err) {
    json_t *tags;
    TRY(members_end(&r->options));
    TRY(fetch_report(r, upw_list_tags, &tags, err));
    json_t *by_name = json_object();
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *tag = json_array_get(tags, i);
        json_object_set_new(by_name, text_at(tag, "name"),
                            json_pack("{sI sI}", "version", integer_at(tag, "version"),
                                      "manifestSize", integer_at(tag, "manifest_bytes")));
    }
    return reply_json(r, by_name, err);
}

upw_status call_tag_version(request *r, upw_error *err) {
    json_t *tags;
    const char *name = need_text(&r->options, "tag");
    TRY(members_end(&r->options));
    TRY(fetch_report(r, upw_list_tags, &tags, err));
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *tag = json_array_get(tags, i);
        if (strcmp(text_at(tag, "name"), name) == 0)
            return reply_json(r, json_pack("{sI}", "version", integer_at(tag, "version")), err);
    }
    return INVALID(err, "the table has no tag '%s'", excerpt(span_of(name)).text);
}

/* Clients would report a 404 as a missing table. */
static upw_status conclude(request *r, upw_status rc, upw_error *err) {
    if (rc == UPW_NOT_FOUND) r->reply.status = 400;
    return rc == UPW_OK ? reply_done(r, err) : rc;
}

static upw_status set_tag(request *r, bool move, upw_error *err) {
    const char *name = need_text(&r->options, "tag");
    uint64_t version = take_number(&r->options, "version", INT64_MAX);
    TRY(members_end(&r->options));
    return conclude(r, upw_set_tag(r->table, name, version, 0, move, err), err);
}

upw_status call_create_tag(request *r, upw_error *err) {
    return set_tag(r, false, err);
}

upw_status call_update_tag(request *r, upw_error *err) {
    return set_tag(r, true, err);
}

upw_status call_delete_tag(request *r, upw_error *err) {
    const char *name = need_text(&r->options, "tag");
    TRY(members_end(&r->options));
    return conclude(r, upw_drop_tag(r->table, name, err), err);
}

upw_status call_restore(request *r, upw_error *err) {
    uint64_t version = take_number(&r->options, "version", INT64_MAX), committed;
    const char *tag = take_text(&r->options, "tag");
    TRY(members_end(&r->options));
    if (!version && !tag) return INVALID(err, "restore needs a 'version', from 1, or a 'tag'");
    /* LanceDB's clients restore the version that they have checked out. */
    upw_status rc = upw_restore(r->table, version, tag, version, &committed, err);
    if (rc != UPW_OK) return conclude(r, rc, err);
    return reply_json(r, json_pack("{sI}", "version", (json_int_t)committed), err);
}
