#include "query/plan.h"

#include "arrow/utf8.h"

enum { DEFAULT_SEARCH_LIMIT = 10, DEFAULT_BATCH_ROWS = 65536 };

static const field extra_fields[EXTRA_KINDS] = {
    {.name = "_distance", .id = NO_FIELD_ID, .type = TYPE_FLOAT32, .nullable = true},
    {.name = "_score", .id = NO_FIELD_ID, .type = TYPE_FLOAT32, .nullable = true},
    {.name = "_relevance_score", .id = NO_FIELD_ID, .type = TYPE_FLOAT32, .nullable = true},
    {.name = "query_index", .id = NO_FIELD_ID, .type = TYPE_INT32},
    {.name = "_rowoffset", .id = NO_FIELD_ID, .type = TYPE_UINT64, .nullable = true},
    {.name = "_rowid", .id = NO_FIELD_ID, .type = TYPE_UINT64, .nullable = true},
    {.name = "upwell.part", .id = NO_FIELD_ID, .type = TYPE_FIXED_BINARY, .size = PART_TAG_BYTES},
};

upw_status require_list(const void *list, size_t count, const char *name, upw_error *err) {
    if (list || count == 0) return UPW_OK;
    return FAIL(err, UPW_INVALID, "`%s` is NULL, but its count is %zu", name, count);
}

upw_status resolve_column(const catalog *c, const char *name, size_t *position, upw_error *err) {
    if (!name) return FAIL(err, UPW_INVALID, "a column's name is NULL");
    return field_resolve_child(&c->schema->root, name, position, err);
}

upw_status result_schema_new(const catalog *c, schema **out, upw_error *err) {
    schema *s;
    TRY(schema_new(&s, err));
    upw_status rc = metadata_copy(&c->schema->root.meta, &s->root.meta, err);
    if (rc == UPW_OK)
        *out = s;
    else
        schema_unref(s);
    return rc;
}

upw_status result_schema_add(schema *s, const field *f, const char *name, upw_error *err) {
    field renamed = *f, copy;
    if (name) renamed.name = (char *)name;
    if (field_child_named(&s->root, renamed.name) >= 0)
        return FAIL(err, UPW_INVALID, "the result would have two columns named '%s'", renamed.name);
    if (s->root.child_count == UPW_MAX_FIELDS)
        return FAIL(err, UPW_LIMIT, "a result has at most %d columns", UPW_MAX_FIELDS);
    TRY(field_copy(&renamed, &copy, err));
    return field_add_child(&s->root, &copy, err);
}

/* ---- Inputs ---- */

const field *extra_field(extra_kind kind) {
    return &extra_fields[kind];
}

const field *plan_input_field(const plan *p, size_t input) {
    const catalog *c = p->snapshot->catalog;
    size_t columns = catalog_column_count(c);
    return input < columns ? catalog_column(c, input) : &extra_fields[p->extras[input - columns]];
}

const field *plan_operand_field(const plan *p, const operand *o) {
    return o->computed ? expr_field(o->computed) : plan_input_field(p, o->input);
}

static bool selects(const catalog *c, const upw_query *q, extra_kind kind) {
    const char *name = extra_fields[kind].name;
    for (size_t i = 0; i < q->select_count; i++)
        if (q->select[i] && strcmp(q->select[i], name) == 0)
            return field_child_named(&c->schema->root, name) < 0;
    return false;
}

static upw_status choose_extras(plan *p, const upw_query *q, bool by_offset, upw_error *err) {
    const catalog *c = p->snapshot->catalog;
    if (q->near || q->text)
        p->extras[p->extra_count++] = !q->text   ? EXTRA_DISTANCE
                                      : !q->near ? EXTRA_SCORE
                                                 : EXTRA_RELEVANCE;
    if (q->near && q->near->vector_count > 1) p->extras[p->extra_count++] = EXTRA_QUERY_INDEX;
    if (by_offset && selects(c, q, EXTRA_ROW_OFFSET))
        p->extras[p->extra_count++] = EXTRA_ROW_OFFSET;
    if (!q->with_row_id && !selects(c, q, EXTRA_ROW_ID)) return UPW_OK;
    p->extras[p->extra_count++] = EXTRA_ROW_ID;
    return require_base_tier(c, q->tiers, "with_row_id", err);
}

static upw_status resolve_input(const plan *p, const char *name, size_t *input, upw_error *err) {
    const catalog *c = p->snapshot->catalog;
    for (*input = catalog_column_count(c); name && *input < plan_input_count(p); ++*input)
        if (strcmp(name, plan_input_field(p, *input)->name) == 0) return UPW_OK;
    return resolve_column(c, name, input, err);
}

static upw_status make_input_schema(plan *p, upw_error *err) {
    const catalog *c = p->snapshot->catalog;
    if (p->inputs) return UPW_OK;
    if (p->extra_count == 0) {
        p->inputs = schema_ref(c->schema);
        return UPW_OK;
    }
    TRY(schema_copy(c->schema, &p->inputs, err));
    for (size_t i = 0; i < p->extra_count; i++)
        TRY(result_schema_add(p->inputs, &extra_fields[p->extras[i]], NULL, err));
    return UPW_OK;
}

/* ---- Expressions ---- */

static upw_status compile_where(plan *p, const upw_query *q, env *clock, upw_error *err) {
    if (!q->where) {
        if (q->parameter_count == 0) return UPW_OK;
        return FAIL(err, UPW_INVALID, "parameters were given, but no filter to use them");
    }
    expr_input input = {.text = q->where,
                        .params = q->parameters,
                        .param_count = q->parameter_count,
                        .schema = p->snapshot->catalog->schema,
                        .clock = clock};
    if (!q->postfilter || !(q->near || q->text))
        return expr_compile_filter(&input, &p->filter, err);
    TRY(make_input_schema(p, err));
    input.schema = p->inputs;
    return expr_compile_filter(&input, &p->postfilter, err);
}

static upw_status compile_computed(plan *p, const upw_query *q, env *clock, upw_error *err) {
    for (size_t i = 0; i < q->computed_count; i++) {
        const upw_setting *each = &q->computed[i];
        if (!each->key || !each->key[0] || !each->value || !utf8_is_valid(slice_of_text(each->key)))
            return FAIL(err, UPW_INVALID,
                        "computed column %zu needs a name in UTF-8 and an expression", i);
        TRY(make_input_schema(p, err));
        TRY(VEC_RESERVE(p->computed, 1, err));
        expr_input input = {.text = each->value, .schema = p->inputs, .clock = clock};
        upw_status rc = expr_compile_value(&input, NULL, &p->computed.at[i], err);
        if (rc != UPW_OK) {
            error_prefix(err, "computed column '%s'", each->key);
            return rc;
        }
        p->computed.count++;
    }
    return UPW_OK;
}

/* ---- The result ---- */

static upw_status add_output(plan *p, operand o, const char *name, upw_error *err) {
    TRY(result_schema_add(p->schema, plan_operand_field(p, &o), name, err));
    return VEC_PUSH(p->outputs, o, err);
}

static bool outputs_input(const plan *p, size_t input) {
    for (size_t i = 0; i < p->outputs.count; i++)
        if (!p->outputs.at[i].computed && p->outputs.at[i].input == input) return true;
    return false;
}

static upw_status choose_outputs(plan *p, const upw_query *q, upw_error *err) {
    const catalog *c = p->snapshot->catalog;
    size_t columns = catalog_column_count(c);
    if (q->select_count || q->computed_count) {
        TRY(result_schema_new(c, &p->schema, err));
    } else {
        for (size_t i = 0; i < columns; i++) TRY(VEC_PUSH(p->outputs, (operand){.input = i}, err));
        if (p->extra_count)
            TRY(schema_copy(c->schema, &p->schema, err));
        else
            p->schema = schema_ref(c->schema);
    }
    for (size_t i = 0; i < q->select_count; i++) {
        operand o = {0};
        TRY(resolve_input(p, q->select[i], &o.input, err));
        TRY(add_output(p, o, NULL, err));
    }
    for (size_t i = 0; i < q->computed_count; i++)
        TRY(add_output(p, (operand){.computed = p->computed.at[i]}, q->computed[i].key, err));
    for (size_t input = columns; input < plan_input_count(p); input++)
        if (!outputs_input(p, input)) TRY(add_output(p, (operand){.input = input}, NULL, err));
    return UPW_OK;
}

static upw_status choose_order(plan *p, const upw_query *q, upw_error *err) {
    for (size_t i = 0; i < q->order_by_count; i++) {
        const upw_order *by = &q->order_by[i];
        operand o = {.descending = by->descending, .nulls_first = by->nulls_first};
        for (size_t c = 0; by->column && c < q->computed_count; c++)
            if (strcmp(by->column, q->computed[c].key) == 0) o.computed = p->computed.at[c];
        if (!o.computed) TRY(resolve_input(p, by->column, &o.input, err));
        TRY(VEC_PUSH(p->order, o, err));
    }
    return UPW_OK;
}

upw_status plan_init(plan *p, const snapshot *s, const upw_query *query, env *clock, bool by_offset,
                     upw_error *err) {
    *p = (plan){.snapshot = snapshot_ref(s), .offset = query->offset, .limit = query->limit};
    if (!query->limit && !query->has_limit)
        p->limit = query->near || query->text ? DEFAULT_SEARCH_LIMIT : UINT64_MAX;
    p->batch_rows =
        query->batch_rows ? MIN(query->batch_rows, UPW_MAX_BATCH_ROWS) : DEFAULT_BATCH_ROWS;
    TRY(require_list(query->parameters, query->parameter_count, "parameters", err));
    TRY(require_list(query->select, query->select_count, "select", err));
    TRY(require_list(query->computed, query->computed_count, "computed", err));
    TRY(require_list(query->order_by, query->order_by_count, "order_by", err));
    TRY(choose_extras(p, query, by_offset, err));
    TRY(compile_where(p, query, clock, err));
    TRY(compile_computed(p, query, clock, err));
    TRY(choose_outputs(p, query, err));
    return choose_order(p, query, err);
}

void plan_free(plan *p) {
    for (size_t i = 0; i < p->computed.count; i++) expr_free(p->computed.at[i]);
    mem_free(p->computed.at);
    mem_free(p->outputs.at);
    mem_free(p->order.at);
    expr_free(p->filter);
    expr_free(p->postfilter);
    schema_unref(p->inputs);
    schema_unref(p->schema);
    snapshot_unref(p->snapshot);
    *p = (plan){0};
}
