/* Lookups, queries and cursors. */
#include "native.h"

/* ---- Lookups ---- */

static upw_get_options get_options(upw_tiers tiers, const items *select) {
    return (upw_get_options){sizeof(upw_get_options), tiers, select->at, select->count};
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
    ITEMS select = {0};
    upw_tiers tiers;
    if (!PyArg_ParseTuple(args, "OO&O&i", &h, as_key, &key, as_names, &select, &tiers)) return NULL;
    upw_get_options options = get_options(tiers, &select);
    upw_batch *row;
    call c;
    if (!call_begin_unstoppable(&c, h) ||
        !call_end(&c, upw_get(c.table, key.at, key.count, &options, &row, NULL, &c.err)))
        return NULL;
    return row_result(row);
}

FUNCTION(get_many) {
    PyObject *h;
    upw_batch *keys, *rows;
    ITEMS select = {0};
    upw_tiers tiers;
    if (!PyArg_ParseTuple(args, "OO&O&i", &h, as_batch, &keys, as_names, &select, &tiers))
        return NULL;
    upw_get_options options = get_options(tiers, &select);
    size_t size = upw_batch_rows(keys) * sizeof(upw_key_state);
    ITEMS states = {PyMem_Calloc(1, size)};
    if (!states.at) return PyErr_NoMemory();
    call c;
    if (!call_begin(&c, h) ||
        !call_end(&c, upw_get_many(c.table, keys, &options, &rows, states.at, &c.err)))
        return NULL;
    return Py_BuildValue("Ny#", wrap_batch(rows), states.at, (Py_ssize_t)size);
}

FUNCTION(take) {
    PyObject *h;
    const uint64_t *places;
    Py_ssize_t size;
    int by_offset;
    ITEMS select = {0};
    upw_tiers tiers;
    if (!PyArg_ParseTuple(args, "Oy#pO&i", &h, &places, &size, &by_offset, as_names, &select,
                          &tiers))
        return NULL;
    upw_get_options options = get_options(tiers, &select);
    upw_batch *rows;
    call c;
    if (!call_begin(&c, h) ||
        !call_end(&c, (by_offset ? upw_take_offsets : upw_take_row_ids)(
                          c.table, places, (size_t)size / sizeof *places, &options, &rows, &c.err)))
        return NULL;
    return wrap_batch(rows);
}

/* ---- Queries ---- */

typedef struct request {
    upw_query query;
    upw_vector_search near;
    upw_text_search text;
    items parameters, select, computed, order_by, text_columns;
    call call;
} request;

static void request_free(request *r) {
    items_free(&r->parameters);
    items_free(&r->select);
    items_free(&r->computed);
    items_free(&r->order_by);
    items_free(&r->text_columns);
}
#define REQUEST __attribute__((cleanup(request_free))) request

static int as_near(PyObject *tuple, request *r) {
    if (tuple == Py_None) return 1;
    upw_vector_search *v = &r->near;
    Py_ssize_t size;
    uint32_t count;
    if (!PyArg_ParseTuple(tuple, "y#O&izO&O&fO&fO&O&", &v->vectors, &size, as_u32, &count,
                          &v->metric, &v->column, as_flag, &v->exact, as_flag, &v->has_lower_bound,
                          &v->lower_bound, as_flag, &v->has_upper_bound, &v->upper_bound, as_u32,
                          &v->ef, as_u32, &v->refine_factor))
        return 0;
    if (count == 0) return refuse("there is no vector to search for");
    v->struct_size = sizeof *v;
    v->vector_count = count;
    v->dimension = (size_t)size / sizeof(float) / count;
    r->query.near = v;
    return 1;
}

static int as_text(PyObject *tuple, request *r) {
    if (tuple == Py_None) return 1;
    upw_text_search *t = &r->text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(tuple, "sO&z#O&O&O&O&", &t->words, as_names, &r->text_columns, &t->boosts,
                          &size, as_flag, &t->match_all, as_flag, &t->literal, as_u32,
                          &t->fuzziness, as_flag, &t->inferred))
        return 0;
    t->struct_size = sizeof *t;
    t->columns = r->text_columns.at;
    t->column_count = r->text_columns.count;
    r->query.text = t;
    return !t->boosts || (size_t)size == t->column_count * sizeof(float) ||
           refuse("there must be one boost for each column");
}

static int as_request(PyObject *tuple, request *r) {
    upw_query *q = &r->query;
    if (!PyArg_ParseTuple(tuple, "izO&O&O&O&O&O&O&O&O&O&O&O&fff", &q->tiers, &q->where, as_values,
                          &r->parameters, as_names, &r->select, as_settings, &r->computed,
                          as_orders, &r->order_by, as_flag, &q->has_limit, as_u64, &q->limit,
                          as_u64, &q->offset, as_flag, &q->postfilter, as_flag, &q->with_row_id,
                          as_u32, &q->batch_rows, as_near, r, as_text, r, &q->rank_constant,
                          &q->vector_weight, &q->text_weight))
        return 0;
    q->struct_size = sizeof *q;
    q->parameters = r->parameters.at;
    q->parameter_count = r->parameters.count;
    q->select = r->select.at;
    q->select_count = r->select.count;
    q->computed = r->computed.at;
    q->computed_count = r->computed.count;
    q->order_by = r->order_by.at;
    q->order_by_count = r->order_by.count;
    return 1;
}

static bool request_begin(request *r, PyObject *args) {
    PyObject *h;
    return PyArg_ParseTuple(args, "OO&", &h, as_request, r) && call_begin(&r->call, h);
}

static bool start(PyObject *args, upw_cursor **out) {
    REQUEST r = {0};
    return request_begin(&r, args) &&
           call_end(&r.call, upw_run(r.call.table, &r.query, out, &r.call.err));
}

FUNCTION(count) {
    REQUEST r = {0};
    uint64_t count;
    if (!request_begin(&r, args) ||
        !call_end(&r.call, upw_count(r.call.table, &r.query, &count, &r.call.err)))
        return NULL;
    return PyLong_FromUnsignedLongLong(count);
}

FUNCTION(explain) {
    REQUEST r = {0};
    char *json;
    if (!request_begin(&r, args) ||
        !call_end(&r.call, upw_explain(r.call.table, &r.query, &json, &r.call.err)))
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
                  upw_text_statistics(r.call.table, &r.query, &counts, &count, &r.call.err)))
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
    if (!PyArg_ParseTuple(args, "OO&y#", &h, as_request, &r, &counts, &size) ||
        !call_begin(&r.call, h) ||
        !call_end(&r.call, upw_run_part(r.call.table, &r.query, counts,
                                        (size_t)size / sizeof *counts, &cursor, &r.call.err)))
        return NULL;
    return wrap_cursor(cursor);
}

FUNCTION(combine_parts) {
    REQUEST r = {0};
    ITEMS parts = {0};
    upw_cursor *cursor;
    if (!PyArg_ParseTuple(args, "O&O&", as_request, &r, as_batches, &parts) ||
        !call_begin(&r.call, NULL) ||
        !call_end(&r.call,
                  upw_combine_parts(&r.query, parts.at, parts.count, &cursor, &r.call.err)))
        return NULL;
    return wrap_cursor(cursor);
}

PyMethodDef read_functions[] = {ENTRY(get),      ENTRY(get_many),      ENTRY(take),
                                ENTRY(count),    ENTRY(explain),       ENTRY(stream),
                                ENTRY(run),      ENTRY(cursor_next),   ENTRY(text_statistics),
                                ENTRY(run_part), ENTRY(combine_parts), {0}};
