/* An expression notices an interrupt inside one value, and while it is compiled.
 *
 * Nothing here is timed. Each expression has one row of a few megabytes, and must ask the interrupt
 * several times on its way through; told to stop at any of those, it must fail at once. */
#include "arrow/type_text.h"
#include "arrow/value.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "expr/expr.h"
#include "support/check.h"

enum { TEXT_BYTES = 2 << 20, ITEMS = 1 << 19, MIN_ASKS = 7 };

static schema *table;
static array *row[6];

static void set_text(size_t column, const char *start, const char *piece, size_t size,
                     const char *end) {
    bytes text = {0};
    builder b;
    OK(bytes_append(&text, start, strlen(start), &test_err));
    while (text.size < size) OK(bytes_append(&text, piece, strlen(piece), &test_err));
    OK(bytes_append(&text, end, strlen(end), &test_err));
    upw_value value = value_of_text(bytes_slice(&text));
    OK(builder_init(&b, &table->root.children[column], &test_err));
    OK(builder_conclude(&b, value_append(&b, &value, &test_err), &row[column], &test_err));
    bytes_free(&text);
}

static void make_table(void) {
    OK(schema_parse("s string, accents string, words string, j string, n string, l list<int32>",
                    &table, &test_err));
    set_text(0, "", "a", TEXT_BYTES, "");
    set_text(1, "", "é ", TEXT_BYTES, "");
    set_text(2, "", "ab ", 1000, "");
    set_text(3, "[", "[1],", TEXT_BYTES / 2, "1]");
    set_text(4, "", "1", 1, "");
    builder b;
    OK(builder_init(&b, &table->root.children[5], &test_err));
    for (int32_t i = 0; i < ITEMS; i++) OK(builder_append_dense(b.children, &i, 1, &test_err));
    OK(builder_conclude(&b, builder_close_row(&b, &test_err), &row[5], &test_err));
}

typedef struct asker {
    size_t asks, stop_at;
} asker;

static bool count_ask(void *context) {
    asker *a = context;
    return ++a->asks >= a->stop_at;
}

static upw_status evaluate(expr_input input) {
    expr *e = NULL;
    array *values = NULL;
    input.schema = table;
    upw_status rc = expr_compile_value(&input, NULL, &e, &test_err);
    if (rc == UPW_OK) rc = expr_evaluate(e, row, 1, NULL, &values, &test_err);
    array_unref(values);
    expr_free(e);
    return rc;
}

static void expect_stops(expr_input input) {
    for (size_t stop_at = 1; stop_at <= MIN_ASKS; stop_at += 3) {
        asker a = {.stop_at = stop_at};
        interrupt_swap((upw_interrupt){count_ask, &a});
        upw_status rc = evaluate(input);
        interrupt_swap((upw_interrupt){0});
        if (rc != UPW_CANCELLED || a.asks != stop_at)
            fail_msg("%.60s, told to stop at ask %zu, gave status %d after %zu", input.text,
                     stop_at, rc, a.asks);
    }
}

static void one_long_value_can_be_interrupted(void **state) {
    (void)state;
    static const char *const expressions[] = {
        "regexp_like(words, '(\\w+\\s)+\\d+')",
        "regexp_like(words, '(\\w+\\s)+\\d' || left(n, 0))",
        "regexp_like(words || words, '\\w.*\\d|' || repeat('x', 20000))",
        "regexp_replace(words, '(\\w+\\s)+\\d+', '')",
        "regexp_count(s, 'a')",
        "s LIKE '%a_b%'",
        "s ILIKE '%B%'",
        "contains(s, 'ab')",
        "replace(s, 'a', 'b')",
        "repeat(n, 20000000)",
        "lpad(n, 20000000)",
        "s || s",
        "length(s)",
        "right(s, 1)",
        "upper(s)",
        "initcap(accents)",
        "reverse(accents)",
        "trim(s, 'a')",
        "translate(s, 'a', 'b')",
        "levenshtein(s, words)",
        "split_part(accents, ' ', -1)",
        "string_to_array(accents, ' ')",
        "contains_tokens(accents, 'x')",
        "md5(s)",
        "encode(s, 'hex')",
        "decode(s, 'base64')",
        "json_exists(j, '$.**?(@ == 2)')",
        "array_has(l, -1)",
        "array_has_all(l, l)",
        "array_sort(l)",
        "array_distinct(l)",
        "array_remove_all(l, 1)",
        "array_max(l)",
        "array_to_string(l, ',')",
        "array_repeat(n, 1000000)",
        "CAST(l AS list<string>)",
        "TRY_CAST(l AS json)",
    };
    for (size_t i = 0; i < COUNT_OF(expressions); i++) expect_stops((expr_input){expressions[i]});
}

static void a_long_list_can_be_interrupted_while_it_is_compiled(void **state) {
    (void)state;
    enum { KEYS = 40000 };
    static upw_value keys[KEYS];
    bytes text = {0};
    OK(bytes_format(&text, &test_err, "l[2] IN (1"));
    for (int i = 0; i < KEYS; i++) {
        keys[i] = value_of_int(i * 7919 % KEYS);
        OK(bytes_format(&text, &test_err, ",%d", i));
    }
    OK(bytes_format(&text, &test_err, ")"));
    expect_stops((expr_input){(char *)text.data});
    bytes_free(&text);
    upw_value list = {UPW_LIST, .as.list = {keys, KEYS}};
    expect_stops((expr_input){"l[2] IN (?)", &list, 1});
}

typedef struct two_tasks {
    pthread_t caller;
    atomic_bool helper_began;
    upw_status on_helper;
} two_tasks;

static bool once_the_helper_runs(void *context) {
    return ((two_tasks *)context)->helper_began;
}

/* The caller's task only waits for the helper's, which would take hours. */
static upw_status run_task(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)index, (void)worker, (void)err;
    two_tasks *tasks = context;
    if (pthread_equal(pthread_self(), tasks->caller)) {
        while (!tasks->helper_began) sched_yield();
        return UPW_OK;
    }
    tasks->helper_began = true;
    return tasks->on_helper = evaluate((expr_input){"levenshtein(s, accents)"});
}

static void a_worker_thread_stops_with_its_caller(void **state) {
    (void)state;
    two_tasks tasks = {pthread_self()};
    interrupt_swap((upw_interrupt){once_the_helper_runs, &tasks});
    upw_status rc = parallel_for(2, 2, run_task, &tasks, NULL);
    interrupt_swap((upw_interrupt){0});
    assert_int_equal(rc, UPW_CANCELLED);
    assert_int_equal(tasks.on_helper, UPW_CANCELLED);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_long_value_can_be_interrupted),
        cmocka_unit_test(a_long_list_can_be_interrupted_while_it_is_compiled),
        cmocka_unit_test(a_worker_thread_stops_with_its_caller),
    };
    make_table();
    int failures = RUN_TESTS(tests, argc, argv);
    for (size_t i = 0; i < COUNT_OF(row); i++) array_unref(row[i]);
    schema_unref(table);
    return failures;
}
