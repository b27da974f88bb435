/* The public face of catalog/reconcile.h. */
#include <inttypes.h>

#include "api/arguments.h"
#include "api/handles.h"
#include "arrow/conform.h"
#include "expr/expr.h"
#include "lance/fields.h"
#include "table/table.h"

struct upw_plan {
    catalog *catalog;
    read_plan plan;
    schema *columns;
    store_path path;
};

void upw_plan_free(upw_plan *plan) {
    if (!plan) return;
    catalog_unref(plan->catalog);
    read_plan_free(&plan->plan);
    schema_unref(plan->columns);
    mem_free(plan);
}

static upw_status add_copy(field *parent, const field *f, upw_error *err) {
    field copy;
    TRY(field_copy(f, &copy, err));
    return field_add_child(parent, &copy, err);
}

/* Leaves in the plan's source only the columns that the table still has, and lists them. */
static upw_status list_columns(upw_plan *p, const schema *stored, upw_error *err) {
    field *source = &p->plan.source->root;
    for (size_t i = source->child_count; i > 0; i--)
        if (field_child_with_id(&p->plan.read->root, source->children[i - 1].id) < 0)
            field_remove_child(source, i - 1);
    TRY(schema_copy(p->plan.source, &p->columns, err));
    if (p->plan.tombstone_column < 0) return UPW_OK;
    TRY(add_copy(&p->columns->root, &stored->root.children[p->plan.tombstone_column], err));
    p->plan.tombstone_column = (ptrdiff_t)source->child_count;
    return UPW_OK;
}

static upw_status make(table *t, const snapshot *s, row_source source, const char *path,
                       upw_plan **out, upw_error *err) {
    upw_plan *p;
    TRY(NEW(p, 1, err));
    p->catalog = catalog_ref(s->catalog);
    p->path = store_join("", "%s", path);
    upw_status rc = read_plan_make(&t->res.history, s->catalog, &source, &p->plan, err);
    if (rc == UPW_OK) rc = list_columns(p, source.schema, err);
    if (rc == UPW_OK)
        *out = p;
    else
        upw_plan_free(p);
    return rc;
}

static const manifest *find_generation(const snapshot *s, lance_uuid id, uint64_t generation) {
    for (size_t i = 0; i < s->shards.count; i++) {
        view_range r = s->shards.at[i].views;
        for (uint32_t at = r.first; at < r.end && lance_uuid_equal(s->shards.at[i].id, id); at++)
            if (s->views.at[at].segment->number == generation)
                return s->views.at[at].segment->dataset;
    }
    return NULL;
}

upw_status upw_plan_generation(upw_table *t, const char *shard_id, uint64_t generation,
                               upw_plan **out, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    REQUIRE(shard_id, err);
    REQUIRE(out, err);
    lance_uuid id;
    if (!lance_uuid_parse(shard_id, &id)) return FAIL(err, UPW_INVALID, "`shard_id` is not a UUID");
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    const manifest *dataset = find_generation(s, id, generation);
    upw_status rc = dataset ? make(t, s, source_of_sstable(dataset), dataset->root, out, err)
                            : FAIL(err, UPW_NOT_FOUND,
                                   "shard %s has no uncompacted SSTable of generation %" PRIu64,
                                   shard_id, generation);
    snapshot_unref(s);
    return rc;
}

upw_status upw_plan_source(upw_table *t, const upw_schema *source, upw_plan **out, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    REQUIRE(source, err);
    REQUIRE(out, err);
    const schema *stored = schema_inside(source);
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    upw_status rc =
        make(t, s, (row_source){stored, metadata_number(&stored->root.meta, BASE_VERSION_KEY)}, "",
             out, err);
    snapshot_unref(s);
    return rc;
}

const char *upw_plan_path(const upw_plan *plan) {
    return plan ? plan->path.text : "";
}

const upw_schema *upw_plan_columns(const upw_plan *plan) {
    return plan ? schema_outside(plan->columns) : NULL;
}

/* Whether each name in the table's field leads to the same values in the source's. */
static bool fields_read_alike(const field *wanted, const field *stored) {
    if (wanted->id != stored->id || !field_same_type(wanted, stored)) return false;
    for (size_t i = 0; field_lists_children(wanted) && i < wanted->child_count; i++)
        if (!fields_read_alike(&wanted->children[i], &stored->children[i])) return false;
    return true;
}

upw_status upw_plan_can_filter(const upw_plan *plan, const char *where, const upw_value *parameters,
                               size_t parameter_count, bool *out, upw_error *err) {
    REQUIRE(plan, err);
    REQUIRE(where, err);
    REQUIRE(out, err);
    if (parameter_count) REQUIRE(parameters, err);
    expr *filter;
    TRY(expr_compile_filter(
        &(expr_input){where, parameters, parameter_count, plan->catalog->schema}, &filter, err));
    size_t count;
    const uint32_t *used = expr_columns(filter, &count);
    const field *source = &plan->plan.source->root;
    *out = true;
    for (size_t i = 0; i < count && *out; i++) {
        const field *wanted = &plan->plan.read->root.children[used[i]];
        ptrdiff_t at = field_child_named(source, wanted->name);
        *out = at >= 0 && fields_read_alike(wanted, &source->children[at]);
    }
    expr_free(filter);
    return UPW_OK;
}

upw_status upw_plan_apply(const upw_plan *plan, const upw_batch *rows, upw_batch **out,
                          upw_error *err) {
    REQUIRE(plan, err);
    REQUIRE(rows, err);
    REQUIRE(out, err);
    array *stored, *rebuilt;
    TRY(conform_batch(&rows->schema->root, rows->rows, &plan->columns->root, CONFORM_ALLOW_ABSENT,
                      NULL, &stored, err));
    upw_status rc = read_plan_apply(&plan->plan, stored, &rebuilt, err);
    array_unref(stored);
    return rc == UPW_OK ? batch_wrap_shown(plan->catalog->fresh_schema, rebuilt, out, err) : rc;
}
