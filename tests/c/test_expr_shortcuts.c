/* The quick ways of doing arithmetic and of matching text, against the general way and a model. */
#include <math.h>
#include <stdio.h>
#include <utf8proc.h>

#include "arrow/type_text.h"
#include "arrow/value.h"
#include "base/cpu.h"
#include "expr/expr.h"
#include "support/check.h"

enum { ROWS = 1100, WORDS = (ROWS + 63) / 64, MAX_CHARACTERS = 90 };

static uint64_t seed;

#define PICK(list) (list)[random_below(&seed, COUNT_OF(list))]

static void use_random_simd_level(void) {
    simd_level level = (simd_level)random_below(&seed, SIMD_AVX512 + 1);
    cpu_force_level(cpu_supports(level) ? level : SIMD_SCALAR);
}

static void choose_wanted(uint64_t *wanted) {
    uint64_t one_in = PICK(((uint64_t[]){1, 1, 2, 300}));
    memset(wanted, 0, WORDS * sizeof *wanted);
    for (size_t row = 0; row < ROWS; row++)
        if (!random_below(&seed, one_in)) bit_set(wanted, row);
}

static upw_status run_filter(const schema *s, array *const *columns, const char *text,
                             const uint64_t *wanted, uint64_t *passing, upw_error *err) {
    expr *e;
    TRY(expr_compile_filter(&(expr_input){text, .schema = s}, &e, err));
    upw_status rc = expr_filter(e, columns, ROWS, wanted, passing, err);
    expr_free(e);
    return rc;
}

/* ---- Numbers ---- */

static upw_value random_number(size_t column) {
    static const double odd[] = {0.0, -0.0, NAN, INFINITY, -INFINITY, 0x1p53, 0.5, 3};
    static const int64_t huge[] = {INT64_MIN, INT64_MAX, -1, 1, INT64_C(1) << 62};
    int64_t small = (int64_t)random_below(&seed, 200) - 100;
    if (!random_below(&seed, 20) && column % 2) return (upw_value){0};
    switch (column) {
    case 0: return value_of_int(small | 1);
    case 1: return value_of_int(small);
    case 2: return value_of_int(1 + (int64_t)random_below(&seed, UINT32_MAX));
    case 3: return value_of_int((INT64_C(1) << 53) + small);
    case 4: return value_of_int(random_below(&seed, 200) ? small | 1 : PICK(huge));
    default: return value_of_float(random_below(&seed, 4) ? (double)small / 4 : PICK(odd));
    }
}

/* Writes the same term twice, alike in length. In texts[1] no quick way knows the columns. */
static void write_term(bytes texts[2], int depth) {
    static const char *const constants[] = {"2",
                                            "-1",
                                            "7",
                                            "0",
                                            "1.5",
                                            "3037000500",
                                            "1073741823",
                                            "9007199254740992.0",
                                            "4611686018427387904"};
    uint64_t kind = random_below(&seed, depth ? 7 : 3);
    const char *constant = PICK(constants);
    char column = PICK("abcdefg"), op = PICK("++--**//%%&|");
    for (int i = 0; i < 2; i++)
        OK(kind == 0 ? bytes_format(&texts[i], &test_err, "%s", constant)
           : kind < 3
               ? bytes_format(&texts[i], &test_err, i ? "coalesce(%c, %c)" : "        (%c   )",
                              column ? column : 'a', column ? column : 'a')
               : bytes_format(&texts[i], &test_err, "("));
    if (kind < 3) return;
    write_term(texts, depth - 1);
    for (int i = 0; i < 2; i++) OK(bytes_format(&texts[i], &test_err, " %c ", op ? op : '+'));
    write_term(texts, depth - 1);
    for (int i = 0; i < 2; i++) OK(bytes_format(&texts[i], &test_err, ")"));
}

static void arithmetic_is_the_same_either_way(void **state) {
    (void)state;
    static const char *const comparisons[] = {"<", "<=", "=", "!=", ">", ">="};
    schema *s;
    array *columns[7];
    OK(schema_parse("a int64, b int8, c uint32, d int64, e int64, f float64, g float32", &s,
                    &test_err));
    for (size_t c = 0; c < COUNT_OF(columns); c++) {
        builder b;
        OK(builder_init(&b, &s->root.children[c], &test_err));
        for (size_t row = 0; row < ROWS; row++) {
            upw_value value = random_number(c);
            OK(value_append(&b, &value, &test_err));
        }
        OK(builder_conclude(&b, UPW_OK, &columns[c], &test_err));
    }
    size_t answers = 0, errors = 0;
    for (int round = 0; round < 3000; round++) {
        bytes texts[2] = {0};
        const char *comparison = PICK(comparisons);
        write_term(texts, 2);
        for (int i = 0; i < 2; i++) OK(bytes_format(&texts[i], &test_err, " %s ", comparison));
        write_term(texts, 1);
        uint64_t wanted[WORDS], passing[2][WORDS];
        upw_error failures[2];
        upw_status rc[2];
        choose_wanted(wanted);
        use_random_simd_level();
        for (int i = 0; i < 2; i++)
            rc[i] = run_filter(s, columns, (char *)texts[i].data, wanted, passing[i], &failures[i]);
        if (rc[0] != rc[1] ||
            (rc[0] == UPW_OK ? memcmp(passing[0], passing[1], sizeof wanted)
                             : strcmp(failures[0].message, failures[1].message)) != 0)
            fail_msg("%s", (char *)texts[0].data);
        answers += rc[0] == UPW_OK;
        errors += rc[0] != UPW_OK && strstr(failures[0].message, "overflows");
        for (int i = 0; i < 2; i++) bytes_free(&texts[i]);
    }
    assert_true(answers > 1000 && errors > 50);
    for (size_t c = 0; c < COUNT_OF(columns); c++) array_unref(columns[c]);
    schema_unref(s);
}

/* ---- Text ---- */

typedef struct characters {
    size_t count;
    int32_t at[MAX_CHARACTERS + 2];
} characters;

/* Among them are those whose other case is longer, shorter, or shared with a third. */
static int32_t random_character(void) {
    static const int32_t rare[] = {'k',     'K',     0x212a, 'i',    'I',    0x130,  0x131, 's',
                                   'S',     0x17f,   0xdf,   0x1e9e, 0xfc,   0xdc,   0x440, 0x420,
                                   0x3c3,   0x3c2,   0x3a3,  0x23a,  0x2c65, 0x4e2d, '@',   '[',
                                   0x10400, 0x10428, '`',    '{',    'z',    'Z'};
    return random_below(&seed, 3) ? PICK(((int32_t[]){'a', 'A', 'b'})) : PICK(rare);
}

static slice encode(const characters *text, uint8_t *room) {
    size_t size = 0;
    for (size_t i = 0; i < text->count; i++)
        size += (size_t)utf8proc_encode_char(text->at[i], room + size);
    room[size] = 0;
    return slice_of(room, size);
}

static characters in_case(characters text, const char *function) {
    for (size_t i = 0; *function && i < text.count; i++)
        text.at[i] = (*function == 'l' ? utf8proc_tolower : utf8proc_toupper)(text.at[i]);
    return text;
}

static bool model_like(const characters *text, const characters *pattern) {
    bool reached[MAX_CHARACTERS + 1] = {true}; /* By the pattern so far, after that much text. */
    for (const int32_t *p = pattern->at; p < pattern->at + pattern->count; p++) {
        for (size_t i = 1; *p == '%' && i <= text->count; i++) reached[i] |= reached[i - 1];
        if (*p == '%') continue;
        for (size_t i = text->count; i > 0; i--)
            reached[i] = reached[i - 1] && (*p == '_' || *p == text->at[i - 1]);
        reached[0] = false;
    }
    return reached[text->count];
}

/* Part of a row, so that something matches. */
static characters random_pattern(const characters *row) {
    characters pattern = {0};
    size_t count = random_below(&seed, PICK(((uint64_t[]){5, 5, 60})));
    count = MIN(count, row->count);
    bool starts = !random_below(&seed, 4), ends = !random_below(&seed, 4),
         is_plain = random_below(&seed, 3);
    size_t first = starts ? 0
                   : ends ? row->count - count
                          : random_below(&seed, row->count - count + 1);
    if (!starts) pattern.at[pattern.count++] = '%';
    for (size_t i = first; i < first + count; i++)
        pattern.at[pattern.count++] =
            is_plain || random_below(&seed, 5) ? row->at[i] : PICK(((int32_t[]){'%', '_'}));
    if (!ends) pattern.at[pattern.count++] = '%';
    return pattern;
}

static void like_matches_a_model(void **state) {
    (void)state;
    static characters rows[ROWS];
    uint8_t room[4 * (MAX_CHARACTERS + 3)];
    schema *s;
    array *columns[2];
    OK(schema_parse("a string, b large_string", &s, &test_err));
    for (characters *row = rows; row < rows + ROWS; row++) {
        row->count = random_below(&seed, PICK(((uint64_t[]){4, 12, 12, MAX_CHARACTERS})));
        for (size_t i = 0; i < row->count; i++) row->at[i] = random_character();
    }
    for (size_t c = 0; c < COUNT_OF(columns); c++) {
        builder b;
        OK(builder_init(&b, &s->root.children[c], &test_err));
        for (size_t row = 0; row < ROWS; row++)
            OK(row % 17 ? builder_append_value(&b, encode(&rows[row], room), &test_err)
                        : builder_append_nulls(&b, 1, &test_err));
        OK(builder_conclude(&b, UPW_OK, &columns[c], &test_err));
    }
    for (int round = 0; round < 1000; round++) {
        const char *function = PICK(((const char *[]){"", "", "lower", "upper"}));
        bool any_case = !random_below(&seed, 4), negated = !random_below(&seed, 4);
        characters pattern = in_case(random_pattern(&PICK(rows)), function);
        char text[sizeof room + 64];
        snprintf(text, sizeof text, "%s(%s) %s %s '%s'", function,
                 PICK(((const char *[]){"a", "b", "coalesce(a, b)"})), negated ? "NOT" : "",
                 any_case ? "ILIKE" : "LIKE", (const char *)encode(&pattern, room).data);
        uint64_t wanted[WORDS], passing[WORDS];
        choose_wanted(wanted);
        use_random_simd_level();
        OK(run_filter(s, columns, text, wanted, passing, &test_err));
        if (any_case) pattern = in_case(pattern, "lower");
        for (size_t row = 0; row < ROWS; row++) {
            bool passes = bit_get(wanted, row) && row % 17;
            if (passes) {
                characters value = in_case(in_case(rows[row], function), any_case ? "lower" : "");
                passes = model_like(&value, &pattern) != negated;
            }
            if (passes != bit_get(passing, row)) fail_msg("%s, row %zu", text, row);
        }
    }
    for (size_t c = 0; c < COUNT_OF(columns); c++) array_unref(columns[c]);
    schema_unref(s);
}

static void every_character_changes_case_as_unicode_says(void **state) {
    (void)state;
    schema *s;
    OK(schema_parse("a string", &s, &test_err));
    for (int upper = 0; upper < 2; upper++) {
        bytes given = {0}, wanted = {0};
        for (int32_t point = 0; point < 0x110000; point++) {
            uint8_t room[4];
            if (!utf8proc_codepoint_valid(point)) continue;
            int32_t other = (upper ? utf8proc_toupper : utf8proc_tolower)(point);
            OK(bytes_append(&given, room, (size_t)utf8proc_encode_char(point, room), &test_err));
            OK(bytes_append(&wanted, room, (size_t)utf8proc_encode_char(other, room), &test_err));
        }
        builder b;
        array *column, *result;
        expr *e;
        OK(builder_init(&b, s->root.children, &test_err));
        OK(builder_conclude(&b,
                            builder_append_value(&b, slice_of(given.data, given.size), &test_err),
                            &column, &test_err));
        OK(expr_compile_value(&(expr_input){upper ? "upper(a)" : "lower(a)", .schema = s}, NULL, &e,
                              &test_err));
        OK(expr_evaluate(e, &column, 1, NULL, &result, &test_err));
        assert_true(slice_equal(array_value(result, 0), slice_of(wanted.data, wanted.size)));
        expr_free(e);
        array_unref(column);
        array_unref(result);
        bytes_free(&given);
        bytes_free(&wanted);
    }
    schema_unref(s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_is_the_same_either_way), cmocka_unit_test(like_matches_a_model),
        cmocka_unit_test(every_character_changes_case_as_unicode_says)};
    seed = test_setting("UPWELL_SEED", 1);
    return RUN_TESTS(tests, argc, argv);
}
