/* Indexes, column changes, and the plans that read old generations across such changes. */
#include "native.h"

FUNCTION(create_index) {
    PyObject *h;
    OPTIONS(upw_index, index);
    upw_progress progress;
    if (!PyArg_ParseTuple(args, "OO&O&", &h, as_upw_index, &index, as_progress, &progress))
        return NULL;
    if (index) index->progress = progress;
    call c;
    if (!call_begin(&c, h) || !call_end(&c, upw_create_index(c.table, index, &c.err))) return NULL;
    Py_RETURN_NONE;
}

PyObject *drop_named(PyObject *args, upw_status (*run)(upw_table *, const char *, upw_error *)) {
    PyObject *h;
    const char *name;
    call c;
    if (!PyArg_ParseTuple(args, "Os", &h, &name) || !call_begin(&c, h) ||
        !call_end(&c, run(c.table, name, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

FUNCTION(drop_index) {
    return drop_named(args, upw_drop_index);
}

FUNCTION(prewarm) {
    PyObject *h;
    ITEMS columns = {0};
    ITEMS indexes = {0};
    upw_prewarm_options o = {sizeof o};
    if (!PyArg_ParseTuple(args, "OO&O&O&O&", &h, as_flag, &o.all_columns, as_names, &columns,
                          as_names, &indexes, as_progress, &o.progress))
        return NULL;
    o.columns = columns.at;
    o.column_count = columns.count;
    o.indexes = indexes.at;
    o.index_count = indexes.count;
    char *json;
    call c;
    if (!call_begin(&c, h) || !call_end(&c, upw_prewarm(c.table, &o, &json, &c.err))) return NULL;
    return text_result(json);
}

FUNCTION(drop_columns) {
    PyObject *h;
    ITEMS paths = {0};
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_names, &paths) || !call_begin(&c, h) ||
        !call_end(&c, upw_drop_columns(c.table, paths.at, paths.count, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

FUNCTION(add_columns) {
    PyObject *h;
    const char *parent;
    upw_schema *columns;
    call c;
    if (!PyArg_ParseTuple(args, "OzO&", &h, &parent, as_schema, &columns) || !call_begin(&c, h) ||
        !call_end(&c, upw_add_columns(c.table, parent, columns, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

FUNCTION(add_computed_columns) {
    PyObject *h;
    ITEMS columns = {0};
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_settings, &columns) || !call_begin(&c, h) ||
        !call_end(&c, upw_add_computed_columns(c.table, columns.at, columns.count, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

/* It takes a tuple of paths, and one with a dict for each. */
FUNCTION(alter_columns) {
    PyObject *h, *dicts;
    ITEMS paths = {0};
    if (!PyArg_ParseTuple(args, "OO&O!", &h, as_names, &paths, &PyTuple_Type, &dicts)) return NULL;
    upw_column_change **changes = PyMem_Calloc(paths.count + 1, sizeof *changes);
    if (!changes) return PyErr_NoMemory();
    bool ok = true;
    for (size_t i = 0; ok && i < paths.count; i++) {
        PyObject *dict = PyTuple_GetItem(dicts, (Py_ssize_t)i);
        ok = dict && as_upw_column_change(dict, &changes[i]);
    }
    call c;
    ok =
        ok && call_begin(&c, h) &&
        call_end(&c, upw_alter_columns(c.table, paths.at, (const upw_column_change *const *)changes,
                                       paths.count, &c.err));
    for (size_t i = 0; i < paths.count; i++) upw_options_free(changes[i]);
    PyMem_Free(changes);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* ---- Plans ---- */

#define PLAN "upwell.plan"

static void free_plan(PyObject *capsule) {
    upw_plan_free(PyCapsule_GetPointer(capsule, PLAN));
}

static int as_plan(PyObject *capsule, upw_plan **out) {
    *out = PyCapsule_GetPointer(capsule, PLAN);
    return *out != NULL;
}

static PyObject *plan_result(upw_plan *plan) {
    PyObject *capsule = PyCapsule_New(plan, PLAN, free_plan);
    if (!capsule) {
        upw_plan_free(plan);
        return NULL;
    }
    return Py_BuildValue("NsN", capsule, upw_plan_path(plan),
                         wrap_schema(upw_schema_retain(upw_plan_columns(plan))));
}

FUNCTION(plan_generation) {
    PyObject *h;
    const char *shard;
    uint64_t generation;
    upw_plan *plan;
    call c;
    if (!PyArg_ParseTuple(args, "OsO&", &h, &shard, as_u64, &generation) || !call_begin(&c, h) ||
        !call_end(&c, upw_plan_generation(c.table, shard, generation, &plan, &c.err)))
        return NULL;
    return plan_result(plan);
}

FUNCTION(plan_source) {
    PyObject *h;
    upw_schema *source;
    upw_plan *plan;
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_schema, &source) || !call_begin(&c, h) ||
        !call_end(&c, upw_plan_source(c.table, source, &plan, &c.err)))
        return NULL;
    return plan_result(plan);
}

FUNCTION(plan_can_filter) {
    upw_plan *plan;
    OPTIONS(upw_query, q);
    bool same;
    call c;
    if (!PyArg_ParseTuple(args, "O&O&", as_plan, &plan, as_upw_query, &q) ||
        !call_begin(&c, NULL) ||
        !call_end(&c, upw_plan_can_filter(plan, q->where, q->parameters, q->parameter_count, &same,
                                          &c.err)))
        return NULL;
    return PyBool_FromLong(same);
}

FUNCTION(plan_apply) {
    upw_plan *plan;
    upw_batch *rows, *rebuilt;
    call c;
    if (!PyArg_ParseTuple(args, "O&O&", as_plan, &plan, as_batch, &rows) || !call_begin(&c, NULL) ||
        !call_end(&c, upw_plan_apply(plan, rows, &rebuilt, &c.err)))
        return NULL;
    return wrap_batch(rebuilt);
}

PyMethodDef shape_functions[] = {
    ENTRY(create_index), ENTRY(drop_index),           ENTRY(prewarm),       ENTRY(drop_columns),
    ENTRY(add_columns),  ENTRY(add_computed_columns), ENTRY(alter_columns), ENTRY(plan_generation),
    ENTRY(plan_source),  ENTRY(plan_can_filter),      ENTRY(plan_apply),    {0}};
