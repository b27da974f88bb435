/* Declaring the primary key, which clients send as a change to the key columns' metadata. */
#include "calls/calls.h"
#include "reply.h"

/* The column's place in the key, from 1, which is at most `count`. */
static upw_status read_position(const members *update, json_t *given, size_t count, size_t *out) {
    members m = members_within(update, given, "'metadata'");
    *out = take_number(&m, KEY_METADATA ":position", count);
    bool flagged = take_flag_or(&m, KEY_METADATA, *out != 0);
    upw_status rc = members_end(&m);
    if (rc == UPW_INVALID) return rc;
    if (flagged && !*out && count == 1) *out = 1;
    if (rc == UPW_OK && flagged && *out) return UPW_OK;
    return FAIL(m.err, UPW_UNSUPPORTED,
                "changing a field's metadata is not supported, except to declare the primary key "
                "with '" KEY_METADATA ":position'");
}

upw_status call_update_field_metadata(request *r, upw_error *err) {
    const json_t *updates = need_list(&r->options, "updates");
    TRY(members_end(&r->options));
    size_t count = json_array_size(updates), position;
    const char **key = scratch_allocate(&r->scratch, count, sizeof *key);
    for (size_t i = 0; i < count; i++) {
        members m = members_within(&r->options, json_array_get(updates, i), "each of 'updates'");
        const char *column = need_text(&m, "path");
        json_t *metadata = take_value(&m, "metadata");
        refuse_if_set(&m, "replace");
        TRY(members_end(&m));
        TRY(read_position(&m, metadata, count, &position));
        if (key[position - 1])
            return INVALID(err, "two columns have position %zu in the key", position);
        key[position - 1] = column;
    }
    TRY(upw_set_key(r->table, key, count, NULL, err));
    return reply_version(r, err);
}
