#include "support/actor.h"

#include "api/handles.h"
#include "write/create.h"

upw_status table_create(store *st, env *e, const schema *columns, const upw_create_options *options,
                        upw_error *err) {
    creation *cr;
    upw_open_options opening = {sizeof opening, .manual_maintenance = true, .threads = 1};
    TRY(creation_begin(st, e, columns, options, &opening, &cr, err));
    upw_status rc = creation_commit(cr, NULL, err);
    creation_free(cr);
    return rc;
}

upw_status sim_create_table(sim_disk *disk, const upw_schema *columns,
                            const upw_create_options *options) {
    store *st;
    TRY(sim_open(disk, &st, &test_err));
    upw_status rc = table_create(st, sim_env(disk), schema_inside(columns), options, &test_err);
    store_unref(st);
    return rc;
}

upw_status actor_open(sim_disk *disk, upw_open_options options, actor *out) {
    options.struct_size = sizeof options;
    options.threads = 1;
    *out = (actor){0};
    TRY(sim_open(disk, &out->store, &test_err));
    upw_status rc = table_open(out->store, sim_env(disk), &options, &out->table, &test_err);
    if (rc != UPW_OK) actor_close(out);
    return rc;
}

upw_status actor_close(actor *a) {
    upw_status rc = upw_close(a->table, &test_err);
    store_unref(a->store);
    *a = (actor){0};
    return rc;
}

void actor_kill(actor *a) {
    sim_kill(a->store);
    actor_close(a);
}

void sim_advance(sim_disk *disk, int64_t ns) {
    sim_env(disk)->sleep_ns(sim_env(disk), ns);
}

upw_status collect_all_garbage(upw_table *t, upw_error *err) {
    upw_gc_options options = {sizeof options, .retention_seconds = -1};
    return upw_gc(t, &options, NULL, err);
}
