#include "expr/text_screen.h"

#include <utf8proc.h>

#include "expr/byte_pattern.h"
#include "expr/letter_case.h"
#include "expr/text.h"

enum {
    MAX_PATTERNS = 4,
    MAX_SOURCES = 4,
    SPARSE_RATIO = 4, /* With fewer wanted rows than one in this many, each is searched alone. */
};

/* A row is likely if it has any of the patterns. The first is for the literal. Its spellings all
 * have the same length, but lower() also turns the three bytes of the Kelvin sign into "k". So each
 * such character is a further pattern. */
struct text_screen {
    const term *column;
    bool decides, looks_at_end;
    size_t count;
    byte_pattern patterns[MAX_PATTERNS];
};

/* ---- Making one ---- */

static bool add_pattern(text_screen *s, slice exact) {
    for (size_t i = 1; i < s->count; i++)
        if (slice_equal(slice_of(s->patterns[i].bytes, s->patterns[i].size), exact)) return true;
    if (s->count == MAX_PATTERNS) return false;
    byte_pattern_init(&s->patterns[s->count++], exact);
    return true;
}

/* Lets the character of the first pattern from `at` to `end` be any that becomes it. */
static bool admit_sources(text_screen *s, case_change how, int32_t point, size_t at, size_t end) {
    int32_t sources[MAX_SOURCES];
    size_t count = case_sources(how, point, sources, MAX_SOURCES);
    if (count > MAX_SOURCES) return false;
    for (size_t i = 0; i < count; i++) {
        uint8_t encoded[4];
        slice source = slice_of(encoded, (size_t)utf8proc_encode_char(sources[i], encoded));
        if (source.size == end - at)
            byte_pattern_admit(&s->patterns[0], at, source);
        else if (!add_pattern(s, source))
            return false;
    }
    return true;
}

/* Cuts the literal short at the first character that cannot be screened for. */
static void admit_other_case(text_screen *s, case_change how, slice literal) {
    size_t at = 0;
    for (size_t end = 0; at < literal.size; at = end) {
        int32_t point = next_code_point(literal, &end);
        if (point < 0 || end > s->patterns[0].size || !admit_sources(s, how, point, at, end)) break;
    }
    s->patterns[0].size = at;
}

upw_status text_screen_add(binder *b, term *test, slice literal, literal_place place) {
    if (test->op == OP_CONSTANT || literal.size == 0) return UPW_OK;
    const term *text = test->args[0];
    bool changes_case = text->op == OP_CALL && text->call.function == change_case &&
                        text->call.option != TO_CAPITALS;
    const term *column = changes_case ? text->args[0] : text;
    if (!column->stored || layout_of(column->type->type) != LAYOUT_VARIABLE) return UPW_OK;
    if (place == PLACE_END && literal.size > MAX_PATTERN_BYTES) place = PLACE_FIXED;
    if (place == PLACE_FIXED && !changes_case) return UPW_OK;
    text_screen *s;
    TRY(TAKE(b->memory, s, 1, b->err));
    s->column = column;
    s->decides = place != PLACE_FLOATING && !changes_case && literal.size <= MAX_PATTERN_BYTES;
    s->count = 1;
    byte_pattern_init(&s->patterns[0], literal);
    if (changes_case) admit_other_case(s, (case_change)text->call.option, literal);
    if (s->patterns[0].size == 0) return UPW_OK;
    s->looks_at_end = place == PLACE_END && s->count == 1 && s->patterns[0].size == literal.size;
    for (size_t i = 0; i < s->count; i++) byte_pattern_finish(&s->patterns[i]);
    test->screen = s;
    return UPW_OK;
}

upw_status text_screen_by_argument(binder *b, term *test, literal_place place) {
    if (test->op == OP_CONSTANT) return UPW_OK;
    const term *literal = test->args[1];
    if (literal->op != OP_CONSTANT || literal->constant.is_null ||
        !kind_is_bytes(term_kind(literal)))
        return UPW_OK;
    return text_screen_add(b, test, literal->constant.value.text, place);
}

slice text_screen_literal(const text_screen *s) {
    const byte_pattern *p = s->patterns;
    for (size_t i = 0; i < p->size; i++)
        if (p->free[i]) return (slice){0};
    return slice_of(p->bytes, s->count == 1 ? p->size : 0);
}

/* ---- Running one ---- */

/* Marks the rows of the chunk from `row` up to `end_row` that have the pattern. */
static upw_status mark_rows(evaluation *run, const byte_pattern *p, const array *a, size_t row,
                            size_t end_row, chunk_rows *likely) {
    slice all = slice_of(a->values, array_offset(a, a->length));
    size_t at = array_offset(a, run->start + row), end = array_offset(a, run->start + end_row);
    while (at + p->size <= end) {
        size_t stop = MIN(end - p->size + 1, at + TEXT_BLOCK_BYTES);
        size_t found = byte_pattern_find(p, all, at, stop);
        TRY(eval_spend(run, (found - at) / 4 + 1));
        at = found;
        if (found == stop) continue;
        size_t row_end;
        while ((row_end = array_offset(a, run->start + row + 1)) <= found) row++;
        if (found + p->size <= row_end) bit_set(likely->words, row);
        at = row_end;
    }
    return UPW_OK;
}

static void mark_endings(const evaluation *run, const byte_pattern *p, const array *a,
                         const chunk_rows *rows, chunk_rows *likely) {
    enum { ROWS_AHEAD = 32 };
    const uint8_t *values = a->values;
    FOR_EACH_ROW(i, rows) {
        size_t row = run->start + i, end = array_offset(a, row + 1);
        __builtin_prefetch(values + array_offset(a, MIN(row + ROWS_AHEAD, a->length)) - 1);
        if (end - array_offset(a, row) >= p->size &&
            byte_pattern_matches(p, values + end - p->size))
            bit_set(likely->words, i);
    }
}

upw_status text_screen_run(evaluation *run, const text_screen *s, chunk_rows *rows,
                           chunk_rows *likely, bool *decided) {
    const array *a = eval_stored(run, s->column, rows);
    bool sparse = bits_count(rows->words, 0, CHUNK_ROWS) * SPARSE_RATIO < run->count;
    for (const byte_pattern *p = s->patterns; p < s->patterns + s->count; p++) {
        if (s->looks_at_end)
            mark_endings(run, p, a, rows, likely);
        else if (sparse)
            FOR_EACH_ROW(i, rows) TRY(mark_rows(run, p, a, i, i + 1, likely));
        else
            TRY(mark_rows(run, p, a, 0, run->count, likely));
    }
    rows_keep(likely, rows);
    *decided = s->decides;
    return UPW_OK;
}
