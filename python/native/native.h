/* upwell._native: upwell.h for Python. _native.pyi gives each function's arguments.
 *
 * Every engine call that may block runs between call_begin and call_end, without the GIL. What it
 * borrows must therefore be immutable and held by the caller, so lists arrive as tuples. Options
 * arrive as dicts, and are copied. No engine thread ever takes the GIL.
 *
 * Schemas, batches, cursors, plans and progress meters are capsules. A function that returns int is
 * a PyArg_ParseTuple converter; like one that returns bool, it gives 0 with an exception set. */
#ifndef UPWELL_PYTHON_NATIVE_H
#define UPWELL_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "upwell.h"

/* ---- module.c ---- */

/* The functions of upwell._hooks. */
typedef struct python_hooks {
    PyObject *error, *plain, *log, *ctrl_c_raises;
} python_hooks;
extern python_hooks hooks;

bool succeeded(upw_status status, const upw_error *err);
bool refuse(const char *format, ...);
/* Frees the text. */
PyObject *text_result(char *text);
void forward_log(void *context, upw_log_level level, const char *message);

/* ---- table.c ---- */

typedef struct call {
    struct handle *handle;
    upw_table *table;
    PyThreadState *thread;
    bool notes_sigint;
    upw_error err;
} call;

/* Releases the GIL, and keeps the table open until call_end. `handle` may be NULL. */
bool call_begin(call *c, PyObject *handle);
/* The same for a call that is too short to be worth stopping, or that must finish. */
bool call_begin_unstoppable(call *c, PyObject *handle);
bool call_end(call *c, upw_status status);
bool add_handle_type(PyObject *module);
/* A module function that takes a handle and gives the JSON that `ask` makes. */
PyObject *describe(PyObject *args, upw_status (*ask)(upw_table *, char **, upw_error *));
/* A module function that takes a handle and the name of what `run` drops. */
PyObject *drop_named(PyObject *args, upw_status (*run)(upw_table *, const char *, upw_error *));

/* ---- stopping.c ---- */

/* Between these two, Ctrl-C and the thread's meters stop the engine. */
bool stopping_begin(call *c);
void stopping_end(const call *c);
int as_progress(PyObject *capsule, upw_progress *out);

/* ---- arguments.c ---- */

/* A C array made from a tuple, and freed with its scope. None leaves `at` NULL. */
typedef struct items {
    void *at;
    size_t count;
} items;
void items_free(items *list);
#define ITEMS __attribute__((cleanup(items_free))) items

/* Whether the object is None, or a bool, int, float, str or bytes. */
bool is_scalar(PyObject *object);
int as_value(PyObject *object, upw_value *out);
/* The same, but an integer beyond 64 bits becomes text. That is borrowed from `*digits`, which the
 * caller sets to NULL beforehand and releases afterwards. */
bool as_value_or_digits(PyObject *object, upw_value *out, PyObject **digits);
int as_values(PyObject *tuple, items *out);
int as_names(PyObject *tuple, items *out);
int as_settings(PyObject *tuple, items *out);
int as_batches(PyObject *tuple, items *out);
int as_flag(PyObject *object, bool *out);
int as_u64(PyObject *object, uint64_t *out);

/* ---- options.c ---- */

/* Has the library make one of its option structs from a dict. None gives NULL. */
int as_options(const char *type, PyObject *dict, void *pointer);
void options_free(void *pointer);
/* Declares such a struct, which is freed with its scope. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration. */
#define OPTIONS(type, name) __attribute__((cleanup(options_free))) type *name = NULL
/* Defines as_TYPE, a converter. */
#define OPTIONS_CONVERTER(type)                                                                    \
    static inline int as_##type(PyObject *dict, __typeof__(type) **out) {                          \
        return as_options(#type, dict, out);                                                       \
    }
OPTIONS_CONVERTER(upw_open_options)
OPTIONS_CONVERTER(upw_create_options)
OPTIONS_CONVERTER(upw_write_spec)
OPTIONS_CONVERTER(upw_write_options)
OPTIONS_CONVERTER(upw_merge)
OPTIONS_CONVERTER(upw_get_options)
OPTIONS_CONVERTER(upw_query)
OPTIONS_CONVERTER(upw_index)
OPTIONS_CONVERTER(upw_column_change)
OPTIONS_CONVERTER(upw_gc_options)
OPTIONS_CONVERTER(upw_repair_options)

/* ---- arrow.c ---- */

/* These take the object over, even if they fail. */
PyObject *wrap_schema(upw_schema *schema);
PyObject *wrap_batch(upw_batch *batch);
PyObject *export_cursor(upw_cursor *cursor);
/* None gives NULL. */
int as_schema(PyObject *capsule, upw_schema **out);
int as_batch(PyObject *capsule, upw_batch **out);

/* ---- rows.c ---- */

/* A dict of the first row, or the wrapped batch if a type needs pyarrow. Takes the batch over. */
PyObject *row_result(upw_batch *batch);

extern PyMethodDef table_functions[], write_functions[], read_functions[], shape_functions[],
    arrow_functions[], row_functions[], history_functions[], divide_functions[],
    stopping_functions[];

/* The signature of a module function, and its entry in a table of them. */
#define FUNCTION(name) static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *args)
#define ENTRY(name)                                                                                \
    { #name, py_##name, METH_VARARGS, NULL }

#endif
