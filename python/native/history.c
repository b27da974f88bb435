/* The base table's versions and tags. */
#include "native.h"

FUNCTION(list_versions) {
    return describe(args, upw_list_versions);
}

FUNCTION(list_tags) {
    return describe(args, upw_list_tags);
}

FUNCTION(set_tag) {
    PyObject *h;
    const char *name;
    uint64_t version, checked_out;
    int move;
    call c;
    if (!PyArg_ParseTuple(args, "OsO&O&p", &h, &name, as_u64, &version, as_u64, &checked_out,
                          &move) ||
        !call_begin(&c, h) ||
        !call_end(&c, upw_set_tag(c.table, name, version, checked_out, move, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

FUNCTION(drop_tag) {
    return drop_named(args, upw_drop_tag);
}

FUNCTION(restore) {
    PyObject *h;
    const char *tag;
    uint64_t version, checked_out;
    call c;
    if (!PyArg_ParseTuple(args, "OO&zO&", &h, as_u64, &version, &tag, as_u64, &checked_out) ||
        !call_begin(&c, h) ||
        !call_end(&c, upw_restore(c.table, version, tag, checked_out, NULL, &c.err)))
        return NULL;
    Py_RETURN_NONE;
}

PyMethodDef history_functions[] = {ENTRY(list_versions), ENTRY(list_tags), ENTRY(set_tag),
                                   ENTRY(drop_tag),      ENTRY(restore),   {0}};
