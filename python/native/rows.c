/* Dicts to batches and back, without pyarrow. Recursion follows the schema, which bounds it. */
#include "native.h"

#include <math.h>
#include <string.h>

static bool holds_json(const upw_field *field) {
    const char *extension = upw_field_extension(field);
    return extension &&
           (strcmp(extension, UPW_EXTENSION_JSON) == 0 || strcmp(extension, "lance.json") == 0);
}

/* ---- Writing ---- */

static bool append(upw_builder *to, const upw_field *field, PyObject *object);

static bool end_row(upw_builder *to) {
    upw_error err;
    return succeeded(upw_builder_end(to, &err), &err);
}

/* `given`, if not NULL, counts the values of each child. */
static bool append_dict(upw_builder *to, const upw_field *field, PyObject *dict, size_t *given) {
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        if (!PyUnicode_Check(key)) return refuse("a column's name must be a str, not %R", key);
        Py_ssize_t size;
        const char *name = PyUnicode_AsUTF8AndSize(key, &size);
        if (!name) return false;
        if (strlen(name) != (size_t)size) return refuse("there is no column %R", key);
        size_t index;
        upw_error err;
        if (!succeeded(upw_field_find(field, name, &index, &err), &err)) return false;
        Py_INCREF(value);
        bool ok = append(upw_builder_child(to, index), upw_field_child(field, index), value);
        Py_DECREF(value);
        if (!ok) return false;
        if (given) given[index]++;
    }
    return end_row(to);
}

/* Gives false, with no exception, at an item that is not a number within float32's range. */
static bool read_floats(PyObject *tuple, float *floats, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (!PyFloat_Check(item)) return false;
        double wide = PyFloat_AsDouble(item);
        floats[i] = (float)wide;
        if (isinf(floats[i]) && !isinf(wide)) return false;
    }
    return true;
}

/* The items of a list or map, or the fields of a struct in their order. */
static bool append_items(upw_builder *to, const upw_field *field, PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    bool is_struct = upw_field_type(field) == UPW_TYPE_STRUCT;
    if (is_struct && (size_t)count != upw_field_child_count(field))
        return refuse("'%s' takes a dict, or one value for each field", upw_field_name(field));
    const upw_field *item = upw_field_child(field, 0);
    if (!is_struct && upw_field_type(item) == UPW_TYPE_FLOAT && upw_field_width(item) <= 4) {
        ITEMS floats = {PyMem_Malloc((size_t)count * sizeof(float))};
        upw_error err;
        if (floats.at && read_floats(tuple, floats.at, count))
            return succeeded(upw_builder_append_floats(to, floats.at, (size_t)count, &err), &err);
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        size_t child = is_struct ? (size_t)i : 0;
        if (!append(upw_builder_child(to, child), upw_field_child(field, child),
                    PyTuple_GetItem(tuple, i)))
            return false;
    }
    return end_row(to);
}

static bool is_plain(PyObject *object) {
    return PyList_Check(object) || PyTuple_Check(object) || PyDict_Check(object) ||
           is_scalar(object);
}

static bool append_plain(upw_builder *to, const upw_field *field, PyObject *object) {
    upw_type type = upw_field_type(field);
    if (is_scalar(object)) {
        upw_value value;
        upw_error err;
        return as_value(object, &value) && succeeded(upw_builder_append_at(to, &value, &err), &err);
    }
    bool is_dict = PyDict_Check(object);
    if (is_dict && type == UPW_TYPE_STRUCT) return append_dict(to, field, object, NULL);
    if (!is_plain(object) || type < UPW_TYPE_LIST || (is_dict && type != UPW_TYPE_MAP))
        return refuse("'%s' cannot hold a %R", upw_field_name(field), (PyObject *)Py_TYPE(object));
    PyObject *sequence = is_dict ? PyDict_Items(object) : Py_NewRef(object);
    PyObject *tuple = sequence ? PySequence_Tuple(sequence) : NULL;
    bool ok = tuple && append_items(to, field, tuple);
    Py_XDECREF(sequence);
    Py_XDECREF(tuple);
    return ok;
}

/* Calls a function of upwell._data with the object and the field's name. */
static PyObject *call_data(const char *function, const upw_field *field, PyObject *object) {
    PyObject *module = PyImport_ImportModule("upwell._data");
    PyObject *result =
        module ? PyObject_CallMethod(module, function, "Os", object, upw_field_name(field)) : NULL;
    Py_XDECREF(module);
    return result;
}

static PyObject *make_plain(const upw_field *field, PyObject *object) {
    if (upw_field_type(field) == UPW_TYPE_STRING) return call_data("plain_text", field, object);
    if (upw_field_type(field) != UPW_TYPE_DURATION)
        return PyObject_CallFunctionObjArgs(hooks.plain, object, NULL);
    char *type;
    upw_error err;
    if (!succeeded(upw_field_type_text(field, &type, &err), &err)) return NULL;
    return PyObject_CallFunction(hooks.ticks, "ON", object, text_result(type));
}

static bool append(upw_builder *to, const upw_field *field, PyObject *object) {
    /* JSON takes integers of any size, which no upw_value holds. */
    bool is_json = (PyLong_CheckExact(object) || !is_scalar(object)) && holds_json(field);
    if (!is_json && is_plain(object)) return append_plain(to, field, object);
    PyObject *plain = is_json ? call_data("json_text", field, object) : make_plain(field, object);
    bool ok = plain && append_plain(to, field, plain);
    Py_XDECREF(plain);
    return ok;
}

static bool append_rows(upw_builder *to, const upw_field *root, PyObject *rows, size_t *given) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(rows); i++) {
        PyObject *row = PyTuple_GetItem(rows, i);
        if (!PyDict_Check(row)) return refuse("row %zd is not a dict", i);
        if (!append_dict(to, root, row, given) || PyErr_CheckSignals() != 0) return false;
    }
    return true;
}

/* Leaves out the columns that no row named. `given` is overwritten. */
static PyObject *finish_named(upw_builder *from, const upw_field *root, size_t *given, bool alike) {
    size_t rows = upw_builder_rows(from), columns = upw_field_child_count(root), named = 0;
    for (size_t i = 0; i < columns; i++) {
        if (alike && given[i] && given[i] != rows) {
            refuse(
                "the rows of a partial write must have the same columns, but only some have '%s'",
                upw_field_name(upw_field_child(root, i)));
            return NULL;
        }
        if (given[i]) given[named++] = i;
    }
    upw_batch *whole, *part;
    upw_error err;
    if (!succeeded(upw_builder_finish(from, &whole, &err), &err)) return NULL;
    if (named == columns || named == 0) return wrap_batch(whole);
    upw_status status = upw_batch_select(whole, given, named, &part, &err);
    upw_batch_free(whole);
    return succeeded(status, &err) ? wrap_batch(part) : NULL;
}

FUNCTION(batch_build) {
    upw_schema *schema;
    PyObject *rows;
    int alike;
    if (!PyArg_ParseTuple(args, "O&O!p", as_schema, &schema, &PyTuple_Type, &rows, &alike))
        return NULL;
    upw_builder *builder;
    upw_error err;
    if (!succeeded(upw_builder_new(schema, &builder, &err), &err)) return NULL;
    const upw_field *root = upw_schema_root(schema);
    ITEMS given = {PyMem_Calloc(upw_field_child_count(root), sizeof(size_t))};
    PyObject *batch = NULL;
    if (!given.at)
        PyErr_NoMemory();
    else if (append_rows(builder, root, rows, given.at))
        batch = finish_named(builder, root, given.at, alike);
    upw_builder_free(builder);
    return batch;
}

PyMethodDef row_functions[] = {ENTRY(batch_build), {0}};

/* ---- Reading ---- */

static bool needs_pyarrow(const upw_field *field) {
    upw_type type = upw_field_type(field);
    if (type == UPW_TYPE_MAP || (type >= UPW_TYPE_DECIMAL && type <= UPW_TYPE_DURATION))
        return true;
    if (upw_field_extension(field) && !holds_json(field)) return true;
    for (size_t i = 0; i < upw_field_child_count(field); i++)
        if (needs_pyarrow(upw_field_child(field, i))) return true;
    return false;
}

static PyObject *read_scalar(upw_value value) {
    switch (value.kind) {
    case UPW_BOOL: return PyBool_FromLong(value.as.boolean);
    case UPW_INT: return PyLong_FromLongLong(value.as.integer);
    case UPW_UINT: return PyLong_FromUnsignedLongLong(value.as.uinteger);
    case UPW_FLOAT: return PyFloat_FromDouble(value.as.real);
    case UPW_TEXT:
        return PyUnicode_DecodeUTF8(value.as.bytes.data, (Py_ssize_t)value.as.bytes.size, NULL);
    case UPW_BYTES:
        return PyBytes_FromStringAndSize(value.as.bytes.data, (Py_ssize_t)value.as.bytes.size);
    default: Py_RETURN_NONE;
    }
}

static PyObject *read_value(const upw_field *field, const upw_array *array, size_t row);

/* Reads the children of `array`, or the columns of `batch` if that is given. */
static PyObject *read_dict(const upw_field *field, const upw_batch *batch, const upw_array *array,
                           size_t row) {
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < upw_field_child_count(field); i++) {
        const upw_field *child = upw_field_child(field, i);
        PyObject *value =
            read_value(child, batch ? upw_batch_column(batch, i) : upw_array_child(array, i), row);
        if (!value || PyDict_SetItemString(dict, upw_field_name(child), value) != 0) Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *read_value(const upw_field *field, const upw_array *array, size_t row) {
    upw_type type = upw_field_type(field);
    if (type < UPW_TYPE_LIST) return read_scalar(upw_array_value(array, row));
    if (upw_array_is_null(array, row)) Py_RETURN_NONE;
    if (type == UPW_TYPE_STRUCT) return read_dict(field, NULL, array, row);
    size_t first, count = upw_array_items(array, row, &first);
    const upw_field *item_field = upw_field_child(field, 0);
    const upw_array *item_array = upw_array_child(array, 0);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = read_value(item_field, item_array, first + i);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0) Py_CLEAR(list);
    }
    return list;
}

PyObject *row_result(upw_batch *batch) {
    if (!batch) Py_RETURN_NONE;
    const upw_field *root = upw_schema_root(upw_batch_schema(batch));
    if (needs_pyarrow(root)) return wrap_batch(batch);
    PyObject *row = read_dict(root, batch, NULL, 0);
    upw_batch_free(batch);
    return row;
}
