/* What dividing a table needs beside its queries, which are in read.c. */
#include "native.h"

FUNCTION(route) {
    PyObject *h;
    upw_batch *rows;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_batch, &rows)) return NULL;
    size_t size = upw_batch_rows(rows) * sizeof(uint16_t);
    ITEMS buckets = {PyMem_Malloc(size)};
    if (!buckets.at) return PyErr_NoMemory();
    call c;
    if (!call_begin(&c, h) || !call_end(&c, upw_route(c.table, rows, buckets.at, &c.err)))
        return NULL;
    return PyBytes_FromStringAndSize(buckets.at, (Py_ssize_t)size);
}

FUNCTION(merge_fragments) {
    PyObject *h;
    bool eager;
    call c;
    if (!PyArg_ParseTuple(args, "OO&", &h, as_flag, &eager) || !call_begin(&c, h) ||
        !call_end(&c, upw_merge_fragments(c.table, eager, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

PyMethodDef divide_functions[] = {ENTRY(route), ENTRY(merge_fragments), {0}};
