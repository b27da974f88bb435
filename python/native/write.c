/* Writes. Each takes the handle and the options first, and gives upw_write_result as a tuple. */
#include "native.h"

typedef struct writing {
    PyObject *handle;
    upw_write_options options;
    items parameters;
    upw_write_result result;
    call call;
} writing;

static void writing_free(writing *w) {
    items_free(&w->parameters);
}
#define WRITING __attribute__((cleanup(writing_free))) writing

static int as_options(PyObject *tuple, writing *w) {
    upw_write_options *o = &w->options;
    if (!PyArg_ParseTuple(tuple, "iiO&O&O&O&O&", &o->durability, &o->use_lsm, as_flag, &o->partial,
                          as_flag, &o->no_wait, as_flag, &o->check_only, as_flag,
                          &o->assume_pre_sharded, as_values, &w->parameters))
        return 0;
    o->struct_size = sizeof *o;
    o->parameters = w->parameters.at;
    o->parameter_count = w->parameters.count;
    w->result.struct_size = sizeof w->result;
    return 1;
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
    if (!PyArg_ParseTuple(args, "OO&O&", &w.handle, as_options, &w, as_batch, &rows) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    return finish(&w, writer(w.call.table, rows, &w.options, &w.result, &w.call.err));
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
    if (!PyArg_ParseTuple(args, "OO&O&y#", &w.handle, as_options, &w, as_batch, &rows, &deletes,
                          &count))
        return NULL;
    if ((size_t)count != upw_batch_rows(rows)) {
        refuse("there are %zu rows, but %zd flags in deletes", upw_batch_rows(rows), count);
        return NULL;
    }
    if (!call_begin(&w.call, w.handle)) return NULL;
    return finish(&w, upw_apply(w.call.table, rows, deletes, &w.options, &w.result, &w.call.err));
}

FUNCTION(merge_insert) {
    WRITING w = {0};
    upw_batch *rows;
    ITEMS on = {0};
    upw_merge m = {.struct_size = sizeof m};
    if (!PyArg_ParseTuple(args, "OO&O&O&O&O&O&zz", &w.handle, as_options, &w, as_batch, &rows,
                          as_names, &on, as_flag, &m.update_matched, as_flag, &m.insert_unmatched,
                          as_flag, &m.delete_unmatched_by_source, &m.update_if, &m.delete_if) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    m.on = on.at;
    m.on_count = on.count;
    return finish(&w, upw_merge_insert(w.call.table, rows, &m, &w.options, &w.result, &w.call.err));
}

FUNCTION(update) {
    WRITING w = {0};
    const char *where;
    ITEMS assignments = {0};
    if (!PyArg_ParseTuple(args, "OO&zO&", &w.handle, as_options, &w, &where, as_settings,
                          &assignments) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    return finish(&w, upw_update(w.call.table, where, assignments.at, assignments.count, &w.options,
                                 &w.result, &w.call.err));
}

FUNCTION(delete_where) {
    WRITING w = {0};
    const char *where;
    if (!PyArg_ParseTuple(args, "OO&s", &w.handle, as_options, &w, &where) ||
        !call_begin(&w.call, w.handle))
        return NULL;
    return finish(&w, upw_delete_where(w.call.table, where, &w.options, &w.result, &w.call.err));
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
