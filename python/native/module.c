/* The module, and how errors, log messages and progress reach Python. */
#include "native.h"

#include <stdarg.h>
#include <stdatomic.h>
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

/* ---- The engine writes its progress to a meter, which Python polls ---- */

#define METER "upwell.meter"

typedef struct progress_meter {
    _Atomic uint64_t done, total;
    atomic_bool cancelled;
} progress_meter;

static bool report(void *context, uint64_t done, uint64_t total) {
    progress_meter *meter = context;
    meter->total = total;
    meter->done = done;
    return !meter->cancelled;
}

int as_progress(PyObject *meter, upw_progress *out) {
    *out = (upw_progress){report, PyCapsule_GetPointer(meter, METER)};
    return out->context != NULL;
}

static void free_meter(PyObject *capsule) {
    free(PyCapsule_GetPointer(capsule, METER));
}

FUNCTION(meter_new) {
    if (!PyArg_ParseTuple(args, "")) return NULL;
    progress_meter *meter = calloc(1, sizeof *meter);
    if (!meter) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(meter, METER, free_meter);
    if (!capsule) free(meter);
    return capsule;
}

FUNCTION(meter_poll) {
    upw_progress progress;
    int cancel = 0;
    if (!PyArg_ParseTuple(args, "O&|p", as_progress, &progress, &cancel)) return NULL;
    progress_meter *meter = progress.context;
    if (cancel) meter->cancelled = true;
    unsigned long long done = meter->done, total = meter->total;
    return Py_BuildValue("KK", done, total);
}

/* ---- The module ---- */

static bool load_hooks(void) {
    PyObject *source = PyImport_ImportModule("upwell._hooks");
    if (!source) return false;
    hooks.error = PyObject_GetAttrString(source, "error");
    hooks.plain = hooks.error ? PyObject_GetAttrString(source, "plain") : NULL;
    hooks.ticks = hooks.plain ? PyObject_GetAttrString(source, "ticks") : NULL;
    hooks.log = hooks.ticks ? PyObject_GetAttrString(source, "log") : NULL;
    Py_DECREF(source);
    return hooks.log != NULL;
}

static PyMethodDef meter_functions[] = {ENTRY(meter_new), ENTRY(meter_poll), {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "upwell._native", NULL, -1,
                                 meter_functions};

__attribute__((visibility("default"))) PyObject *PyInit__native(void);

PyObject *PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    bool ready = load_hooks() && add_handle_type(module) &&
                 PyModule_AddStringConstant(module, "VERSION", upw_version()) == 0;
    PyMethodDef *groups[] = {table_functions,
                             write_functions,
                             read_functions,
                             shape_functions,
                             arrow_functions,
                             row_functions,
                             NULL};
    for (PyMethodDef **group = groups; ready && *group; group++)
        ready = PyModule_AddFunctions(module, *group) == 0;
    if (!ready) Py_CLEAR(module);
    return module;
}
