#include "reply.h"

enum { PART_BYTES = 1 << 20 };

bool buffer_try_add(buffer *to, span part) {
    if (to->capacity - to->size <= part.size) {
        size_t capacity = MAX(2 * to->capacity, to->size + part.size + 1024);
        char *larger = realloc(to->data, capacity);
        if (!larger) return false;
        *to = (buffer){larger, to->size, capacity};
    }
    buffer_add(to, part);
    return true;
}

static int write_json(const char *text, size_t size, void *to) {
    buffer_add(to, (span){text, size});
    return 0;
}

upw_status reply_json(request *r, json_t *value, upw_error *err) {
    int failed =
        json_dump_callback(value, write_json, &r->reply.body, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
    r->reply.content_type = JSON_TYPE;
    return failed ? FAIL(err, UPW_IO, "the reply cannot be written as JSON") : UPW_OK;
}

upw_status reply_done(request *r, upw_error *err) {
    return reply_json(r, json_object(), err);
}

upw_status reply_version(request *r, upw_error *err) {
    uint64_t version;
    /* The change has been made, so an error now would have the client think that it was not. The
     * reply then has the version 0, for unknown. */
    if (upw_table_version(r->table, &version, err) != UPW_OK) version = 0;
    return reply_json(r, json_pack("{sI}", "version", (json_int_t)version), err);
}

static bool write_arrow(void *to, const void *from, size_t size) {
    return buffer_try_add(to, (span){from, size});
}

static upw_status start_rows(reply *to, const upw_schema *schema, upw_error *err) {
    to->content_type = ARROW_TYPE;
    return upw_ipc_writer_open(write_arrow, &to->body, schema, &to->writer, err);
}

upw_status reply_cursor(request *r, upw_cursor *cursor, upw_error *err) {
    r->reply.cursor = cursor;
    TRY(start_rows(&r->reply, upw_cursor_schema(cursor), err));
    return reply_more_rows(&r->reply, err);
}

upw_status reply_more_rows(reply *to, upw_error *err) {
    while (to->body.size < PART_BYTES) {
        upw_batch *rows;
        TRY(upw_cursor_next(to->cursor, &rows, err));
        if (!rows) {
            upw_cursor_free(to->cursor);
            to->cursor = NULL;
            return upw_ipc_writer_finish(to->writer, err);
        }
        upw_status rc = upw_ipc_writer_write(to->writer, rows, err);
        upw_batch_free(rows);
        TRY(rc);
    }
    return UPW_OK;
}

void reply_free(reply *to) {
    upw_ipc_writer_free(to->writer);
    upw_cursor_free(to->cursor);
    buffer_free(&to->body);
    *to = (reply){0};
}
