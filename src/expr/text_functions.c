/* Functions on text. Positions and sizes count characters, from 1. A result points into an
 * argument wherever it can. */
#include <utf8proc.h>

#include "expr/functions.h"
#include "expr/letter_case.h"
#include "expr/text_screen.h"

/* With an option it counts bytes, and multiplies by that. */
static upw_status length(call *c) {
    slice text = c->args[0].text;
    bool counts_bytes = c->term->call.option || !type_is_string(c->term->args[0]->type->type);
    c->result->exact = counts_bytes ? (int64_t)text.size * MAX(c->term->call.option, 1)
                                    : count_characters(c, text);
    return UPW_OK;
}

static upw_status substring(call *c) {
    slice text = c->args[0].text;
    int64_t first = call_integer(c, 1, 1), count = call_integer(c, 2, INT64_MAX / 2);
    if (count < 0) return FAIL(c->err, UPW_INVALID, "a substring cannot have a negative length");
    size_t start = skip_characters(c, text, 0, first - 1);
    c->result->text =
        part_of(text, start, skip_characters(c, text, start, count + MIN(first - 1, 0)));
    return UPW_OK;
}

/* A negative count leaves out that many at the other end. */
static upw_status left(call *c) {
    slice text = c->args[0].text;
    int64_t count = call_integer(c, 1, 0);
    if (count < 0) count += count_characters(c, text);
    c->result->text = part_of(text, 0, skip_characters(c, text, 0, count));
    return UPW_OK;
}

static upw_status right(call *c) {
    slice text = c->args[0].text;
    int64_t count = call_integer(c, 1, 0);
    int64_t skipped = count < 0 ? -count : count_characters(c, text) - count;
    c->result->text = part_of(text, skip_characters(c, text, 0, skipped), text.size);
    return UPW_OK;
}

enum { TRIM_START = 1, TRIM_END = 2, MAX_TRIMMED_SET_BYTES = 1024 };

static upw_status trim(call *c) {
    slice text = c->args[0].text;
    slice unwanted = c->term->arg_count > 1 ? c->args[1].text : slice_of_text(" ");
    if (unwanted.size > MAX_TRIMMED_SET_BYTES)
        return FAIL(c->err, UPW_LIMIT, "the characters to trim take more than %d bytes",
                    MAX_TRIMMED_SET_BYTES);
    size_t start = 0, end = text.size;
    while (c->term->call.option & TRIM_START && start < end && !eval_stops(c->run, CALL_WORK)) {
        size_t next = character_end(text, start);
        if (find_bytes(c, unwanted, 0, part_of(text, start, next)) == SIZE_MAX) break;
        start = next;
    }
    while (c->term->call.option & TRIM_END && start < end && !eval_stops(c->run, CALL_WORK)) {
        size_t last = end - 1;
        while (last > start && (text.data[last] & 0xc0) == 0x80) last--;
        if (find_bytes(c, unwanted, 0, part_of(text, last, end)) == SIZE_MAX) break;
        end = last;
    }
    c->result->text = part_of(text, start, end);
    return UPW_OK;
}

static upw_status replace(call *c) {
    slice text = c->args[0].text, old = c->args[1].text;
    text_writer w = {.call = c};
    size_t at = 0;
    for (size_t found; old.size && (found = find_bytes(c, text, at, old)) != SIZE_MAX;) {
        TRY(text_write(&w, part_of(text, at, found)));
        TRY(text_write(&w, c->args[2].text));
        at = found + old.size;
    }
    c->result->text = text;
    return at ? text_write(&w, part_of(text, at, text.size)) : UPW_OK;
}

static upw_status reverse(call *c) {
    slice text = c->args[0].text;
    uint8_t *to;
    TRY(call_room(c, text.size, &to));
    for (size_t at = 0, end; at < text.size && !eval_stops(c->run, 1); at = end) {
        end = character_end(text, at);
        memcpy(to + text.size - end, text.data + at, end - at);
    }
    c->result->text = slice_of(to, text.size);
    return UPW_OK;
}

/* Fills `size` bytes with copies of a piece that is not empty, the last perhaps cut short. */
static void fill_with(call *c, uint8_t *to, size_t size, slice piece) {
    size_t done = MIN(size, piece.size);
    copy_text(c, to, slice_of(piece.data, done));
    for (; done < size && !c->run->stopped; done *= 2)
        copy_text(c, to + done, slice_of(to, MIN(done, size - done)));
}

static upw_status repeat(call *c) {
    slice text = c->args[0].text;
    size_t times = (size_t)MAX(call_integer(c, 1, 0), 0);
    uint8_t *to;
    TRY(scratch_take(c->run->chunk_memory, times, text.size, &to, c->err));
    if (text.size) fill_with(c, to, times * text.size, text);
    c->result->text = slice_of(to, times * text.size);
    return UPW_OK;
}

static upw_status pad(call *c) {
    slice text = c->args[0].text;
    slice fill = c->term->arg_count > 2 ? c->args[2].text : slice_of_text(" ");
    int64_t wanted = call_integer(c, 1, 0), fill_characters = count_characters(c, fill);
    int64_t missing = MIN(wanted - count_characters(c, text), SCRATCH_MOST_BYTES + 1);
    if (missing <= 0 || !fill_characters) {
        c->result->text = part_of(text, 0, skip_characters(c, text, 0, wanted));
        return UPW_OK;
    }
    size_t added = (size_t)(missing / fill_characters) * fill.size +
                   skip_characters(c, fill, 0, missing % fill_characters);
    bool on_left = c->term->call.option;
    uint8_t *to;
    TRY(call_room(c, text.size + added, &to));
    fill_with(c, on_left ? to : to + text.size, added, fill);
    copy_text(c, on_left ? to + added : to, text);
    c->result->text = slice_of(to, text.size + added);
    return UPW_OK;
}

static upw_status ends_with(call *c) {
    slice text = c->args[0].text, suffix = c->args[1].text;
    c->result->exact = suffix.size <= text.size &&
                       slice_equal(part_of(text, text.size - suffix.size, text.size), suffix);
    return UPW_OK;
}

static upw_status contains(call *c) {
    c->result->exact = find_bytes(c, c->args[0].text, 0, c->args[1].text) != SIZE_MAX;
    return UPW_OK;
}

static upw_status position(call *c) {
    size_t found = find_bytes(c, c->args[0].text, 0, c->args[1].text);
    c->result->exact =
        found == SIZE_MAX ? 0 : 1 + count_characters(c, part_of(c->args[0].text, 0, found));
    return UPW_OK;
}

/* overlay(text, with, start[, count]), where the count is at first that of `with`. */
static upw_status overlay(call *c) {
    slice text = c->args[0].text, with = c->args[1].text;
    int64_t first = call_integer(c, 2, 1), count = call_integer(c, 3, count_characters(c, with));
    if (first < 1) return FAIL(c->err, UPW_INVALID, "overlay counts characters from 1");
    size_t start = skip_characters(c, text, 0, first - 1);
    text_writer w = {.call = c};
    TRY(text_write(&w, part_of(text, 0, start)));
    TRY(text_write(&w, with));
    return text_write(&w, part_of(text, skip_characters(c, text, start, count), text.size));
}

/* Each character of the second text becomes the one at its place in the third, or nothing. */
static upw_status translate(call *c) {
    slice text = c->args[0].text, from = c->args[1].text, to = c->args[2].text;
    text_writer w = {.call = c};
    c->result->text = text;
    for (size_t at = 0, end; at < text.size; at = end) {
        end = character_end(text, at);
        slice piece = part_of(text, at, end);
        size_t found = find_bytes(c, from, 0, piece);
        if (found != SIZE_MAX) {
            size_t start = skip_characters(c, to, 0, count_characters(c, part_of(from, 0, found)));
            piece = part_of(to, start, skip_characters(c, to, start, 1));
        }
        TRY(text_write(&w, piece));
    }
    return UPW_OK;
}

/* The usual table of edit distances, of which one row is kept. */
static upw_status levenshtein(call *c) {
    slice longer = c->args[0].text, shorter = c->args[1].text;
    if (shorter.size > longer.size) {
        longer = shorter;
        shorter = c->args[0].text;
    }
    struct {
        int32_t point;
        uint32_t distance;
    } * row;
    size_t count = 0;
    TRY(TAKE(c->run->chunk_memory, row, shorter.size + 1, c->err));
    row[0].distance = 0;
    for (size_t at = 0; at < shorter.size && !eval_stops(c->run, 1);) {
        row[++count].point = next_code_point(shorter, &at);
        row[count].distance = (uint32_t)count;
    }
    for (size_t at = 0; at < longer.size && !eval_stops(c->run, count + 1);) {
        int32_t point = next_code_point(longer, &at);
        uint32_t diagonal = row[0].distance++;
        for (size_t i = 1; i <= count; i++) {
            uint32_t changed = diagonal + (row[i].point != point);
            diagonal = row[i].distance;
            row[i].distance = MIN(changed, MIN(diagonal, row[i - 1].distance) + 1);
        }
    }
    c->result->exact = row[count].distance;
    return UPW_OK;
}

static upw_status first_code_point(call *c) {
    utf8proc_int32_t point = 0;
    if (utf8proc_iterate(c->args[0].text.data, c->args[0].text.size, &point) <= 0) point = 0;
    c->result->exact = point;
    return UPW_OK;
}

static upw_status character(call *c) {
    int64_t point = call_integer(c, 0, 0);
    if (point < 0 || point > INT32_MAX || !utf8proc_codepoint_valid((utf8proc_int32_t)point))
        return FAIL(c->err, UPW_INVALID, "%lld is not a Unicode code point", (long long)point);
    uint8_t *to;
    TRY(call_room(c, 4, &to));
    c->result->text = slice_of(to, (size_t)utf8proc_encode_char((utf8proc_int32_t)point, to));
    return UPW_OK;
}

static upw_status join(call *c) {
    slice first = c->args[0].text, second = c->args[1].text;
    uint8_t *to;
    TRY(call_room(c, first.size + second.size, &to));
    copy_text(c, to, first);
    copy_text(c, to + first.size, second);
    c->result->text = slice_of(to, first.size + second.size);
    return UPW_OK;
}

/* || gives NULL for a NULL; concat, whose option is set, leaves it out. || also joins lists. */
static upw_status bind_join(binder *b, const sql_function *f, term **args, size_t count,
                            term **out) {
    if (!f->option && (term_kind(args[0]) == KIND_LIST || term_kind(args[1]) == KIND_LIST)) {
        const char *name = term_kind(args[0]) != KIND_LIST   ? "array_prepend"
                           : term_kind(args[1]) != KIND_LIST ? "array_append"
                                                             : "array_concat";
        return bind_function(b, name, args, count, out);
    }
    const field *type = plain_type(TYPE_STRING);
    for (size_t i = 0; i < count; i++) {
        TRY(bind_as_text(b, &args[i]));
        if (term_kind(args[i]) == KIND_BYTES) type = plain_type(TYPE_BINARY);
    }
    term *joined[2] = {0};
    for (size_t i = 0; i < count; i++) {
        term *piece[2];
        TRY(bind_cast(b, args[i], type, false, &piece[0]));
        if (f->option) {
            TRY(bind_constant(b, type, (datum){.text = slice_of_text("")}, &piece[1]));
            TRY(bind_choice(b, OP_COALESCE, 0, piece, 2, &piece[0]));
        }
        joined[i > 0] = piece[0];
        if (i > 0) TRY(bind_call(b, join, 0, type, joined, 2, &joined[0]));
    }
    *out = joined[0];
    return UPW_OK;
}

static upw_status bind_starts_with(binder *b, const sql_function *f, term **args, size_t count,
                                   term **out) {
    (void)f, (void)count;
    return bind_prefix(b, args[0], args[1], out);
}

/* The option is a literal_place. */
static upw_status bind_screened(binder *b, const sql_function *f, term **args, size_t count,
                                term **out) {
    TRY(bind_call(b, f->row, 0, plain_type(f->result), args, count, out));
    return text_screen_by_argument(b, *out, (literal_place)f->option);
}

const sql_function text_functions[] = {
    {"lower", "t", TYPE_STRING, change_case, TO_LOWER},
    {"upper", "t", TYPE_STRING, change_case, TO_UPPER},
    {"initcap", "t", TYPE_STRING, change_case, TO_CAPITALS},
    {"length", "b", TYPE_INT64, length},
    {"char_length", "t", TYPE_INT64, length},
    {"character_length", "t", TYPE_INT64, length},
    {"octet_length", "b", TYPE_INT64, length, 1},
    {"bit_length", "b", TYPE_INT64, length, 8},
    {"substr", "ti|i", TYPE_STRING, substring},
    {"substring", "ti|i", TYPE_STRING, substring},
    {"left", "ti", TYPE_STRING, left},
    {"right", "ti", TYPE_STRING, right},
    {"trim", "t|t", TYPE_STRING, trim, TRIM_START | TRIM_END},
    {"btrim", "t|t", TYPE_STRING, trim, TRIM_START | TRIM_END},
    {"ltrim", "t|t", TYPE_STRING, trim, TRIM_START},
    {"rtrim", "t|t", TYPE_STRING, trim, TRIM_END},
    {"replace", "ttt", TYPE_STRING, replace},
    {"reverse", "t", TYPE_STRING, reverse},
    {"repeat", "ti", TYPE_STRING, repeat},
    {"lpad", "ti|t", TYPE_STRING, pad, true},
    {"rpad", "ti|t", TYPE_STRING, pad, false},
    {"starts_with", "bb", .bind = bind_starts_with},
    {"ends_with", "bb", TYPE_BOOL, ends_with, PLACE_END, bind_screened},
    {"contains", "bb", TYPE_BOOL, contains, PLACE_ANY, bind_screened},
    {"strpos", "tt", TYPE_INT64, position},
    {"instr", "tt", TYPE_INT64, position},
    {"position", "tt", TYPE_INT64, position},
    {"overlay", "tti|i", TYPE_STRING, overlay},
    {"translate", "ttt", TYPE_STRING, translate},
    {"levenshtein", "tt", TYPE_INT64, levenshtein},
    {"ascii", "t", TYPE_INT64, first_code_point},
    {"chr", "i", TYPE_STRING, character},
    {"||", "aa", .bind = bind_join},
    {"concat", "a*", .option = true, .bind = bind_join},
    {0},
};
