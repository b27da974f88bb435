/* Terms in general: making and folding them, naming columns, and choosing among values. */
#include "expr/bind.h"

#include "expr/eval.h"

/* A chain such as a + b + c deepens the tree without nesting the text. */
enum { MAX_HEIGHT = 4 * UPW_MAX_FILTER_NESTING, TERMS_BETWEEN_CHECKS = 1024 };

upw_status term_list_push(binder *b, term_list *list, term *t) {
    if (list->count == list->capacity) {
        term **grown;
        list->capacity = MAX(4, 2 * list->capacity);
        TRY(TAKE(b->memory, grown, list->capacity, b->err));
        if (list->count) memcpy(grown, list->at, list->count * sizeof *grown);
        list->at = grown;
    }
    list->at[list->count++] = t;
    return UPW_OK;
}

upw_status term_check_usable(binder *b, const term *t) {
    if (t->op != OP_CONSTANT || !t->constant.months) return UPW_OK;
    return REFUSE(b, "an interval of months or years can only be added to or subtracted from a "
                     "date or timestamp");
}

upw_status term_new(binder *b, term_op op, const field *type, term *const *args, size_t count,
                    term **out) {
    term *t;
    if (++b->terms_made % TERMS_BETWEEN_CHECKS == 0) TRY(interrupt_check(b->err));
    TRY(scratch_take(b->memory, 1, sizeof *t + count * sizeof *args, &t, b->err));
    memset(t, 0, sizeof *t);
    t->op = op;
    t->position = b->position;
    t->type = type;
    t->args = (term **)(t + 1);
    t->arg_count = (uint32_t)count;
    t->weight = 1;
    for (size_t i = 0; i < count; i++) {
        TRY(term_check_usable(b, args[i]));
        t->args[i] = args[i];
        t->height = MAX(t->height, args[i]->height + 1);
        t->weight += args[i]->weight;
    }
    if (t->height > MAX_HEIGHT)
        return FAIL(b->err, UPW_LIMIT, "more than %d operators are applied one to another",
                    MAX_HEIGHT);
    if (t->weight > b->max_weight)
        return FAIL(b->err, UPW_LIMIT, "the expression repeats its parts too many times");
    *out = t;
    return UPW_OK;
}

upw_status bind_constant(binder *b, const field *type, datum value, term **out) {
    TRY(term_new(b, OP_CONSTANT, type, NULL, 0, out));
    (*out)->constant.value = value;
    return UPW_OK;
}

upw_status bind_null(binder *b, const field *type, term **out) {
    TRY(term_new(b, OP_CONSTANT, type, NULL, 0, out));
    (*out)->constant.is_null = true;
    return UPW_OK;
}

upw_status term_compute(binder *b, term **t) {
    const term *whole = *t;
    for (size_t i = 0; i < whole->arg_count; i++)
        if (whole->args[i]->op != OP_CONSTANT) return UPW_OK;
    scratch passing = {0};
    evaluation run = {.count = 1,
                      .capacity = 1,
                      .run_memory = &passing,
                      .chunk_memory = b->memory,
                      .err = b->err};
    chunk_rows known = {{1}};
    datum value = {0};
    upw_status rc = eval_values(&run, whole, &known, &value);
    scratch_free(&passing);
    TRY(rc);
    TRY(bind_constant(b, whole->type, value, t));
    (*t)->constant.is_null = !rows_any(&known);
    return UPW_OK;
}

upw_status term_fold(binder *b, term **t) {
    upw_status rc = term_compute(b, t);
    return rc == UPW_INVALID ? UPW_OK : rc;
}

upw_status bind_call(binder *b, row_function *function, int64_t option, const field *type,
                     term *const *args, size_t count, term **out) {
    return bind_call_with(b, function, option, NULL, type, args, count, out);
}

upw_status bind_call_with(binder *b, row_function *function, int64_t option, const void *state,
                          const field *type, term *const *args, size_t count, term **out) {
    ASSERT(count >= 1 && count <= MAX_CALL_ARGS);
    for (size_t i = 0; i < count; i++)
        if (term_is_null(args[i]) || term_kind(args[i]) == KIND_NULL)
            return bind_null(b, type, out);
    TRY(term_new(b, OP_CALL, type, args, count, out));
    (*out)->call.function = function;
    (*out)->call.option = option;
    (*out)->call.state = state;
    return term_fold(b, out);
}

upw_status bind_container(binder *b, const field *type, term *const *args, term *const *written,
                          size_t count, term **out) {
    term *t, **kept;
    TRY(term_new(b, OP_CONTAINER, type, args, count, &t));
    kept = t->args;
    TRY(term_fold(b, &t));
    if (t->op == OP_CONSTANT && count) { /* For bind_adapt, which reads the items again. */
        t->args = memcpy(kept, written, count * sizeof *kept);
        t->arg_count = (uint32_t)count;
    }
    *out = t;
    return UPW_OK;
}

static upw_status note_column(binder *b, uint32_t position) {
    size_t at = b->column_count;
    while (at > 0 && b->columns[at - 1] > position) at--;
    if (at > 0 && b->columns[at - 1] == position) return UPW_OK;
    if (b->column_count == b->column_capacity) {
        uint32_t *grown;
        b->column_capacity = MAX(4, 2 * b->column_capacity);
        TRY(TAKE(b->memory, grown, b->column_capacity, b->err));
        if (b->column_count) memcpy(grown, b->columns, b->column_count * sizeof *grown);
        b->columns = grown;
    }
    memmove(b->columns + at + 1, b->columns + at, (b->column_count++ - at) * sizeof *b->columns);
    b->columns[at] = position;
    return UPW_OK;
}

static upw_status choose_side(binder *b, const char *name, int *side) {
    const schema *source = b->input->source;
    size_t index;
    *side = source && field_resolve_child(&source->root, name, &index, NULL) == UPW_OK;
    if (*side && field_resolve_child(&b->input->schema->root, name, &index, NULL) == UPW_OK)
        return REFUSE(b, "'%s' is ambiguous: write target.%s or source.%s", name, name, name);
    return UPW_OK;
}

upw_status bind_column(binder *b, int side, const char *name, term **out) {
    if (side < 0) TRY(choose_side(b, name, &side));
    const field *target = &b->input->schema->root, *root = side ? &b->input->source->root : target;
    size_t index;
    TRY(field_resolve_child(root, name, &index, b->err));
    TRY(term_new(b, OP_COLUMN, &root->children[index], NULL, 0, out));
    (*out)->index = (uint32_t)(index + (side ? target->child_count : 0));
    (*out)->stored = true;
    return note_column(b, (*out)->index);
}

upw_status bind_field(binder *b, term *parent, const char *name, term **out) {
    if (parent->type->type != TYPE_STRUCT)
        return REFUSE(b, "%s has no field '%s', since it is not a struct",
                      field_type_name(parent->type).text, name);
    size_t index;
    TRY(field_resolve_child(parent->type, name, &index, b->err));
    TRY(term_new(b, OP_FIELD, &parent->type->children[index], &parent, 1, out));
    (*out)->index = (uint32_t)index;
    (*out)->stored = parent->stored;
    return term_fold(b, out);
}

/* Whether a constant is also a value of the type, so that COALESCE(x, 0) keeps the type of x. */
static bool constant_fits(const term *t, const field *type) {
    datum_kind kind = kind_of(type), own = term_kind(t);
    if (t->constant.is_null || kind == KIND_NULL || kind_is_nested(kind)) return false;
    if (kind_is_bytes(kind)) return kind == own && type->type != TYPE_FIXED_BINARY;
    if (is_wall_time(type) && field_has_local_zone(t->type)) return false;
    if (kind != own && !(kind == KIND_REAL && own == KIND_EXACT)) return false;
    key_range equal = keys_equal_to(type, t->type, &t->constant.value);
    if (equal.high.side != CUT_AFTER) return false;
    if (!type_is_decimal(type->type)) return true;
    int128 least, greatest;
    exact_bounds(type, &least, &greatest);
    return equal.low.key.exact >= least && equal.low.key.exact <= greatest;
}

upw_status bind_common_type(binder *b, term **terms, size_t count, const field **type) {
    *type = plain_type(TYPE_NULL);
    for (size_t i = 0; i < count; i++)
        if (terms[i]->op != OP_CONSTANT) TRY(wider_type(b, *type, terms[i]->type, type));
    const field *varying = *type, *for_text = varying;
    /* Among constants alone, text is read as a number if there is one: callers give a decimal or a
     * long integer as text. */
    for (size_t i = 0; i < count && for_text->type == TYPE_NULL; i++)
        if (kind_is_number(term_kind(terms[i]))) for_text = terms[i]->type;
    for (size_t i = 0; i < count; i++) {
        if (terms[i]->op != OP_CONSTANT) continue;
        if (i % TERMS_BETWEEN_CHECKS == TERMS_BETWEEN_CHECKS - 1) TRY(interrupt_check(b->err));
        TRY(bind_adapt(b, &terms[i], term_kind(terms[i]) == KIND_TEXT ? for_text : varying));
        if (!constant_fits(terms[i], varying)) TRY(wider_type(b, *type, terms[i]->type, type));
    }
    for (size_t i = 0; i < count; i++) TRY(bind_cast(b, terms[i], *type, false, &terms[i]));
    return UPW_OK;
}

upw_status bind_case(binder *b, term **parts, size_t count, term **out) {
    term **values;
    size_t branches = count / 2;
    TRY(TAKE(b->memory, values, branches + 1, b->err));
    for (size_t i = 0; i < branches; i++) {
        TRY(bind_condition(b, &parts[2 * i]));
        values[i] = parts[2 * i + 1];
    }
    values[branches] = parts[count - 1];
    const field *type;
    TRY(bind_common_type(b, values, branches + 1, &type));
    for (size_t i = 0; i < branches; i++) parts[2 * i + 1] = values[i];
    parts[count - 1] = values[branches];
    TRY(term_new(b, OP_CASE, type, parts, count, out));
    return term_fold(b, out);
}

upw_status bind_choice(binder *b, term_op op, unsigned when, term **args, size_t count,
                       term **out) {
    const field *type;
    ordering order = {0};
    TRY(bind_common_type(b, args, count, &type));
    if (op == OP_EXTREME && !ordering_between(type, type, &order))
        return REFUSE(b, "values of %s have no order", field_type_name(type).text);
    TRY(term_new(b, op, type, args, count, out));
    (*out)->compare.order = order;
    (*out)->compare.when = when;
    return term_fold(b, out);
}
