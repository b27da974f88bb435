#include "support/placed_table.h"

#include <stdio.h>

placed_table placed_create(const char *columns, const upw_write_spec *spec) {
    static unsigned made;
    placed_table p = {0};
    snprintf(p.uri, sizeof p.uri, "memory://placed-%u", made++);
    upw_schema *s;
    upw_create_options create = {sizeof create, .spec = spec};
    OK(upw_schema_parse(columns, &s, &test_err));
    OK(store_open(p.uri, env_system(), &p.store, &test_err));
    OK(upw_create(p.uri, s, &create, MANUAL, &p.t, &test_err));
    OK(upw_open(p.uri, MANUAL, &p.other, &test_err));
    upw_schema_free(s);
    return p;
}

void placed_move(placed_table *p, row_location to) {
    upw_table *writer = p->t;
    switch (to) {
    case IN_WAL:
        OK(upw_close(writer, &test_err));
        OK(upw_open(p->uri, MANUAL, &p->t, &test_err));
        break;
    case IN_OTHER_HANDLE:
        OK(upw_close_writers(writer, &test_err));
        p->t = p->other;
        p->other = writer;
        break;
    case IN_SSTABLE: OK(upw_flush(writer, &test_err)); break;
    case IN_BASE: OK(upw_checkpoint(writer, &test_err)); break;
    default: break;
    }
}

void placed_close(placed_table *p) {
    OK(upw_close(p->t, &test_err));
    OK(upw_close(p->other, &test_err));
    store_unref(p->store);
}

uint64_t placed_version(const placed_table *p) {
    uint64_t version;
    OK(upw_table_version(p->t, &version, &test_err));
    return version;
}

upw_status add_columns_text(upw_table *t, const char *parent, const char *columns) {
    upw_schema *s;
    OK(upw_schema_parse(columns, &s, &test_err));
    upw_status rc = upw_add_columns(t, parent, s, &test_err);
    upw_schema_free(s);
    return rc;
}

void create_index_on(upw_table *t, upw_index_type type, const char *column_name) {
    OK(upw_create_index(t, &(upw_index){sizeof(upw_index), type, column_name}, &test_err));
}
