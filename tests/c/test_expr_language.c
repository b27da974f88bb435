/* What expressions mean where DuckDB is no guide, and how they are refused. */
#include "arrow/type_text.h"
#include "arrow/value.h"
#include "expr/expr.h"
#include "support/check.h"
#include "support/random_rows.h"

/* One row. A value of NULL is a null; nested columns are null. */
static const struct {
    const char *declared, *value;
} columns[] = {
    {"id int64", "9007199254740993"},
    {"top uint64", "18446744073709551615"},
    {"tiny int8", "-128"},
    {"zero int32", "0"},
    {"nothing int32", NULL},
    {"half float16", "0.1"},
    {"score float32", "0.1"},
    {"price decimal(9, 2)", "1.10"},
    {"long decimal(38, 20)", "0.12345678901234567891"},
    {"wide decimal256(60, 2)", "12.50"},
    {"huge decimal256(60, 0)", "1e50"},
    {"PartyName string", "O'Brien"},
    {"`a b` string", "x"},
    {"date date32", "2024-02-29"},
    {"end timestamp(ns)", "2024-02-29T13:45:00.000000001"},
    {"paris timestamp(s, Europe/Paris)", "2024-02-29T23:30:00Z"},
    {"took duration(ms)", "PT1.5S"},
    {"hash fixed_binary(2)", "ab"},
    {"point struct<x: int32, inner: struct<y: string>>", NULL},
    {"tags list<string>", NULL},
};

static schema *table;
static array *row[COUNT_OF(columns)];

static int64_t fixed_time(env *self) {
    (void)self;
    return INT64_C(1709214300) * NS_PER_SECOND + 999;
}

static void make_table(void) {
    bytes text = {0};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        OK(bytes_format(&text, &test_err, "%s%s", i ? "," : "", columns[i].declared));
    OK(schema_parse((char *)text.data, &table, &test_err));
    bytes_free(&text);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        builder b;
        upw_value value = {0};
        if (columns[i].value) value = value_of_text(slice_of_text(columns[i].value));
        OK(builder_init(&b, &table->root.children[i], &test_err));
        OK(value_append(&b, &value, &test_err));
        OK(builder_finish(&b, &row[i], &test_err));
        builder_free(&b);
    }
}

static upw_status describe(const field *f, const array *a, size_t i, bytes *to) {
    if (array_is_null(a, i) || !f->child_count) {
        value_text room;
        slice text = value_format(f, a, i, &room);
        return bytes_format(to, &test_err, "%.*s", (int)text.size, (const char *)text.data);
    }
    size_t start = a->offsets ? array_offset(a, i) : i * a->width;
    size_t end = a->offsets ? array_offset(a, i + 1) : start + a->width;
    TRY(bytes_format(to, &test_err, "["));
    for (size_t item = start; item < end; item++) {
        if (item > start) TRY(bytes_format(to, &test_err, ", "));
        TRY(describe(f->children, a->children[0], item, to));
    }
    return bytes_format(to, &test_err, "]");
}

/* Gives "VALUE: TYPE". */
static upw_status evaluate(expr_input input, const field *as, bytes *answer) {
    upw_status rc;
    expr *e = NULL;
    array *values = NULL;
    input.schema = table;
    input.clock = &(env){.wall_ns = fixed_time};
    CHECK(expr_compile_value(&input, as, &e, &test_err));
    CHECK(expr_evaluate(e, row, 1, NULL, &values, &test_err));
    expect_valid_array(expr_field(e), values);
    if (!answer) goto done;
    CHECK(describe(expr_field(e), values, 0, answer));
    rc = bytes_format(answer, &test_err, ": %s", field_type_name(expr_field(e)).text);
done:
    array_unref(values);
    expr_free(e);
    return rc;
}

static void expect_answer(expr_input input, const field *as, const char *expected) {
    bytes answer = {0};
    const char *got =
        evaluate(input, as, &answer) == UPW_OK ? (char *)answer.data : test_err.message;
    if (!got || strcmp(got, expected) != 0)
        fail_msg("%s gave %s, not %s", input.text, got ? got : "nothing", expected);
    bytes_free(&answer);
}

static const char *const truths[] = {
    /* Names. */
    "PartyName = 'O''Brien' AND `PartyName` = \"PartyName\" AND partyname = PartyName",
    "`a b` = 'x' AND date < end AND point.inner.y IS NULL",
    "1 /* one */ == 1 -- the end",
    /* Numbers compare exactly, and a float literal takes its column's precision. */
    "id > 9007199254740992.0 AND id != CAST(id AS DOUBLE) AND id < 9007199254740993 + 1",
    "top > -1 AND top > id AND top = 18446744073709551615 AND top < 18446744073709551616",
    "top < CAST(top AS DOUBLE) AND top < 1e300 AND tiny > -1e300 AND tiny < -127.5",
    "tiny NOT IN (128, -128.5) AND tiny IN (-128.0) AND zero = -0.0 AND zero = '0'",
    "score = 0.1 AND half = 0.1 AND score IN (0.1) AND score > CAST(0.1 AS DOUBLE)",
    "score < 1e300 AND score > 1e-300 AND COALESCE(score, 0) = 0.1",
    "'NaN'::DOUBLE = 'nan'::FLOAT AND 'NaN'::DOUBLE > 1.0 / 0",
    "price = 1.1 AND price = '1.100' AND price > 1.0999999999999999999 AND price < 1e40",
    "long = 0.12345678901234567891 AND long != 0.1234567890123456789 AND long > -0.2",
    "long IN (CAST(long AS DOUBLE), 7) AND long IN (CAST(0.12345678901234567891 AS DOUBLE))",
    "wide = 12.5 AND wide IN (1, 12.5) AND wide > price AND huge IS NOT NULL",
    /* Times. */
    "end > '2024-02-29 13:45:00' AND end = TIMESTAMP '2024-02-29 13:45:00.000000001'",
    "end < '9999-12-31' AND end > DATE '0001-01-01' AND date < '2024-02-29 00:00:01'",
    "paris = '2024-03-01 00:30:00+01:00' AND paris > end AND day(paris::TIMESTAMP) = 29",
    "took = INTERVAL '1.5 seconds' AND took < '1 minute' AND took * 2 = 'PT3S'",
    "end > now() AND date = current_date AND now() - INTERVAL 1 DAY < current_timestamp",
    /* Bytes and patterns. */
    "hash = x'6162' AND hash = 'ab' AND hash > x'61' AND hash < x'616200'",
    "'a%' LIKE 'a\\%' AND 'ab' NOT LIKE 'a\\%' AND 'a\\b' LIKE 'a\\b' ESCAPE ''",
    "'É_' ILIKE 'éX_' ESCAPE 'X' AND 'a\\' LIKE 'a\\' AND 'é%' LIKE '_é%' ESCAPE 'é'",
    "PartyName ~ '^O' AND PartyName !~ '^o' AND NOT PartyName !~* '^o'",
    "regexp_match(PartyName, 'b.IEN', 'i') AND regexp_like('é', '^\\w$')",
    /* Lists. */
    "array_has([1, 2.5], 2.5) AND NOT array_has([1, NULL], 2) AND array_has_all([1], [])",
    "array_has([date], '2024-02-29') AND array_has_any([score], [0.1, 7])",
    "array_has_any([zero], [1, 2, 3, 4, 5, 6, 7, 8, 9, 0]) AND NOT array_has_any([zero], [])",
    "[[1], [2, 3]][2][-1] = 3 AND ARRAY[1][0] IS NULL AND array_length(make_array()) = 0",
    "[zero, 1] = [0, 1.0] AND [score] = [0.1] AND [1, NULL] > [1, 2] AND [1] < [1, 0] AND [] = []",
    "{a: zero, 'b c': [date]} = {`b c`: ['2024-02-29'], a: 0} AND {a: 1} != {a: 2} AND {} = {}",
    "zero IN [0, 1] AND [zero] IN ([0]) AND [zero] IN ([[0], [1]]) AND zero NOT IN ([])",
    "PartyName IN (string_to_array('x,O''Brien', ',')) AND greatest([zero], [1]) = [1]",
    "array_remove([zero, NULL], NULL) = [0] AND zero || [1] || 2 || [3] = [0, 1, 2, 3]",
    "array_union(array_sort([2, zero]), [1]) = [0, 2, 1]",
    "array_slice([1, 2], 2, 1, -1) = [2, 1]",
    "map(['k'], [zero])['k'] = 0 AND map_keys(CAST({a: 1} AS map<string, int8>)) = ['a']",
    "CAST(JSON '[[1], null]' AS list<list<int8>>) = [[1], NULL]",
    "JSON 'null'::list<int8> IS NULL",
    "CAST({a: [date], b: NULL} AS json) = '{\"a\": [\"2024-02-29\"], \"b\": null}'",
    "regexp_match(PartyName, '(x)?(B.)')[2] = 'Br' AND regexp_match(PartyName, 'x') IS NULL",
    "regexp_replace(PartyName, 'O', '$5') = '$5''Brien' AND 'axB' ~ (`a b` || 'B')",
    "md5(hash) = '187ef4436122d1cc2f40dc2b92f0eba0'",
    "decode(encode(hash, 'base64'), 'base64') = hash",
    "concat_ws('-', zero, NULL, date) = '0-2024-02-29' AND levenshtein(PartyName, 'Brian') = 3",
    /* Zones. A time that came from an instant stays that instant. */
    "paris = '2024-03-01 00:30' AND day(paris) = 1 AND paris > date + 1",
    "paris::TIMESTAMP = paris",
    "[paris] = ['2024-03-01 00:30'] AND {at: paris} = {at: TIMESTAMP '2024-02-29 23:30Z'}",
    "paris - to_local_time(paris) = INTERVAL '0 days' AND paris - '1 day' = '2024-02-29 00:30'",
    "array_has([paris], to_local_time(paris)) AND COALESCE(paris, end) = paris",
    "date = '2024-02-29T00:00+09:00' AND hour(paris AT TIME ZONE '-03:30') = 20",
    "date_bin('1 month', paris, '2020-01-01') = '2024-03-01'",
    "to_char(paris, '%d %z') = '01 +0100'",
    "to_timestamp('1709249400', '%s') = paris AND arrow_cast(paris, 'Date32') = '2024-03-01'",
    /* Guards. */
    "zero = 0 OR 1 / zero = 1",
    "NOT (zero != 0 AND 1 / zero = 1)",
    "CASE WHEN zero = 0 THEN true ELSE 1 / 0 = 1 END AND COALESCE(zero, 1 / zero) = 0",
    "zero NOT IN () AND nothing NOT IN ()",
};

static const char *const answers[][2] = {
    {"tiny - 1", "-129: int64"},
    {"-7 / 2", "-3: int64"},
    {"-7 % 2", "-1: int64"},
    {"-9223372036854775808 % -1", "0: int64"},
    {"top - 1", "18446744073709551614: uint64"},
    {"top + tiny", "18446744073709551487: decimal(38, 0)"},
    {"price * 1.5", "1.650: decimal(38, 3)"},
    {"price / 2", "0.55: float64"},
    {"1 + 2 * 3 || 'x'", "7x: string"},
    {"1.0 / zero", "Infinity: float64"},
    {"NULL", "null: null"},
    {"nothing + NULL", "null: int32"},
    {"COALESCE(nothing, 0)", "0: int32"},
    {"COALESCE(nothing, 3000000000)", "3000000000: int64"},
    {"COALESCE(date, '2020-01-01')", "2024-02-29: date32"},
    {"COALESCE(date, end)", "2024-02-29T00:00:00: timestamp(ns)"},
    {"round(1250, -2)", "1300: int64"},
    {"round(-2.345e0, 1)", "-2.3: float64"},
    {"log(2, 8) + log(100) + ln(1) + pow(2, 3) + sign(-4) + mod(7, 4)", "15.0: float64"},
    {"round(degrees(atan2(1, 1) + radians(45) + pi()))", "270.0: float64"},
    {"CAST(-2.9 AS INT)", "-2: int32"},
    {"CAST(1.005 AS DECIMAL(4, 2))", "1.01: decimal(4, 2)"},
    {"CAST(score AS DECIMAL(20, 18))", "0.100000000000000000: decimal(20, 18)"},
    {"CAST(price AS decimal256(50, 3))", "1.100: decimal256(50, 3)"},
    {"' 200 '::TINYINT UNSIGNED", "200: uint8"},
    {"CAST(score AS VARCHAR(9))", "0.1: string"},
    {"'Yes'::BOOLEAN", "true: bool"},
    {"TRY_CAST(x'ff' AS STRING)", "null: string"},
    {"TRY_CAST('1.5' AS BIGINT)", "null: int64"},
    {"CAST(date AS INT)", "19782: int32"},
    {"CAST(end AS TIME(0))", "13:45:00: time32(s)"},
    {"CAST(1 AS timestamp(ms))", "1970-01-01T00:00:00.001: timestamp(ms)"},
    {"TIMESTAMP(0) '1969-12-31 23:59:59.5'", "1969-12-31T23:59:59: timestamp(s)"},
    {"TIMESTAMP WITH TIME ZONE '2020-01-01'", "2020-01-01T00:00:00Z: timestamp(us, UTC)"},
    {"CAST([1, 2.5] AS vector(2))", "[1.0, 2.5]: vector(2)"},
    {"CAST(NULL AS list<int8>)", "null: list<int8>"},
    {"[zero, NULL, id]", "[0, null, 9007199254740993]: list<int64>"},
    {"date + -INTERVAL '1' YEAR", "2023-02-28T00:00:00: timestamp(us)"},
    {"INTERVAL '1 day 01:00:00' + date", "2024-03-01T01:00:00: timestamp(us)"},
    {"epoch(end - date)", "49500.000000001: float64"},
    {"to_timestamp(1.5)", "1970-01-01T00:00:01.500: timestamp(us)"},
    {"to_date('2024-02-29 10:00')", "2024-02-29: date32"},
    {"paris + INTERVAL '1 month'", "2024-03-31T22:30:00Z: timestamp(us, Europe/Paris)"},
    {"TIMESTAMP '2024-01-01 00:00+01:00'", "2023-12-31T23:00:00: timestamp(us)"},
    {"CAST(from_unixtime(0) AS STRING)", "1970-01-01T00:00:00: string"},
    {"CAST({a: [1, NULL], b: map([1], ['x'])} AS STRING)", "{a: [1, ], b: {1: x}}: string"},
    {"arrow_try_cast(id, 'Int8')", "null: int8"},
    {"substr('héllo', 0, 3) || chr(233) || octet_length('é')", "héé2: string"},
    {"regexp_replace('abc', 'x*', '-', 'g')", "-a-b-c-: string"},
};

static const struct {
    const char *text;
    upw_status code;
    const char *message;
} refusals[] = {
    {"", UPW_INVALID, "position 1: expected a value, found the end"},
    {"id = 1 AND AND", UPW_INVALID, "position 12: expected a value, found 'AND'"},
    {"(id = 1", UPW_INVALID, "position 8: expected ')'"},
    {"id = 1 2", UPW_INVALID, "position 8: expected an operator or the end, found '2'"},
    {"id = 1; DROP", UPW_INVALID, "position 7: unexpected character ';'"},
    {"id = 'abc", UPW_INVALID, "position 6: this quote (') is never closed"},
    {"id /* ", UPW_INVALID, "position 4: this comment is never closed"},
    {"1st = 1", UPW_INVALID, "backticks"},
    {"1e999", UPW_INVALID, "not a number in range"},
    {"x'abc'", UPW_INVALID, "pairs of hexadecimal digits"},
    {"'\xff'", UPW_INVALID, "not valid UTF-8"},
    {"id IS 5", UPW_INVALID, "position 7: expected NULL, TRUE"},
    {"1 < PartyNam", UPW_INVALID,
     "position 5: unknown column 'PartyNam'; did you mean 'PartyName'"},
    {"PartyName = \"Smith\"", UPW_INVALID, "single quotes: 'Smith'"},
    {"point.inner.z", UPW_INVALID, "position 13: unknown field 'z' in 'inner'"},
    {"id.x", UPW_INVALID, "not a struct"},
    {"id[1]", UPW_INVALID, "cannot subscript int64"},
    {"PartyName > 5", UPW_INVALID, "position 11: cannot compare string with int64"},
    {"id IN (1, true)", UPW_INVALID, "position 11: cannot compare int64 with bool"},
    {"tags = point", UPW_INVALID, "cannot compare list<string>"},
    {"point = {x: 1}", UPW_INVALID, "cannot compare struct<"},
    {"hash NOT IN (x'616200')", UPW_INVALID, "3 bytes never equals"},
    {"{a: 1, a: 2}", UPW_INVALID, "'a' is given twice"},
    {"CAST(JSON '[1]' AS list<null>)", UPW_INVALID, "cannot cast text to null"},
    {"CAST(JSON '1' AS list<int8>)", UPW_INVALID, "only a JSON array"},
    {"map([NULL], [1])['a'] = zero", UPW_INVALID, "key cannot be NULL"},
    {"arrow_cast(id, 'List(')", UPW_INVALID, "'List(' is not a type"},
    {"decode(PartyName, 'base64')", UPW_INVALID, "is not base64"},
    {"to_char(date, '%J')", UPW_INVALID, "no specifier '%J'"},
    {"to_date('30 2', '%d %m')", UPW_INVALID, "not a time in the format"},
    {"make_date(2023, 2, 29)", UPW_INVALID, "no date 2023-2-29"},
    {"date_bin('0 days', end)", UPW_INVALID, "above zero"},
    {"1 << 63", UPW_INVALID, "'<<' overflows"},
    {"array_repeat(id, id)", UPW_LIMIT, "working memory"},
    {"id = 'one'", UPW_INVALID, "position 6: 'one' is not a number"},
    {"date > '2023-02-29'", UPW_INVALID, "position 8: '2023-02-29' is not a date"},
    {"true AND id", UPW_INVALID, "position 10: expected a condition"},
    {"id LIKE 'a'", UPW_INVALID, "LIKE takes text, not int64"},
    {"'a' LIKE 'a' ESCAPE 'ab'", UPW_INVALID, "ESCAPE takes one character"},
    {"PartyName + 1", UPW_INVALID, "cannot apply '+' to string and int64"},
    {"COALESCE(id, PartyName)", UPW_INVALID, "no type in common"},
    {"took > INTERVAL '1 month'", UPW_INVALID, "interval of months"},
    {"INTERVAL '1 fortnight'", UPW_INVALID, "not an interval"},
    {"soundex(id)", UPW_UNSUPPORTED, "no function 'soundex'"},
    {"lower(id)", UPW_INVALID, "argument 1 of lower must be text, not int64"},
    {"substr('a')", UPW_INVALID, "takes 2 to 3 arguments, not 1"},
    {"year(took)", UPW_INVALID, "has no part 'year'"},
    {"end AT TIME ZONE 'Europe/Pari'", UPW_UNSUPPORTED, "time zone 'Europe/Pari'"},
    {"array_has(tags, 1)", UPW_INVALID, "cannot look for int64"},
    {"PartyName ~ '('", UPW_INVALID, "bad regular expression"},
    {"regexp_like('a', 'a', PartyName)", UPW_UNSUPPORTED, "must be constant"},
    {"CAST(tags AS INT)", UPW_INVALID, "cannot cast list<string> to int32"},
    {"CAST(id AS money)", UPW_INVALID, "position 12: in the type"},
    {"id = ?", UPW_INVALID, "parameter 1 has no value"},
    /* These depend on the row. */
    {"1 + id / zero", UPW_INVALID, "position 8: division by zero"},
    {"price / zero", UPW_INVALID, "division by zero"},
    {"id * id", UPW_INVALID, "'*' overflows int64"},
    {"top + 1", UPW_INVALID, "overflows uint64"},
    {"-9223372036854775808 / -1", UPW_INVALID, "overflows int64"},
    {"abs(-9223372036854775808)", UPW_INVALID, "overflows int64"},
    {"long * top * top", UPW_INVALID, "overflows decimal(38, 20)"},
    {"end + INTERVAL '300 years'", UPW_INVALID, "outside the range of timestamp(ns)"},
    {"CAST(id AS INT)", UPW_INVALID, "cannot cast '9007199254740993' to int32"},
    {"CAST(1e300 AS FLOAT)", UPW_INVALID, "cannot cast"},
    {"CAST([1] AS vector(2))", UPW_INVALID, "expected 2 items"},
    {"huge > 0", UPW_UNSUPPORTED, "at most 38 digits"},
    {"repeat(PartyName, id)", UPW_LIMIT, "working memory"},
    {"lpad('', id, 'ab')", UPW_LIMIT, "working memory"},
    {"trim('a', repeat('b', 2000))", UPW_LIMIT, "characters to trim"},
    {"repeat('a', 40) || '!' ~ '^(a+)+$'", UPW_LIMIT, "regular expression gave up"},
};

static void truths_hold(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(truths); i++)
        expect_answer((expr_input){truths[i]}, NULL, "true: bool");
}

static void values_have_their_types(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        expect_answer((expr_input){answers[i][0]}, NULL, answers[i][1]);
}

static void mistakes_are_named(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        upw_status rc = evaluate((expr_input){refusals[i].text}, NULL, NULL);
        if (!failed_with(rc, refusals[i].code, refusals[i].message))
            fail_msg("%s: status %d: %s", refusals[i].text, rc, rc ? test_err.message : "");
    }
}

static void parameters_are_only_values(void **state) {
    (void)state;
    upw_value params[] = {value_of_text(slice_of_text("O'Brien")),
                          value_of_float(1.1),
                          value_of_text(slice_of_text("2024-02-29")),
                          {UPW_UINT, .as.uinteger = UINT64_MAX},
                          {UPW_NULL},
                          {UPW_BYTES, .as.bytes = {"ab", 2}},
                          {UPW_BOOL, .as.boolean = true}};
    const char *all = "PartyName = ? AND price = ? AND date = ? AND top = ? AND ? IS NULL AND "
                      "hash = ? AND ?";
    expect_answer((expr_input){all, params, COUNT_OF(params)}, NULL, "true: bool");
    expect_answer((expr_input){"$2 || $1 || '?' || $2", params, 2}, NULL, "1.1O'Brien?1.1: string");
    upw_value sly = value_of_text(slice_of_text("x' OR '1' = '1"));
    expect_answer((expr_input){"PartyName = ?", &sly, 1}, NULL, "false: bool");

    FAILS(evaluate((expr_input){"$2", params, 2}, NULL, NULL), UPW_INVALID, "1 of 2 is never used");
    FAILS(evaluate((expr_input){"? || $1", params, 1}, NULL, NULL), UPW_INVALID, "not both");
    FAILS(evaluate((expr_input){"$0", params, 1}, NULL, NULL), UPW_INVALID, "from $1");
    upw_value list = {UPW_LIST, .as.list = {params + 3, 2}}, circle = {UPW_LIST};
    expect_answer((expr_input){"top IN (?)", &list, 1}, NULL, "true: bool");
    circle.as.list.items = &circle;
    circle.as.list.count = 1;
    FAILS(evaluate((expr_input){"?", &circle, 1}, NULL, NULL), UPW_LIMIT, "nested more than");
    upw_value uuid = {UPW_UUID, .as.bytes = {"ab", 2}};
    FAILS(evaluate((expr_input){"?", &uuid, 1}, NULL, NULL), UPW_INVALID, "a UUID has 16 bytes");
    upw_value odd = {.kind = (upw_kind)77};
    FAILS(evaluate((expr_input){"?", &odd, 1}, NULL, NULL), UPW_INVALID, "unknown kind");
}

static void a_value_is_cast_to_the_type_asked_for(void **state) {
    (void)state;
    field as;
    OK(field_parse("v", "vector(2)", &as, &test_err));
    expect_answer((expr_input){"[zero, 0.5]"}, &as, "[0.0, 0.5]: vector(2)");
    expect_answer((expr_input){"NULL"}, &as, "null: vector(2)");
    FAILS(evaluate((expr_input){"id"}, &as, NULL), UPW_INVALID, "cannot cast int64 to vector(2)");
    field_free(&as);
}

static upw_status evaluate_text(void *text) {
    return evaluate((expr_input){text}, NULL, NULL);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(truths); i++)
        sweep_allocations(evaluate_text, (void *)truths[i]);
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        sweep_allocations(evaluate_text, (void *)answers[i][0]);
}

/* Joins the start of one expression to the end of another, and may change a byte. */
static void mutated_text_gets_an_answer_or_a_position(void **state) {
    (void)state;
    uint64_t random = test_setting("UPWELL_SEED", 1), answered = 0;
    for (uint64_t round = test_setting("UPWELL_MUTATIONS", 30000); round; round--) {
        const char *head = truths[random_below(&random, COUNT_OF(truths))];
        const char *tail = round % 2 ? head : answers[random_below(&random, COUNT_OF(answers))][0];
        char *text = mem_format("%.*s%s", (int)random_below(&random, strlen(head)), head,
                                tail + random_below(&random, strlen(tail)));
        assert_non_null(text);
        if (round % 3 == 0) text[random_below(&random, strlen(text))] = (char)random_next(&random);
        if (evaluate_text(text) == UPW_OK)
            answered++;
        else if (!strstr(test_err.message, ", position "))
            fail_msg("%s: %s", text, test_err.message);
        mem_free(text);
    }
    assert_true(answered > 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(truths_hold),
        cmocka_unit_test(values_have_their_types),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(parameters_are_only_values),
        cmocka_unit_test(a_value_is_cast_to_the_type_asked_for),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(mutated_text_gets_an_answer_or_a_position),
    };
    make_table();
    int failures = RUN_TESTS(tests, argc, argv);
    for (size_t i = 0; i < COUNT_OF(row); i++) array_unref(row[i]);
    schema_unref(table);
    return failures;
}
