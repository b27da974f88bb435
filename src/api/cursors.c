/* The public calls on a cursor, and its form as an Arrow stream. */
#include <errno.h>

#include "api/handles.h"
#include "arrow/cdata.h"
#include "query/cursor.h"

const upw_schema *upw_cursor_schema(const upw_cursor *cursor) {
    return cursor ? schema_outside(cursor->schema) : NULL;
}

/* A failure is final: the rows that it concerned may be lost, and going on would hide that. */
static upw_status conclude(upw_cursor *cursor, upw_status rc, upw_error *err) {
    return rc == UPW_OK ? UPW_OK : error_copy(err, &cursor->failure);
}

static upw_status next_rows(upw_cursor *cursor, array **out) {
    if (cursor->failure.code != UPW_OK) return cursor->failure.code;
    upw_status rc = query_next(cursor, out, &cursor->failure);
    cursor->failure.code = rc;
    return rc;
}

upw_status upw_cursor_next(upw_cursor *cursor, upw_batch **out, upw_error *err) {
    REQUIRE(cursor, err);
    REQUIRE(out, err);
    array *rows;
    bool had_failed = cursor->failure.code != UPW_OK;
    upw_status rc = next_rows(cursor, &rows);
    if (rc == UPW_OK && rows)
        rc = batch_wrap(cursor->schema, rows, out, &cursor->failure);
    else if (rc == UPW_OK)
        *out = NULL;
    rc = conclude(cursor, rc, err);
    if (rc == UPW_CANCELLED && !had_failed) cursor->failure.code = UPW_OK; /* No row is lost. */
    return rc;
}

/* A single batch is passed on as it is. */
static upw_status collect_rows(upw_cursor *cursor, array **out) {
    upw_error *err = &cursor->failure;
    upw_status rc;
    array *rows = NULL, *next = NULL;
    builder all = {0};
    CHECK(next_rows(cursor, &rows));
    CHECK(next_rows(cursor, &next));
    if (rows && !next) {
        *out = rows;
        return UPW_OK;
    }
    CHECK(builder_init(&all, &cursor->schema->root, err));
    while (rows) {
        rc = builder_append_range(&all, rows, 0, rows->length, err);
        if (rc == UPW_LIMIT)
            error_set(err, rc,
                      "the rows do not fit one batch, whose columns hold up to 2 GiB of text or "
                      "2^31 items each; read them with upw_cursor_next");
        CHECK(rc);
        array_unref(rows);
        rows = next;
        next = NULL;
        CHECK(next_rows(cursor, &next));
    }
done:
    array_unref(rows);
    array_unref(next);
    return builder_conclude(&all, rc, out, err);
}

upw_status upw_cursor_collect(upw_cursor *cursor, upw_batch **out, upw_error *err) {
    REQUIRE(cursor, err);
    REQUIRE(out, err);
    array *rows;
    upw_status rc = collect_rows(cursor, &rows);
    if (rc == UPW_OK) rc = batch_wrap(cursor->schema, rows, out, &cursor->failure);
    return conclude(cursor, rc, err);
}

void upw_cursor_free(upw_cursor *cursor) {
    query_cursor_free(cursor);
}

/* ---- The Arrow stream ---- */

static int error_number(upw_status rc) {
    if (rc == UPW_OK) return 0;
    if (rc == UPW_NO_MEMORY) return ENOMEM;
    if (rc == UPW_CANCELLED) return ECANCELED;
    return rc == UPW_INVALID || rc == UPW_LIMIT || rc == UPW_UNSUPPORTED ? EINVAL : EIO;
}

static int stream_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    upw_cursor *cursor = stream->private_data;
    return error_number(cdata_export_field(&cursor->schema->root, out, &cursor->failure));
}

static int stream_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    upw_cursor *cursor = stream->private_data;
    array *rows = NULL;
    upw_status rc = next_rows(cursor, &rows);
    *out = (struct ArrowArray){0};
    if (rows) rc = cdata_export_array(&cursor->schema->root, rows, out, &cursor->failure);
    array_unref(rows);
    return error_number(rc);
}

static const char *stream_error(struct ArrowArrayStream *stream) {
    const upw_cursor *cursor = stream->private_data;
    return cursor->failure.code == UPW_OK ? NULL : cursor->failure.message;
}

static void stream_release(struct ArrowArrayStream *stream) {
    query_cursor_free(stream->private_data);
    stream->release = NULL;
}

void upw_cursor_export(upw_cursor *cursor, struct ArrowArrayStream *out) {
    if (!out) {
        query_cursor_free(cursor);
        return;
    }
    *out = (struct ArrowArrayStream){stream_schema, stream_next, stream_error,
                                     cursor ? stream_release : NULL, cursor};
}
