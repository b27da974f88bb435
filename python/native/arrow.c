/* Schemas and batches, to and from Arrow's PyCapsule interface. No rows are copied. */
#include "native.h"

#include <stdlib.h>

#define SCHEMA "upwell.schema"
#define BATCH "upwell.batch"
#define ARROW_SCHEMA "arrow_schema"
#define ARROW_ARRAY "arrow_array"
#define ARROW_STREAM "arrow_array_stream"

static void free_schema(PyObject *capsule) {
    upw_schema_free(PyCapsule_GetPointer(capsule, SCHEMA));
}

static void free_batch(PyObject *capsule) {
    upw_batch_free(PyCapsule_GetPointer(capsule, BATCH));
}

PyObject *wrap_schema(upw_schema *schema) {
    PyObject *capsule = PyCapsule_New(schema, SCHEMA, free_schema);
    if (!capsule) upw_schema_free(schema);
    return capsule;
}

PyObject *wrap_batch(upw_batch *batch) {
    if (!batch) Py_RETURN_NONE;
    PyObject *capsule = PyCapsule_New(batch, BATCH, free_batch);
    if (!capsule) upw_batch_free(batch);
    return capsule;
}

int as_schema(PyObject *capsule, upw_schema **out) {
    *out = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, SCHEMA);
    return *out || capsule == Py_None;
}

int as_batch(PyObject *capsule, upw_batch **out) {
    *out = PyCapsule_GetPointer(capsule, BATCH);
    return *out != NULL;
}

typedef union arrow_struct {
    struct ArrowSchema schema;
    struct ArrowArray array;
    struct ArrowArrayStream stream;
} arrow_struct;

static void free_arrow(PyObject *capsule) {
    arrow_struct *held = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
    if (PyCapsule_IsValid(capsule, ARROW_SCHEMA)) {
        if (held->schema.release) held->schema.release(&held->schema);
    } else if (PyCapsule_IsValid(capsule, ARROW_ARRAY)) {
        if (held->array.release) held->array.release(&held->array);
    } else if (held->stream.release) {
        held->stream.release(&held->stream);
    }
    free(held);
}

/* A capsule around an empty struct, for the caller to fill. */
static PyObject *new_arrow(const char *name, arrow_struct **out) {
    *out = calloc(1, sizeof **out);
    PyObject *capsule = *out ? PyCapsule_New(*out, name, free_arrow) : NULL;
    if (capsule) return capsule;
    free(*out);
    PyErr_NoMemory();
    return NULL;
}

PyObject *export_cursor(upw_cursor *cursor) {
    arrow_struct *held;
    PyObject *capsule = new_arrow(ARROW_STREAM, &held);
    if (capsule)
        upw_cursor_export(cursor, &held->stream);
    else
        upw_cursor_free(cursor);
    return capsule;
}

FUNCTION(schema_parse) {
    const char *text;
    upw_schema *schema;
    upw_error err;
    if (!PyArg_ParseTuple(args, "s", &text)) return NULL;
    return succeeded(upw_schema_parse(text, &schema, &err), &err) ? wrap_schema(schema) : NULL;
}

FUNCTION(schema_import) {
    PyObject *capsule;
    upw_schema *schema;
    upw_error err;
    if (!PyArg_ParseTuple(args, "O", &capsule)) return NULL;
    const struct ArrowSchema *from = PyCapsule_GetPointer(capsule, ARROW_SCHEMA);
    if (!from || !succeeded(upw_schema_import(from, &schema, &err), &err)) return NULL;
    return wrap_schema(schema);
}

FUNCTION(schema_export) {
    upw_schema *schema;
    arrow_struct *held;
    upw_error err;
    if (!PyArg_ParseTuple(args, "O&", as_schema, &schema)) return NULL;
    PyObject *capsule = new_arrow(ARROW_SCHEMA, &held);
    if (capsule && !succeeded(upw_schema_export(schema, &held->schema, &err), &err))
        Py_CLEAR(capsule);
    return capsule;
}

/* Each column's name, type, field id and place in the key. */
static PyObject *list_columns(const upw_field *root) {
    PyObject *columns = PyList_New((Py_ssize_t)upw_field_child_count(root));
    for (size_t i = 0; columns && i < upw_field_child_count(root); i++) {
        const upw_field *field = upw_field_child(root, i);
        char *type;
        upw_error err;
        PyObject *column = NULL;
        if (succeeded(upw_field_type_text(field, &type, &err), &err))
            column = Py_BuildValue("sNii", upw_field_name(field), text_result(type),
                                   upw_field_id(field), upw_field_key_position(field));
        if (!column || PyList_SetItem(columns, (Py_ssize_t)i, column) != 0) Py_CLEAR(columns);
    }
    return columns;
}

/* With the types that a table would give them, so that a schema compares equal to its table's. */
FUNCTION(schema_columns) {
    upw_schema *given, *schema;
    upw_error err;
    if (!PyArg_ParseTuple(args, "O&", as_schema, &given)) return NULL;
    if (!succeeded(upw_schema_as_table(given, &schema, &err), &err)) return NULL;
    PyObject *columns = list_columns(upw_schema_root(schema));
    upw_schema_free(schema);
    return columns;
}

FUNCTION(batch_import) {
    PyObject *schema_capsule, *array_capsule;
    if (!PyArg_ParseTuple(args, "OO", &schema_capsule, &array_capsule)) return NULL;
    const struct ArrowSchema *schema = PyCapsule_GetPointer(schema_capsule, ARROW_SCHEMA);
    struct ArrowArray *array = schema ? PyCapsule_GetPointer(array_capsule, ARROW_ARRAY) : NULL;
    upw_batch *batch;
    call c;
    if (!array || !call_begin_unstoppable(&c, NULL) ||
        !call_end(&c, upw_batch_import(schema, array, &batch, &c.err)))
        return NULL;
    return wrap_batch(batch);
}

FUNCTION(batch_export) {
    upw_batch *batch;
    arrow_struct *schema, *array;
    upw_error err;
    if (!PyArg_ParseTuple(args, "O&", as_batch, &batch)) return NULL;
    PyObject *first = new_arrow(ARROW_SCHEMA, &schema), *pair = NULL;
    PyObject *second = first ? new_arrow(ARROW_ARRAY, &array) : NULL;
    if (second && succeeded(upw_batch_export(batch, &schema->schema, &array->array, &err), &err))
        pair = PyTuple_Pack(2, first, second);
    Py_XDECREF(first);
    Py_XDECREF(second);
    return pair;
}

/* Its rows and its bytes. */
FUNCTION(batch_shape) {
    upw_batch *batch;
    if (!PyArg_ParseTuple(args, "O&", as_batch, &batch)) return NULL;
    return Py_BuildValue("nn", (Py_ssize_t)upw_batch_rows(batch),
                         (Py_ssize_t)upw_batch_bytes(batch));
}

PyMethodDef arrow_functions[] = {
    ENTRY(schema_parse), ENTRY(schema_import), ENTRY(schema_export), ENTRY(schema_columns),
    ENTRY(batch_import), ENTRY(batch_export),  ENTRY(batch_shape),   {0}};
