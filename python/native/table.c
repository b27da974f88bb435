/* A table's handle: opening, closing, its write spec and its maintenance.
 *
 * The GIL guards the handle's fields. Closing refuses new calls and waits for the running ones. */
#include "native.h"

#include <string.h>
#include <unistd.h>

typedef struct handle {
    PyObject ob_base;
    upw_table *table;
    size_t running;
    bool closing;
    pid_t process;
} handle;

static PyTypeObject *handle_type;

static int as_handle(PyObject *object, handle **out) {
    *out = (handle *)object;
    return Py_TYPE(object) == handle_type || refuse("expected a table's handle");
}

static bool enter(call *c, PyObject *object) {
    c->handle = NULL;
    c->table = NULL;
    if (object) {
        if (object != Py_None && !as_handle(object, &c->handle)) return false;
        if (!c->handle || c->handle->closing) {
            static const upw_error closed = {UPW_CLOSED, "the table is closed"};
            (void)succeeded(closed.code, &closed);
            return false;
        }
        c->handle->running++;
        c->table = c->handle->table;
    }
    c->thread = PyEval_SaveThread();
    return true;
}

bool call_begin_unstoppable(call *c, PyObject *object) {
    c->notes_sigint = false;
    return enter(c, object);
}

bool call_begin(call *c, PyObject *object) {
    if (!stopping_begin(c)) return false;
    if (enter(c, object)) return true;
    stopping_end(c);
    return false;
}

bool call_end(call *c, upw_status status) {
    stopping_end(c);
    PyEval_RestoreThread(c->thread);
    if (c->handle) c->handle->running--;
    if (status == UPW_CANCELLED && PyErr_CheckSignals() != 0) return false;
    return succeeded(status, &c->err) && status == UPW_OK;
}

static bool close_handle(handle *h) {
    h->closing = true;
    if (h->process != getpid()) return true; /* The table is the parent's to close. */
    while (h->running) {
        PyThreadState *thread = PyEval_SaveThread();
        usleep(1000);
        PyEval_RestoreThread(thread);
        if (PyErr_CheckSignals() != 0) return false;
    }
    upw_table *table = h->table;
    h->table = NULL;
    call c;
    return call_begin_unstoppable(&c, NULL) && call_end(&c, upw_close(table, &c.err));
}

static void free_handle(PyObject *object) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (!close_handle((handle *)object)) PyErr_WriteUnraisable(NULL);
    PyErr_Restore(type, value, traceback);
    PyObject_Free(object);
    Py_DECREF(handle_type);
}

bool add_handle_type(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_dealloc, (void *)free_handle}, {0}};
    static PyType_Spec spec = {"upwell._native.Handle", sizeof(handle), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return handle_type && PyModule_AddType(module, handle_type) == 0;
}

/* ---- Opening and closing ---- */

/* Checks two sets of options for opening a table, and says whether they differ in effect. */
FUNCTION(differ) {
    OPTIONS(upw_open_options, options);
    OPTIONS(upw_open_options, others);
    if (!PyArg_ParseTuple(args, "O&O&", as_upw_open_options, &options, as_upw_open_options,
                          &others))
        return NULL;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both have zeroed padding. */
    return PyBool_FromLong(memcmp(options, others, sizeof *others) != 0);
}

static handle *new_handle(void) {
    handle *h = (handle *)PyType_GenericAlloc(handle_type, 0);
    if (h) h->process = getpid();
    return h;
}

FUNCTION(open) {
    const char *uri;
    OPTIONS(upw_open_options, options);
    upw_schema *schema;
    if (!PyArg_ParseTuple(args, "sO&O&", &uri, as_upw_open_options, &options, as_schema, &schema))
        return NULL;
    if (!options) return PyErr_Format(PyExc_TypeError, "expected a dict of options");
    options->log = forward_log;
    options->schema = schema;
    handle *h = new_handle();
    call c;
    if (h && (!call_begin(&c, NULL) || !call_end(&c, upw_open(uri, options, &h->table, &c.err))))
        Py_CLEAR(h);
    return (PyObject *)h;
}

/* `source` takes the table's schema, and gives an iterator of batches. */
static bool add_batches(upw_creation *creation, const upw_schema *given, PyObject *source) {
    upw_schema *schema;
    upw_error err;
    if (!succeeded(upw_schema_as_table(given, &schema, &err), &err)) return false;
    PyObject *batches = PyObject_CallFunction(source, "N", wrap_schema(schema)), *item;
    bool ok = batches && (PyIter_Check(batches) || refuse("expected an iterator of batches"));
    while (ok && (item = PyIter_Next(batches))) {
        upw_batch *rows;
        call c;
        ok = as_batch(item, &rows) && call_begin(&c, NULL) &&
             call_end(&c, upw_creation_add(creation, rows, NULL, &c.err));
        Py_DECREF(item);
    }
    Py_XDECREF(batches);
    return ok && !PyErr_Occurred();
}

FUNCTION(create) {
    const char *uri;
    OPTIONS(upw_open_options, options);
    OPTIONS(upw_create_options, create);
    upw_schema *schema;
    PyObject *source;
    if (!PyArg_ParseTuple(args, "sO&O&O&O", &uri, as_upw_open_options, &options, as_schema, &schema,
                          as_upw_create_options, &create, &source))
        return NULL;
    if (!options) return PyErr_Format(PyExc_TypeError, "expected a dict of options");
    options->log = forward_log;
    upw_creation *creation = NULL;
    handle *h = new_handle();
    call c;
    bool ok = h && call_begin(&c, NULL) &&
              call_end(&c, upw_creation_begin(uri, schema, create, options, &creation, &c.err)) &&
              (!upw_creation_takes_rows(creation) || add_batches(creation, schema, source)) &&
              call_begin(&c, NULL) &&
              call_end(&c, upw_creation_commit(creation, &h->table, &c.err));
    PyThreadState *thread = PyEval_SaveThread();
    upw_creation_free(creation);
    PyEval_RestoreThread(thread);
    if (!ok) Py_CLEAR(h);
    return (PyObject *)h;
}

FUNCTION(close) {
    handle *h;
    if (!PyArg_ParseTuple(args, "O&", as_handle, &h) || !close_handle(h)) return NULL;
    Py_RETURN_NONE;
}

FUNCTION(drop_table) {
    const char *uri;
    OPTIONS(upw_open_options, options);
    if (!PyArg_ParseTuple(args, "sO&", &uri, as_upw_open_options, &options)) return NULL;
    call c;
    if (!call_begin_unstoppable(&c, NULL) || !call_end(&c, upw_drop_table(uri, options, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

/* For a call that says something about a URI. */
static PyObject *describe_uri(PyObject *args,
                              upw_status (*say)(const char *, const upw_open_options *, char **,
                                                upw_error *)) {
    const char *uri;
    OPTIONS(upw_open_options, options);
    if (!PyArg_ParseTuple(args, "sO&", &uri, as_upw_open_options, &options)) return NULL;
    char *text;
    call c;
    if (!call_begin(&c, NULL) || !call_end(&c, say(uri, options, &text, &c.err))) return NULL;
    return text_result(text);
}

FUNCTION(list_tables) {
    return describe_uri(args, upw_list_tables);
}

FUNCTION(schema) {
    PyObject *h;
    upw_schema *schema;
    int as_known = false;
    call c;
    if (!PyArg_ParseTuple(args, "O|p", &h, &as_known) || !call_begin_unstoppable(&c, h) ||
        !call_end(&c,
                  (as_known ? upw_table_known_schema : upw_table_schema)(c.table, &schema, &c.err)))
        return NULL;
    return wrap_schema(schema);
}

FUNCTION(version) {
    PyObject *h;
    uint64_t version;
    call c;
    if (!PyArg_ParseTuple(args, "O", &h) || !call_begin(&c, h) ||
        !call_end(&c, upw_table_version(c.table, &version, &c.err)))
        return NULL;
    return PyLong_FromUnsignedLongLong(version);
}

FUNCTION(confirm) {
    PyObject *h;
    const char *uri;
    call c;
    if (!PyArg_ParseTuple(args, "Oz", &h, &uri) || !call_begin(&c, h) ||
        !call_end(&c, upw_confirm(c.table, uri, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

/* ---- The key and the write spec ---- */

FUNCTION(set_key) {
    PyObject *h;
    ITEMS key = {0};
    uint64_t duplicates;
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_names, &key) || !call_begin(&c, h) ||
        !call_end(&c, upw_set_key(c.table, key.at, key.count, &duplicates, &c.err)))
        return NULL;
    return PyLong_FromUnsignedLongLong(duplicates);
}

FUNCTION(set_write_spec) {
    PyObject *h;
    OPTIONS(upw_write_spec, spec);
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_upw_write_spec, &spec) || !call_begin(&c, h) ||
        !call_end(&c, upw_set_write_spec(c.table, spec, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *spec_indexes(const upw_write_spec *spec) {
    if (!spec->maintained_indexes) Py_RETURN_NONE;
    PyObject *names = PyList_New((Py_ssize_t)spec->maintained_index_count);
    for (size_t i = 0; names && i < spec->maintained_index_count; i++) {
        PyObject *name = PyUnicode_FromString(spec->maintained_indexes[i]);
        if (!name || PyList_SetItem(names, (Py_ssize_t)i, name) != 0) Py_CLEAR(names);
    }
    return names;
}

static PyObject *spec_defaults(const upw_write_spec *spec) {
    PyObject *defaults = PyDict_New();
    for (size_t i = 0; defaults && i < spec->default_count; i++) {
        PyObject *value = PyUnicode_FromString(spec->defaults[i].value);
        if (!value || PyDict_SetItemString(defaults, spec->defaults[i].key, value) != 0)
            Py_CLEAR(defaults);
        Py_XDECREF(value);
    }
    return defaults;
}

FUNCTION(get_write_spec) {
    PyObject *h;
    upw_write_spec *spec;
    call c;
    if (!PyArg_ParseTuple(args, "O", &h) || !call_begin(&c, h) ||
        !call_end(&c, upw_get_write_spec(c.table, &spec, &c.err)))
        return NULL;
    if (!spec) Py_RETURN_NONE;
    PyObject *indexes = spec_indexes(spec);
    PyObject *result = Py_BuildValue("izINN", spec->sharding, spec->column, spec->buckets, indexes,
                                     indexes ? spec_defaults(spec) : NULL);
    upw_free(spec);
    return result;
}

/* ---- Maintenance ---- */

static const struct {
    const char *name;
    upw_status (*run)(upw_table *table, upw_error *err);
} chores[] = {{"flush", upw_flush},
              {"compact", upw_compact},
              {"checkpoint", upw_checkpoint},
              {"optimize", upw_optimize},
              {"maintain", upw_maintain},
              {"wait_for_indexes", upw_wait_for_indexes},
              {"refresh", upw_refresh},
              {"open_writers", upw_open_writers},
              {"close_writers", upw_close_writers},
              {"unset_write_spec", upw_unset_write_spec}};

FUNCTION(chore) {
    PyObject *h;
    const char *name;
    if (!PyArg_ParseTuple(args, "Os", &h, &name)) return NULL;
    for (size_t i = 0; i < sizeof chores / sizeof *chores; i++) {
        if (strcmp(name, chores[i].name) != 0) continue;
        call c;
        if (!call_begin(&c, h) || !call_end(&c, chores[i].run(c.table, &c.err))) return NULL;
        Py_RETURN_NONE;
    }
    return PyErr_Format(PyExc_KeyError, "%s", name);
}

FUNCTION(gc) {
    PyObject *h;
    OPTIONS(upw_gc_options, options);
    char *json;
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_upw_gc_options, &options) || !call_begin(&c, h) ||
        !call_end(&c, upw_gc(c.table, options, &json, &c.err)))
        return NULL;
    return text_result(json);
}

PyObject *describe(PyObject *args, upw_status (*ask)(upw_table *, char **, upw_error *)) {
    PyObject *h;
    char *json;
    call c;
    if (!PyArg_ParseTuple(args, "O", &h) || !call_begin(&c, h) ||
        !call_end(&c, ask(c.table, &json, &c.err)))
        return NULL;
    return text_result(json);
}

FUNCTION(stats) {
    return describe(args, upw_stats);
}

FUNCTION(list_indexes) {
    return describe(args, upw_list_indexes);
}

FUNCTION(verify) {
    const char *uri;
    upw_progress progress;
    OPTIONS(upw_open_options, options);
    if (!PyArg_ParseTuple(args, "sO&O&", &uri, as_upw_open_options, &options, as_progress,
                          &progress))
        return NULL;
    char *json;
    call c;
    if (!call_begin(&c, NULL) || !call_end(&c, upw_verify(uri, options, &progress, &json, &c.err)))
        return NULL;
    return text_result(json);
}

FUNCTION(repair) {
    const char *uri;
    OPTIONS(upw_open_options, options);
    OPTIONS(upw_repair_options, repair);
    upw_progress progress;
    if (!PyArg_ParseTuple(args, "sO&O&O&", &uri, as_upw_open_options, &options,
                          as_upw_repair_options, &repair, as_progress, &progress))
        return NULL;
    if (options) options->log = forward_log;
    if (repair) repair->progress = progress;
    char *json;
    call c;
    if (!call_begin(&c, NULL) || !call_end(&c, upw_repair(uri, options, repair, &json, &c.err)))
        return NULL;
    return text_result(json);
}

FUNCTION(inspect) {
    return describe_uri(args, upw_inspect);
}

PyMethodDef table_functions[] = {
    ENTRY(differ),     ENTRY(open),           ENTRY(create),         ENTRY(close),
    ENTRY(drop_table), ENTRY(schema),         ENTRY(version),        ENTRY(confirm),
    ENTRY(set_key),    ENTRY(set_write_spec), ENTRY(get_write_spec), ENTRY(chore),
    ENTRY(gc),         ENTRY(stats),          ENTRY(list_indexes),   ENTRY(verify),
    ENTRY(inspect),    ENTRY(list_tables),    ENTRY(repair),         {0}};
