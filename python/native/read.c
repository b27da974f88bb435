/* Lookups, queries and cursors. */
#include "native.h"

static PyObject *wrap_cursor(upw_cursor *cursor);

/* ---- Lookups ---- */

static upw_query query_of(const upw_get_options *options) {
    upw_get_options o = options ? *options : (upw_get_options){0};
    return (upw_query){sizeof(upw_query), o.tiers, .select = o.select,
                       .select_count = o.select_count};
}

/* The key is a tuple of values, or one value. */
static int as_key(PyObject *key, items *out) {
    if (PyTuple_Check(key)) return as_values(key, out);
    out->count = 1;
    out->at = PyMem_Malloc(sizeof(upw_value));
    return out->at ? as_value(key, out->at) : PyErr_NoMemory() != NULL;
}

FUNCTION(get) {
    PyObject *h;
    ITEMS key = {0};
    OPTIONS(upw_get_options, options);
    if (!PyArg_ParseTuple(args, "OO&O&", &h, as_key, &key, as_upw_get_options, &options))
        return NULL;

    upw_batch *row;
    call c;
    if (!call_begin_unstoppable(&c, h) ||
        !call_end(&c, upw_get(c.table, key.at, key.count, options, &row, NULL, &c.err)))
        return NULL;
    return row_result(row);
}

FUNCTION(get_many) {
    PyObject *h;
    upw_batch *keys;
    upw_cursor *rows;
    OPTIONS(upw_get_options, options);
    if (!PyArg_ParseTuple(args, "OO&O&", &h, as_batch, &keys, as_upw_get_options, &options))
        return NULL;

    size_t size = upw_batch_rows(keys) * sizeof(upw_key_state);
    ITEMS states = {PyMem_Calloc(1, size)};
    if (!states.at) return PyErr_NoMemory();
    upw_query query = query_of(options);
    call c;
    if (!call_begin(&c, h) ||
        !call_end(&c, upw_run_keys(c.table, keys, &query, &rows, states.at, &c.err)))
        return NULL;
    return Py_BuildValue("Ny#", wrap_cursor(rows), states.at, (Py_ssize_t)size);
}

FUNCTION(take) {
    PyObject *h;
    const uint64_t *places;
    Py_ssize_t size;
    int by_offset;
    OPTIONS(upw_get_options, options);
    if (!PyArg_ParseTuple(args, "Oy#pO&", &h, &places, &size, &by_offset, as_upw_get_options,
                          &options))
        return NULL;

    upw_query query = query_of(options);
    upw_cursor *rows;
    call c;
    if (!call_begin(&c, h) ||
        !call_end(&c, (by_offset ? upw_run_offsets : upw_run_row_ids)(
                          c.table, places, (size_t)size / sizeof *places, &query, &rows, &c.err)))
        return NULL;
    return wrap_cursor(rows);
}

/* ---- Queries ---- */

typedef struct request {
    upw_query *query;
    call call;
} request;

static void request_free(request *r) {
    upw_options_free(r->query);
}
#define REQUEST __attribute__((cleanup(request_free))) request

static bool request_begin(request *r, PyObject *args) {
    PyObject *h;
    return PyArg_ParseTuple(args, "OO&", &h, as_upw_query, &r->query) && call_begin(&r->call, h);
}

static bool start(PyObject *args, upw_cursor **out) {
    REQUEST r = {0};
    return request_begin(&r, args) &&
           call_end(&r.call, upw_run(r.call.table, r.query, out, &r.call.err));
}

FUNCTION(count) {
    REQUEST r = {0};
    uint64_t count;
    if (!request_begin(&r, args) ||
        !call_end(&r.call, upw_count(r.call.table, r.query, &count, &r.call.err)))
        return NULL;
    return PyLong_FromUnsignedLongLong(count);
}

FUNCTION(explain) {
    REQUEST r = {0};
    char *json;
    if (!request_begin(&r, args) ||
        !call_end(&r.call, upw_explain(r.call.table, r.query, &json, &r.call.err)))
        return NULL;
    return text_result(json);
}

FUNCTION(stream) {
    upw_cursor *cursor;
    return start(args, &cursor) ? export_cursor(cursor) : NULL;
}

/* ---- Cursors. The caller keeps two threads out of one. ---- */

#define CURSOR "upwell.cursor"

static void free_cursor(PyObject *capsule) {
    upw_cursor_free(PyCapsule_GetPointer(capsule, CURSOR));
}

/* With its schema. Takes the cursor over. */
static PyObject *wrap_cursor(upw_cursor *cursor) {
    PyObject *capsule = PyCapsule_New(cursor, CURSOR, free_cursor);
    if (!capsule) {
        upw_cursor_free(cursor);
        return NULL;
    }
    return Py_BuildValue("NN", capsule, wrap_schema(upw_schema_retain(upw_cursor_schema(cursor))));
}

FUNCTION(run) {
    upw_cursor *cursor;
    return start(args, &cursor) ? wrap_cursor(cursor) : NULL;
}

FUNCTION(cursor_next) {
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule)) return NULL;
    upw_cursor *cursor = PyCapsule_GetPointer(capsule, CURSOR);
    upw_batch *rows;
    call c;
    if (!cursor || !call_begin(&c, NULL) || !call_end(&c, upw_cursor_next(cursor, &rows, &c.err)))
        return NULL;
    return wrap_batch(rows);
}

/* ---- Queries in parts ---- */

FUNCTION(text_statistics) {
    REQUEST r = {0};
    uint64_t *counts;
    size_t count;
    if (!request_begin(&r, args) ||
        !call_end(&r.call,
                  upw_text_statistics(r.call.table, r.query, &counts, &count, &r.call.err)))
        return NULL;
    PyObject *result =
        PyBytes_FromStringAndSize((char *)counts, (Py_ssize_t)(count * sizeof *counts));
    upw_free(counts);
    return result;
}

FUNCTION(run_part) {
    REQUEST r = {0};
    PyObject *h;
    const uint64_t *counts;
    Py_ssize_t size;
    upw_cursor *cursor;
    if (!PyArg_ParseTuple(args, "OO&y#", &h, as_upw_query, &r.query, &counts, &size) ||
        !call_begin(&r.call, h) ||
        !call_end(&r.call, upw_run_part(r.call.table, r.query, counts,
                                        (size_t)size / sizeof *counts, &cursor, &r.call.err)))
        return NULL;
    return wrap_cursor(cursor);
}

FUNCTION(combine_parts) {
    REQUEST r = {0};
    ITEMS parts = {0};
    upw_cursor *cursor;
    if (!PyArg_ParseTuple(args, "O&O&", as_upw_query, &r.query, as_batches, &parts) ||
        !call_begin(&r.call, NULL) ||
        !call_end(&r.call, upw_combine_parts(r.query, parts.at, parts.count, &cursor, &r.call.err)))
        return NULL;
    return wrap_cursor(cursor);
}

PyMethodDef read_functions[] = {ENTRY(get),      ENTRY(get_many),      ENTRY(take),
                                ENTRY(count),    ENTRY(explain),       ENTRY(stream),
                                ENTRY(run),      ENTRY(cursor_next),   ENTRY(text_statistics),
                                ENTRY(run_part), ENTRY(combine_parts), {0}};
