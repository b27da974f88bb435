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

static bool find_child(const upw_field *field, PyObject *key, size_t *index) {
    if (!PyUnicode_Check(key)) return refuse("a column's name must be a str, not %R", key);
    Py_ssize_t size;
    const char *name = PyUnicode_AsUTF8AndSize(key, &size);
    if (!name) return false;
    if (strlen(name) != (size_t)size) return refuse("there is no column %R", key);
    upw_error err;
    return succeeded(upw_field_find(field, name, index, &err), &err);
}

static bool append_dict(upw_builder *to, const upw_field *field, PyObject *dict) {
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        size_t index = 0;
        if (!find_child(field, key, &index)) return false;
        Py_INCREF(value);
        bool ok = append(upw_builder_child(to, index), upw_field_child(field, index), value);
        Py_DECREF(value);
        if (!ok) return false;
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
        PyObject *digits = NULL;
        bool ok = as_value_or_digits(object, &value, &digits) &&
                  succeeded(upw_builder_append_at(to, &value, &err), &err);
        Py_XDECREF(digits);
        return ok;
    }
    bool is_dict = PyDict_Check(object);
    if (is_dict && type == UPW_TYPE_STRUCT) return append_dict(to, field, object);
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

static bool append(upw_builder *to, const upw_field *field, PyObject *object) {
    /* JSON takes integers of any size, which no upw_value holds. */
    bool is_json = (PyLong_CheckExact(object) || !is_scalar(object)) && holds_json(field);
    if (!is_json && is_plain(object)) return append_plain(to, field, object);
    PyObject *plain = is_json ? call_data("json_text", field, object)
                              : PyObject_CallFunctionObjArgs(hooks.plain, object, NULL);
    bool ok = plain && append_plain(to, field, plain);
    Py_XDECREF(plain);
    return ok;
}

/* Sets `named[i]` to each column that some row names, and counts them. */
static bool find_named(const upw_field *root, PyObject *rows, const upw_field **named,
                       size_t *count) {
    size_t columns = upw_field_child_count(root), index = 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(rows) && *count < columns; i++) {
        PyObject *row = PyTuple_GetItem(rows, i), *key;
        for (Py_ssize_t at = 0; PyDict_Check(row) && PyDict_Next(row, &at, &key, NULL);) {
            if (!find_child(root, key, &index)) return false;
            *count += !named[index];
            named[index] = upw_field_child(root, index);
        }
    }
    return true;
}

/* The columns that the rows name, since a builder would spend memory on the nulls of the others. */
static upw_schema *named_columns(const upw_schema *schema, PyObject *rows) {
    const upw_field *root = upw_schema_root(schema);
    size_t columns = upw_field_child_count(root), count = 0;
    PyObject *first = PyTuple_Size(rows) ? PyTuple_GetItem(rows, 0) : Py_None;
    if (PyDict_Check(first) && (size_t)PyDict_Size(first) >= columns)
        return upw_schema_retain(schema);
    ITEMS room = {PyMem_Calloc(columns, sizeof(upw_field *))};
    const upw_field **named = room.at;
    if (!named) PyErr_NoMemory();
    if (!named || !find_named(root, rows, named, &count)) return NULL;
    if (count == 0 || count == columns) return upw_schema_retain(schema);
    for (size_t i = 0, kept = 0; i < columns; i++)
        if (named[i]) named[kept++] = named[i];
    upw_schema *fewer;
    upw_error err;
    return succeeded(upw_schema_of(named, count, &fewer, &err), &err) ? fewer : NULL;
}

static bool append_rows(upw_builder *to, const upw_field *root, PyObject *rows) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(rows); i++) {
        PyObject *row = PyTuple_GetItem(rows, i);
        if (!PyDict_Check(row)) return refuse("row %zd is not a dict", i);
        if (!append_dict(to, root, row) || PyErr_CheckSignals() != 0) return false;
    }
    return true;
}

FUNCTION(batch_build) {
    upw_schema *all, *schema;
    PyObject *rows;
    if (!PyArg_ParseTuple(args, "O&O!", as_schema, &all, &PyTuple_Type, &rows) ||
        !(schema = named_columns(all, rows)))
        return NULL;
    upw_builder *builder = NULL;
    upw_batch *batch;
    upw_error err;
    bool built = succeeded(upw_builder_new(schema, &builder, &err), &err) &&
                 append_rows(builder, upw_schema_root(schema), rows) &&
                 succeeded(upw_builder_finish(builder, &batch, &err), &err);
    upw_builder_free(builder);
    upw_schema_free(schema);
    return built ? wrap_batch(batch) : NULL;
}

FUNCTION(batch_join) {
    upw_schema *schema;
    ITEMS parts = {0};
    upw_batch *whole;
    call c;
    if (!PyArg_ParseTuple(args, "O&O&", as_schema, &schema, as_batches, &parts) ||
        !call_begin_unstoppable(&c, NULL) ||
        !call_end(&c, upw_batch_join(schema, parts.at, parts.count, &whole, &c.err)))
        return NULL;
    return wrap_batch(whole);
}

PyMethodDef row_functions[] = {ENTRY(batch_build), ENTRY(batch_join), {0}};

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
