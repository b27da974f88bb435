/* Python arguments as the values and arrays of upwell.h. Text is borrowed from its object. */
#include "native.h"

void items_free(items *list) {
    PyMem_Free(list->at);
}

bool is_scalar(PyObject *object) {
    return object == Py_None || PyLong_Check(object) || PyUnicode_Check(object) ||
           PyBytes_Check(object) || PyFloat_Check(object);
}

static int as_integer(PyObject *object, upw_value *out) {
    int overflow;
    *out = upw_int(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (!overflow) return 1;
    *out = (upw_value){.kind = UPW_UINT};
    return as_u64(object, &out->as.uinteger);
}

int as_value(PyObject *object, upw_value *out) {
    Py_ssize_t size = 0;
    if (object == Py_None) {
        *out = (upw_value){.kind = UPW_NULL};
    } else if (PyBool_Check(object)) {
        *out = (upw_value){.kind = UPW_BOOL, .as.boolean = object == Py_True};
    } else if (PyLong_Check(object)) {
        return as_integer(object, out);
    } else if (PyUnicode_Check(object)) {
        const char *text = PyUnicode_AsUTF8AndSize(object, &size);
        *out = (upw_value){.kind = UPW_TEXT, .as.bytes = {text, (size_t)size}};
        return text != NULL;
    } else if (PyBytes_Check(object)) {
        size = PyBytes_Size(object);
        *out = (upw_value){.kind = UPW_BYTES, .as.bytes = {PyBytes_AsString(object), (size_t)size}};
        if (!PyBytes_CheckExact(object) && PyObject_HasAttrString(object, "is_uuid"))
            out->kind = UPW_UUID;
    } else if (PyFloat_Check(object)) {
        *out = upw_float(PyFloat_AsDouble(object));
    } else {
        return refuse("expected a single value, got %R", (PyObject *)Py_TYPE(object));
    }
    return 1;
}

bool as_value_or_digits(PyObject *object, upw_value *out, PyObject **digits) {
    if (as_value(object, out)) return true;
    if (!PyLong_Check(object)) return false;
    PyErr_Clear();
    *digits = PyNumber_ToBase(object, 10);
    return *digits && as_value(*digits, out);
}

int as_flag(PyObject *object, bool *out) {
    int truth = PyObject_IsTrue(object);
    *out = truth > 0;
    return truth >= 0;
}

int as_u64(PyObject *object, uint64_t *out) {
    PyObject *integer = PyNumber_Index(object);
    if (!integer) return 0;
    *out = PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    if (*out != UINT64_MAX || !PyErr_Occurred()) return 1;
    PyErr_Clear();
    return refuse("%R is out of range", object);
}

static int as_items(PyObject *tuple, size_t size, int (*convert)(PyObject *, void *), items *out) {
    if (tuple == Py_None) return 1;
    if (!PyTuple_Check(tuple)) return refuse("expected a tuple, got %R", tuple);
    out->count = (size_t)PyTuple_Size(tuple);
    out->at = PyMem_Malloc(out->count * size);
    if (!out->at) return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < out->count; i++)
        if (!convert(PyTuple_GetItem(tuple, (Py_ssize_t)i), (char *)out->at + i * size)) return 0;
    return 1;
}

static int value_item(PyObject *item, void *out) {
    return as_value(item, out);
}

static int name_item(PyObject *item, void *out) {
    return PyArg_Parse(item, "s", out);
}

static int setting_item(PyObject *item, void *out) {
    upw_setting *setting = out;
    return PyArg_ParseTuple(item, "ss", &setting->key, &setting->value);
}

static int batch_item(PyObject *item, void *out) {
    return as_batch(item, out);
}

int as_values(PyObject *tuple, items *out) {
    return as_items(tuple, sizeof(upw_value), value_item, out);
}

int as_names(PyObject *tuple, items *out) {
    return as_items(tuple, sizeof(const char *), name_item, out);
}

int as_settings(PyObject *tuple, items *out) {
    return as_items(tuple, sizeof(upw_setting), setting_item, out);
}

int as_batches(PyObject *tuple, items *out) {
    return as_items(tuple, sizeof(upw_batch *), batch_item, out);
}
