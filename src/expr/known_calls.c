#include "expr/known_calls.h"

#include <stdatomic.h>

#include "arrow/extension.h"
#include "arrow/type_text.h"

static const char sample_columns[] = "j json, l list<int64>";
static const char *const samples[KNOWN_CALLS] = {
    [CALL_JSON_GET] = "json_get(j, 'k')",
    [CALL_JSON_GET_STRING] = "json_get_string(j, 'k')",
    [CALL_JSON_GET_INT] = "json_get_int(j, 'k')",
    [CALL_JSON_GET_FLOAT] = "json_get_float(j, 'k')",
    [CALL_JSON_GET_BOOL] = "json_get_bool(j, 'k')",
    [CALL_JSON_EXTRACT] = "json_extract(j, '$.k')",
    [CALL_STARTS_WITH] = "starts_with(json_get_string(j, 'k'), 'a')",
    [CALL_ARRAY_HAS] = "array_has(l, 1)",
    [CALL_ARRAY_HAS_ANY] = "array_has_any(l, [1, 2])",
    [CALL_ARRAY_HAS_ALL] = "array_has_all(l, [1, 2])",
};

/* Threads that race to prepare them all store the same values. */
static struct {
    _Atomic(row_function *) function;
    _Atomic int64_t option;
    _Atomic type_id result;
} signatures[KNOWN_CALLS];
static atomic_bool prepared;

upw_status known_calls_prepare(upw_error *err) {
    if (LIKELY(prepared)) return UPW_OK;
    upw_status rc;
    schema *columns;
    TRY(schema_parse(sample_columns, &columns, err));
    CHECK(field_take_form(&columns->root, FORM_STORED, err));
    for (size_t i = 0; i < KNOWN_CALLS; i++) {
        expr *e;
        CHECK(expr_compile_value(&(expr_input){samples[i], .schema = columns}, NULL, &e, err));
        ASSERT(e->root->op == OP_CALL && e->root->arg_count == 2);
        signatures[i].function = e->root->call.function;
        signatures[i].option = e->root->call.option;
        signatures[i].result = e->root->type->type;
        expr_free(e);
    }
    prepared = true;
done:
    schema_unref(columns);
    return rc;
}

bool term_is_call(const term *t, known_call which) {
    return t->op == OP_CALL && t->call.function == signatures[which].function &&
           t->call.option == signatures[which].option && t->type->type == signatures[which].result;
}
