/* The module, and how errors and log messages reach Python. */
#include "native.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

python_hooks hooks;

/* A message may have been cut in the middle of a character. */
static PyObject *lenient_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static bool raise_error(upw_status status, PyObject *message) {
    PyObject *error = PyObject_CallFunction(hooks.error, "sN", upw_status_name(status), message);
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}

bool succeeded(upw_status status, const upw_error *err) {
    return status == UPW_OK || raise_error(status, lenient_text(err->message));
}

bool refuse(const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    return raise_error(UPW_INVALID, message);
}

PyObject *text_result(char *text) {
    PyObject *result = lenient_text(text);
    upw_free(text);
    return result;
}

/* ---- Log messages wait for the main thread ---- */

typedef struct log_entry {
    upw_log_level level;
    char message[];
} log_entry;

static int deliver_log(void *pending) {
    log_entry *entry = pending;
    PyObject *result =
        PyObject_CallFunction(hooks.log, "iN", entry->level, lenient_text(entry->message));
    free(entry);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

void forward_log(void *Py_UNUSED(context), upw_log_level level, const char *message) {
    size_t size = strlen(message) + 1;
    log_entry *entry = malloc(sizeof *entry + size);
    if (!entry) return;
    entry->level = level;
    memcpy(entry->message, message, size);
    if (!Py_IsInitialized() || Py_AddPendingCall(deliver_log, entry) != 0) free(entry);
}

/* ---- The module ---- */

static bool load_hooks(void) {
    PyObject *source = PyImport_ImportModule("upwell._hooks");
    if (!source) return false;
    hooks.error = PyObject_GetAttrString(source, "error");
    hooks.plain = hooks.error ? PyObject_GetAttrString(source, "plain") : NULL;
    hooks.log = hooks.plain ? PyObject_GetAttrString(source, "log") : NULL;
    hooks.ctrl_c_raises = hooks.log ? PyObject_GetAttrString(source, "ctrl_c_raises") : NULL;
    Py_DECREF(source);
    return hooks.ctrl_c_raises != NULL;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "upwell._native", NULL, -1,
                                 stopping_functions};

__attribute__((visibility("default"))) PyObject *PyInit__native(void);

PyObject *PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    bool ready = load_hooks() && add_handle_type(module) &&
                 PyModule_AddStringConstant(module, "VERSION", upw_version()) == 0;
    PyMethodDef *groups[] = {table_functions,   write_functions,  read_functions,
                             shape_functions,   arrow_functions,  row_functions,
                             history_functions, divide_functions, NULL};
    for (PyMethodDef **group = groups; ready && *group; group++)
        ready = PyModule_AddFunctions(module, *group) == 0;
    if (!ready) Py_CLEAR(module);
    return module;
}
