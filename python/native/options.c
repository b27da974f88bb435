/* A dict of options as a upw_value, which the library reads by name. */
#include "native.h"

enum { MAX_DEPTH = 128 };

/* The value borrows from objects, and `kept` holds those that nothing else is sure to. It takes the
 * reference over. */
static PyObject *keep(PyObject *kept, PyObject *object) {
    bool held = object && PyList_Append(kept, object) == 0;
    Py_XDECREF(object);
    return held ? object : NULL;
}

static bool convert(PyObject *kept, PyObject *object, unsigned depth, upw_value *out);

static bool convert_items(PyObject *kept, PyObject *object, unsigned depth, upw_value *out) {
    bool is_dict = PyDict_Check(object);
    /* A copy, since converting an item may run code that changes the original. */
    PyObject *copy = keep(kept, is_dict ? PyDict_Copy(object) : PySequence_Tuple(object));
    if (!copy) return false;
    size_t count = (size_t)PyObject_Length(copy) * (is_dict ? 2 : 1), made = 0;
    PyObject *room =
        keep(kept, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof *out)));
    if (!room) return false;
    upw_value *values = count ? (upw_value *)PyByteArray_AsString(room) : NULL;
    *out = (upw_value){is_dict ? UPW_MAP : UPW_LIST, .as.list = {values, count}};
    PyObject *name, *value;
    for (Py_ssize_t at = 0; is_dict && made < count && PyDict_Next(copy, &at, &name, &value);
         made += 2)
        if (!convert(kept, name, depth, &values[made]) ||
            !convert(kept, value, depth, &values[made + 1]))
            return false;
    for (; made < count; made++)
        if (!convert(kept, PyTuple_GetItem(copy, (Py_ssize_t)made), depth, &values[made]))
            return false;
    return true;
}

static bool is_container(PyObject *object) {
    return PyDict_Check(object) || PyList_Check(object) || PyTuple_Check(object);
}

static bool convert(PyObject *kept, PyObject *object, unsigned depth, upw_value *out) {
    if (depth > MAX_DEPTH) return refuse("an option is circular, or nested too deeply");
    if (!is_scalar(object) && !is_container(object) &&
        !(object = keep(kept, PyObject_CallFunctionObjArgs(hooks.plain, object, NULL))))
        return false;
    PyObject *digits = NULL;
    if (is_scalar(object))
        return as_value_or_digits(object, out, &digits) && (!digits || keep(kept, digits));
    if (PyDict_Check(object) || PySequence_Check(object))
        return convert_items(kept, object, depth + 1, out);
    /* Any other object, such as LanceDB's Session, suits only an option that is ignored. */
    static const upw_value members[] = {{UPW_TEXT, .as.bytes = {"object", sizeof "object" - 1}},
                                        {UPW_NULL}};
    *out = (upw_value){UPW_MAP, .as.list = {members, 2}};
    return true;
}

int as_options(const char *type, PyObject *dict, void *pointer) {
    if (dict == Py_None) return 1;
    PyObject *kept = PyList_New(0);
    upw_value given;
    upw_error err;
    bool read = kept && convert(kept, dict, 0, &given) &&
                succeeded(upw_options_read(type, &given, pointer, &err), &err);
    Py_XDECREF(kept);
    return read;
}

void options_free(void *pointer) {
    upw_options_free(*(void **)pointer);
}
