/* Writes. Each takes the handle and the options first, and gives upw_write_result as a tuple. */
#include "native.h"

typedef struct writing {
    PyObject *handle;
    upw_write_options *options;
    upw_write_result result;
    call call;
} writing;

static void writing_free(writing *w) {
    upw_options_free(w->options);
}
#define WRITING __attribute__((cleanup(writing_free))) writing

static int as_writing(PyObject *dict, writing *w) {
    w->result.struct_size = sizeof w->result;
    return as_upw_write_options(dict, &w->options);
}

static PyObject *finish(writing *w, upw_status status) {
    if (!call_end(&w->call, status)) return NULL;
    const upw_write_result *r = &w->result;
    unsigned long long n[] = {r->rows, r->inserted, r->updated, r->deleted, r->version, r->ticket};
    return Py_BuildValue("KKKKKK", n[0], n[1], n[2], n[3], n[4], n[5]);
}

typedef upw_status batch_writer(upw_table *, const upw_batch *, const upw_write_options *,
                                upw_write_result *, upw_error *);

static PyObject *write_batch(PyObject *args, batch_writer *writer) {
    WRITING w = {0};
    upw_batch *rows;
    if (!PyArg_ParseTuple(args, "OO&O&", &w.handle, as_writing, &w, as_batch, &rows) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    return finish(&w, writer(w.call.table, rows, w.options, &w.result, &w.call.err));
}

FUNCTION(upsert) {
    return write_batch(args, upw_upsert);
}

FUNCTION(add) {
    return write_batch(args, upw_add);
}

FUNCTION(overwrite) {
    return write_batch(args, upw_overwrite);
}

FUNCTION(delete_keys) {
    return write_batch(args, upw_delete_keys);
}

FUNCTION(apply) {
    WRITING w = {0};
    upw_batch *rows;
    const bool *deletes;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "OO&O&y#", &w.handle, as_writing, &w, as_batch, &rows, &deletes,
                          &count))
        return NULL;
    if ((size_t)count != upw_batch_rows(rows)) {
        refuse("there are %zu rows, but %zd flags in deletes", upw_batch_rows(rows), count);
        return NULL;
    }
    if (!call_begin(&w.call, w.handle)) return NULL;
    return finish(&w, upw_apply(w.call.table, rows, deletes, w.options, &w.result, &w.call.err));
}

FUNCTION(merge_insert) {
    WRITING w = {0};
    upw_batch *rows;
    OPTIONS(upw_merge, merge);
    if (!PyArg_ParseTuple(args, "OO&O&O&", &w.handle, as_writing, &w, as_batch, &rows, as_upw_merge,
                          &merge) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    return finish(&w,
                  upw_merge_insert(w.call.table, rows, merge, w.options, &w.result, &w.call.err));
}

FUNCTION(update) {
    WRITING w = {0};
    const char *where;
    ITEMS assignments = {0};
    if (!PyArg_ParseTuple(args, "OO&zO&", &w.handle, as_writing, &w, &where, as_settings,
                          &assignments) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    return finish(&w, upw_update(w.call.table, where, assignments.at, assignments.count, w.options,
                                 &w.result, &w.call.err));
}

FUNCTION(delete_where) {
    WRITING w = {0};
    const char *where;
    if (!PyArg_ParseTuple(args, "OO&s", &w.handle, as_writing, &w, &where) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    return finish(&w, upw_delete_where(w.call.table, where, w.options, &w.result, &w.call.err));
}

FUNCTION(wait) {
    PyObject *h;
    uint64_t ticket;
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_u64, &ticket) || !call_begin(&c, h) ||
        !call_end(&c, upw_wait(c.table, ticket, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

PyMethodDef write_functions[] = {
    ENTRY(upsert), ENTRY(add),          ENTRY(delete_keys), ENTRY(apply),     ENTRY(merge_insert),
    ENTRY(update), ENTRY(delete_where), ENTRY(wait),        ENTRY(overwrite), {0}};
