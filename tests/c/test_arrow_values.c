/* Numbers, decimals and dates as text, against the C library, and cells as values. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <utf8proc.h>

#include "arrow/type_text.h"
#include "arrow/utf8.h"
#include "arrow/value.h"
#include "support/check.h"
#include "support/random_rows.h"

static uint64_t rounds(void) {
    return 50 * test_setting("UPWELL_ROUNDS", 400);
}

static double read_by_library(const char *text, bool single) {
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

static void expect_shortest(double value, bool single) {
    char ours[NUMBER_TEXT_BYTES], theirs[64];
    size_t size = single ? format_float((float)value, ours) : format_double(value, ours);
    if (read_by_library(ours, single) != value) fail_msg("%a is not %s", value, ours);
    numeral n;
    assert_true(scan_numeral(slice_of(ours, size), &n));
    int digits = (int)n.significant;
    for (size_t i = n.digits.size; digits && n.digits.data[i - 1] <= '0'; i--)
        digits -= n.digits.data[i - 1] == '0';
    snprintf(theirs, sizeof theirs, "%.*e", MAX(digits - 2, 0), value);
    if (digits > 1 && read_by_library(theirs, single) == value)
        fail_msg("%s is shorter than %s", theirs, ours);
    snprintf(theirs, sizeof theirs, "%.*e", MAX(digits - 1, 0), value);
    if (read_by_library(theirs, single) == value && strtold(theirs, NULL) != strtold(ours, NULL))
        fail_msg("%s is nearer than %s", theirs, ours);
}

static void floats_get_their_shortest_digits(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 1);
    for (int exponent = -1074; exponent < 1024; exponent++) {
        expect_shortest(ldexp(1, exponent), false);
        if (exponent >= -149 && exponent < 128) expect_shortest(ldexp(1, exponent), true);
    }
    for (uint64_t round = rounds(); round; round--) {
        int range = round % 8 ? 126 : 1020;
        double fraction =
            (double)(int64_t)(random_next(&state) << random_below(&state, 60)) * 0x1p-63;
        double value = ldexp(fraction, (int)random_below(&state, 2 * (uint64_t)range) - range);
        expect_shortest(value, false);
        if (range == 126) expect_shortest((float)value, true);
    }
}

static void floats_parse_as_the_library_does(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 2);
    for (uint64_t round = rounds(); round; round--) {
        char text[1024];
        size_t size = 2 + random_below(&state, round % 200 ? 22 : 900);
        uint64_t alphabet = round % 3 ? 10 : 2;
        for (size_t i = 0; i < size; i++)
            text[i] = (char)('0' + random_below(&state, alphabet) * (alphabet == 2 ? 5 : 1));
        text[random_below(&state, size)] = '.';
        int range = round % 8 ? 30 : 340;
        text[size++] = 'E';
        size += format_int((int64_t)random_below(&state, 2 * (uint64_t)range) - range, text + size);
        double wide;
        float narrow;
        if (parse_double(slice_of(text, size), &wide) ? wide != strtod(text, NULL)
                                                      : !isinf(strtod(text, NULL)))
            fail_msg("%s as a double", text);
        if (parse_float(slice_of(text, size), &narrow) ? narrow != strtof(text, NULL)
                                                       : !isinf(strtof(text, NULL)))
            fail_msg("%s as a float", text);
    }
}

static void every_half_float_survives_text_and_ties_go_to_even(void **unused) {
    (void)unused;
    for (uint16_t half = 0; half < 0x7c00; half++) {
        char text[NUMBER_TEXT_BYTES];
        double value;
        assert_true(parse_double(slice_of(text, format_float16(half | 0x8000, text)), &value));
        assert_int_equal(float16_from_double(value), half | 0x8000);
        double above = half == 0x7bff ? 65536 : float16_to_float(half + 1);
        double tie = (float16_to_float(half) + above) / 2;
        assert_int_equal(float16_from_double(tie), half + half % 2);
        assert_int_equal(float16_from_double(nextafter(tie, 0)), half);
        assert_int_equal(float16_from_double(nextafter(tie, INFINITY)), half + 1);
    }
}

static void the_calendar_agrees_with_the_library(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 3);
    for (int64_t step = -1000; step < 146097 + (int64_t)rounds(); step++) {
        int64_t days = step < 146097 ? step : (int32_t)random_next(&state);
        struct tm theirs;
        assert_non_null(gmtime_r(&(time_t){days * SECONDS_PER_DAY}, &theirs));
        civil_date ours = civil_from_days(days);
        if (ours.year != theirs.tm_year + 1900 || ours.month != theirs.tm_mon + 1 ||
            ours.day != theirs.tm_mday || days_from_civil(ours) != days)
            fail_msg("day %lld", (long long)days);
    }
}

static void utf8_agrees_with_utf8proc(void **unused) {
    (void)unused;
    static const uint8_t edges[] = {0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc1,
                                    0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5};
    for (uint32_t choice = 0; choice < 1 << 16; choice++) {
        uint8_t text[160];
        memset(text, 'a', sizeof text);
        size_t start = choice % 149, size = start + 2 + choice % 5;
        for (size_t i = 0; i < 4; i++) text[start + i] = edges[choice >> 4 * i & 15];
        utf8proc_ssize_t step = 1;
        for (size_t at = start; at < size && step > 0; at += (size_t)step)
            step =
                utf8proc_iterate(text + at, (utf8proc_ssize_t)(size - at), &(utf8proc_int32_t){0});
        assert_int_equal(utf8_is_valid(slice_of(text, size)), step > 0);
    }
}

/* `shown` is NULL if the value must be refused. */
static void expect_cell(const char *type, upw_value value, const char *shown) {
    field f;
    builder b;
    OK(field_parse("f", type, &f, &test_err));
    OK(builder_init(&b, &f, &test_err));
    if (shown)
        OK(value_append(&b, &value, &test_err));
    else
        FAILS(value_append(&b, &value, &test_err), UPW_INVALID, "");
    array *a;
    OK(builder_conclude(&b, UPW_OK, &a, &test_err));
    assert_int_equal(a->length, shown != NULL);
    value_text room;
    if (shown && !slice_equal(value_format(&f, a, 0, &room), slice_of_text(shown)))
        fail_msg("%s: expected %s, got %s", type, shown, room.text);
    array_unref(a);
    field_free(&f);
}

static void text_converts_only_without_loss(void **unused) {
    (void)unused;
    static const char *const cases[][3] = {
        {"bool", "YES", "true"},
        {"bool", "2"},
        {"int8", "-128", "-128"},
        {"int8", "128"},
        {"int8", ""},
        {"int8", "-"},
        {"int8", " 1"},
        {"int32", "+1.20e2", "120"},
        {"int32", "1.5"},
        {"uint8", "-1"},
        {"int64", "1e99999999999999999999"},
        {"uint64", "18446744073709551615", "18446744073709551615"},
        {"uint64", "18446744073709551616"},
        {"float64", "1e21", "1e+21"},
        {"float64", "100", "100.0"},
        {"float64", ".000001", "0.000001"},
        {"float64", "-0", "-0.0"},
        {"float64", "-inf", "-Infinity"},
        {"float64", "nan", "NaN"},
        {"float64", "1e309"},
        {"float64", "1,5"},
        {"float64", "0x10"},
        {"float64", "."},
        {"float64", "1e"},
        {"float32", "0.1", "0.1"},
        {"float32", "3.5e38"},
        {"float16", "0.1", "0.1"},
        {"float16", "65520"},
        {"decimal(5, 2)", "-.5", "-0.50"},
        {"decimal(5, 2)", "999.9900", "999.99"},
        {"decimal(5, 2)", "1000"},
        {"decimal(5, 2)", "0.001"},
        {"decimal(3, -2)", "12e3", "12000"},
        {"date32", "2024-2-29", "2024-02-29"},
        {"date32", "2023-02-29"},
        {"date32", "2024-01-01T00:01"},
        {"date32", "-0001-12-31 00:00", "-0001-12-31"},
        {"date32", "+9999999-01-01"},
        {"time32(ms)", "9:05:07.5", "09:05:07.500"},
        {"time32(s)", "09:05:07.5"},
        {"time64(ns)", "24:00"},
        {"timestamp(s)", "2024-01-01", "2024-01-01T00:00:00"},
        {"timestamp(us, UTC)", "2024-01-01 02:00:00.000001+0530", "2023-12-31T20:30:00.000001Z"},
        {"timestamp(ms)", "1969-12-31t23:59:59.999 -01", "1970-01-01T00:59:59.999"},
        {"timestamp(ns)", "2263-01-01"},
        {"timestamp(s)", "2024-01-01T10:00 CET"},
        {"timestamp(s)", "2024"},
        {"duration(ms)", "-P1WT90M0.25S", "-P7DT1H30M0.250S"},
        {"duration(s)", "P0D", "PT0S"},
        {"duration(s)", "P1M"},
        {"duration(s)", "PT"},
        {"string", "\xff"},
        {"binary", "\xff", "\xff"},
        {"fixed_binary(2)", "abc"},
        {"list<int8>", "[1]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_cell(cases[i][0], upw_text(cases[i][1]), cases[i][2]);
}

static void numbers_convert_only_without_loss(void **unused) {
    (void)unused;
    expect_cell("int64", upw_float(-0x1p63), "-9223372036854775808");
    expect_cell("int64", upw_float(0x1p63), NULL);
    expect_cell("int64", upw_float(NAN), NULL);
    expect_cell("uint64", upw_float(0x1p64), NULL);
    expect_cell("float32", upw_int(1 << 24), "16777216.0");
    expect_cell("float32", upw_int((1 << 24) + 1), NULL);
    expect_cell("float64", upw_int(INT64_MAX), NULL);
    expect_cell("float32", upw_float(1e39), NULL);
    expect_cell("decimal(4, 2)", upw_float(19.99), "19.99");
    expect_cell("decimal(4, 2)", upw_int(100), NULL);
    expect_cell("date32", upw_int(-1), "1969-12-31");
    expect_cell("time32(s)", upw_int(SECONDS_PER_DAY), NULL);
    expect_cell("string", upw_int(1), NULL);
    expect_cell("int8", (upw_value){.kind = UPW_BOOL}, NULL);
    assert_string_equal(test_err.message, "false is not a value of type int8");
}

static void cells_survive_values_and_text(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 4);
    for (uint64_t round = rounds() / 50; round; round--) {
        field f;
        random_field(&state, "f", (random_types){0}, &f);
        array *a = random_array(&state, &f, 40), *back;
        builder b;
        OK(builder_init(&b, &f, &test_err));
        for (size_t i = 0; i < a->length; i++) {
            value_text room;
            upw_value value = value_at(a, i), text = value_of_text(value_format(&f, a, i, &room));
            OK(value_append(&b, &value, &test_err));
            OK(value_append(&b, value.kind == UPW_NULL ? &value : &text, &test_err));
        }
        OK(builder_conclude(&b, UPW_OK, &back, &test_err));
        for (size_t i = 0; i < back->length; i++) assert_true(array_rows_equal(back, i, a, i / 2));
        array_unref(back);
        array_unref(a);
        field_free(&f);
    }
}

static void cells_have_a_total_order(void **unused) {
    (void)unused;
    static const char *const rising[][8] = {
        {"float16", "-inf", "-1", "0", "1e-7", "inf", "nan"},
        {"uint64", "0", "1", "255", "9223372036854775807", "9223372036854775808", "1e19"},
        {"decimal256(76, 1)", "-1e70", "-1e19", "-0.1", "0", "1e19", "1e70"},
        {"string", "", "A", "a", "aa", "z", "é"},
    };
    for (size_t c = 0; c < COUNT_OF(rising); c++) {
        field f;
        builder b;
        OK(field_parse("f", rising[c][0], &f, &test_err));
        OK(builder_init(&b, &f, &test_err));
        for (size_t i = 1; i < COUNT_OF(rising[c]); i++) {
            upw_value value = rising[c][i] ? upw_text(rising[c][i]) : (upw_value){.kind = UPW_NULL};
            OK(value_append(&b, &value, &test_err));
        }
        array *a;
        OK(builder_conclude(&b, UPW_OK, &a, &test_err));
        for (size_t i = 0; i < a->length; i++) {
            for (size_t j = 0; j < a->length; j++) {
                int order = value_compare(a, i, a, j);
                assert_true((order < 0) == (i < j) && (order > 0) == (i > j));
            }
        }
        array_unref(a);
        field_free(&f);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_get_their_shortest_digits),
        cmocka_unit_test(floats_parse_as_the_library_does),
        cmocka_unit_test(every_half_float_survives_text_and_ties_go_to_even),
        cmocka_unit_test(the_calendar_agrees_with_the_library),
        cmocka_unit_test(utf8_agrees_with_utf8proc),
        cmocka_unit_test(text_converts_only_without_loss),
        cmocka_unit_test(numbers_convert_only_without_loss),
        cmocka_unit_test(cells_survive_values_and_text),
        cmocka_unit_test(cells_have_a_total_order),
    };
    return RUN_TESTS(tests, argc, argv);
}
