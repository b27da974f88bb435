/* The types that options have. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "options/reader.h"

enum { NUMBER_TEXT_BYTES = 32 };

static bool is_text(const upw_value *v) {
    return v->kind == UPW_TEXT && v->as.bytes.data;
}

static slice text_of(const upw_value *v) {
    return slice_of(v->as.bytes.data, v->as.bytes.size);
}

/* A flag, a number or text as text. An empty list or map is "[]", and any other value "?". */
static slice spell(const upw_value *v, char room[NUMBER_TEXT_BYTES]) {
    if (is_text(v)) return text_of(v);
    if (v->kind == UPW_BOOL) return slice_of_text(v->as.boolean ? "true" : "false");
    if (v->kind == UPW_INT)
        snprintf(room, NUMBER_TEXT_BYTES, "%" PRId64, v->as.integer);
    else if (v->kind == UPW_UINT)
        snprintf(room, NUMBER_TEXT_BYTES, "%" PRIu64, v->as.uinteger);
    else if (v->kind == UPW_FLOAT && fabs(v->as.real) < 1e15 && v->as.real == floor(v->as.real))
        snprintf(room, NUMBER_TEXT_BYTES, "%" PRId64, (int64_t)v->as.real);
    else
        return slice_of_text(
            (v->kind == UPW_LIST || v->kind == UPW_MAP) && !v->as.list.count ? "[]" : "?");
    return slice_of_text(room);
}

upw_status option_flag(const given_option *o, bool *out) {
    char room[NUMBER_TEXT_BYTES];
    int word = option_word_index(spell(o->value, room), "false|true|0|1");
    *out = word % 2 == 1;
    return word < 0 ? OPTION_MUST_BE(o, "true or false") : UPW_OK;
}

upw_status option_number(const given_option *o, uint64_t most, uint64_t *out) {
    const upw_value *v = o->value;
    bool fits = v->kind == UPW_UINT || (v->kind == UPW_INT && v->as.integer >= 0);
    *out = fits ? v->as.uinteger : 0;
    if (is_text(v)) {
        slice digits = text_of(v);
        fits = digits.size > 0;
        for (size_t i = 0; fits && i < digits.size; i++)
            fits = digits.data[i] >= '0' && digits.data[i] <= '9' &&
                   !__builtin_mul_overflow(*out, 10, out) &&
                   !__builtin_add_overflow(*out, digits.data[i] - '0', out);
    }
    if (fits && *out <= most) return UPW_OK;
    return FAIL(o->reader->err, UPW_INVALID, "'%s' must be a whole number from 0 to %" PRIu64,
                o->name, most);
}

upw_status option_real(const given_option *o, double *out) {
    const upw_value *v = o->value;
    *out = v->kind == UPW_FLOAT  ? v->as.real
           : v->kind == UPW_INT  ? (double)v->as.integer
           : v->kind == UPW_UINT ? (double)v->as.uinteger
                                 : NAN;
    return isnan(*out) ? OPTION_MUST_BE(o, "a number") : UPW_OK;
}

upw_status option_float(const given_option *o, float *out) {
    double real;
    TRY(option_real(o, &real));
    if (isfinite(real) && fabs(real) > FLT_MAX)
        return OPTION_MUST_BE(o, "a number that fits a float32");
    *out = (float)real;
    return UPW_OK;
}

static upw_status copy_bytes(option_reader *r, slice from, const char **out) {
    char *copy;
    TRY(OPTIONS_NEW(r, copy, from.size + 1));
    if (from.size) memcpy(copy, from.data, from.size);
    *out = copy;
    return UPW_OK;
}

upw_status option_text(const given_option *o, const char **out) {
    if (!is_text(o->value)) return OPTION_MUST_BE(o, "text");
    slice text = text_of(o->value);
    if (memchr(text.data, 0, text.size)) return OPTION_MUST_BE(o, "text without NUL characters");
    return copy_bytes(o->reader, text, out);
}

upw_status option_list(const given_option *o, size_t *count) {
    const upw_value *v = o->value;
    if (v->kind != UPW_LIST || (v->as.list.count && !v->as.list.items))
        return OPTION_MUST_BE(o, "a list");
    *count = v->as.list.count;
    return UPW_OK;
}

upw_status read_flag(const given_option *o) {
    return option_flag(o, option_member(o));
}

upw_status read_opposite(const given_option *o) {
    bool flag;
    TRY(option_flag(o, &flag));
    *(bool *)option_member(o) = !flag;
    return UPW_OK;
}

upw_status read_number(const given_option *o) {
    uint64_t number;
    TRY(option_number(o, o->row->size == sizeof(uint32_t) ? UINT32_MAX : INT64_MAX, &number));
    memcpy(option_member(o), &number, o->row->size);
    return UPW_OK;
}

static void mark_set(const given_option *o) {
    ((bool *)o->target)[o->row->count_offset] = true;
}

upw_status read_optional_number(const given_option *o) {
    mark_set(o);
    return read_number(o);
}

upw_status read_optional_real(const given_option *o) {
    mark_set(o);
    return option_float(o, option_member(o));
}

upw_status read_text(const given_option *o) {
    return option_text(o, option_member(o));
}

/* Adds "a, b or c" to the error. */
static void append_words(upw_error *err, const char *words) {
    words += strspn(words, "|");
    for (const char *end; *words; words = end + (*end != 0)) {
        end = strchrnul(words, '|');
        error_append(err, "%.*s%s", (int)(end - words), words,
                     !*end                  ? ""
                     : strchr(end + 1, '|') ? ", "
                                            : " or ");
    }
}

upw_status read_choice(const given_option *o) {
    const char *text;
    TRY(option_text(o, &text));
    int choice =
        text[strspn(text, "_")] ? option_word_index(slice_of_text(text), o->row->words) : -1;
    *(int *)option_member(o) = choice;
    if (choice >= 0) return UPW_OK;
    error_set(o->reader->err, UPW_INVALID, "'%s' must be ", o->name);
    append_words(o->reader->err, o->row->words);
    error_append(o->reader->err, ", not '%s'", text);
    return UPW_INVALID;
}

/* The message leaves the value out, since it may be a secret. */
upw_status read_only_words(const given_option *o) {
    char room[NUMBER_TEXT_BYTES];
    const char *words = o->row->words;
    if (option_word_index(spell(o->value, room), words) >= 0) return UPW_OK;
    error_set(o->reader->err, UPW_UNSUPPORTED, "the option '%s' is not supported", o->name);
    if (words && *words && strcmp(words, "false") != 0 && strcmp(words, "[]") != 0) {
        error_append(o->reader->err, ", except as ");
        append_words(o->reader->err, words);
    }
    return UPW_UNSUPPORTED;
}

upw_status read_texts(const given_option *o) {
    size_t count = 1;
    bool just_one = o->value->kind == UPW_TEXT;
    if (!just_one) TRY(option_list(o, &count));
    const char **texts;
    TRY(OPTIONS_NEW(o->reader, texts, count));
    for (size_t i = 0; i < count; i++) {
        given_option item = just_one ? *o : option_item(o, i);
        if (item.value->kind != UPW_TEXT) return OPTION_MUST_BE(o, "a list of texts");
        TRY(option_text(&item, &texts[i]));
    }
    *(const char ***)option_member(o) = texts;
    *option_count(o) = count;
    return UPW_OK;
}

upw_status read_settings(const given_option *o) {
    const upw_value *v = o->value;
    if (v->kind != UPW_MAP || v->as.list.count % 2 || (v->as.list.count && !v->as.list.items))
        return OPTION_MUST_BE(o, "an object of texts");
    upw_setting *settings;
    TRY(OPTIONS_NEW(o->reader, settings, v->as.list.count / 2));
    for (size_t i = 0; i < v->as.list.count / 2; i++) {
        given_option key = option_item(o, 2 * i), value = option_item(o, 2 * i + 1);
        upw_kind kind = value.value->kind;
        char room[NUMBER_TEXT_BYTES];
        if (key.value->kind != UPW_TEXT) return OPTION_MUST_BE(o, "an object of texts");
        TRY(option_text(&key, &settings[i].key));
        if (kind == UPW_TEXT)
            TRY(option_text(&value, &settings[i].value));
        else if (kind == UPW_BOOL || kind == UPW_INT || kind == UPW_UINT)
            TRY(copy_bytes(o->reader, spell(value.value, room), &settings[i].value));
        else
            return OPTION_MUST_BE(o, "an object of texts");
    }
    *(upw_setting **)option_member(o) = settings;
    *option_count(o) = v->as.list.count / 2;
    return UPW_OK;
}

static upw_status copy_value(const given_option *o, unsigned depth, upw_value *out) {
    const upw_value *v = o->value;
    *out = *v;
    if (v->kind == UPW_TEXT || v->kind == UPW_BYTES || v->kind == UPW_UUID) {
        if (v->as.bytes.size && !v->as.bytes.data) return OPTION_MUST_BE(o, "a list of values");
        return copy_bytes(o->reader, text_of(v), &out->as.bytes.data);
    }
    if ((unsigned)v->kind < UPW_TEXT) return UPW_OK;
    if (v->kind != UPW_LIST)
        return OPTION_MUST_BE(o,
                              "a list of numbers, texts, times and the like, or of lists of them");
    if (depth > UPW_MAX_NESTING)
        return FAIL(o->reader->err, UPW_LIMIT, "'%s' nests at most %d deep", o->name,
                    UPW_MAX_NESTING);
    size_t count;
    upw_value *items;
    TRY(option_list(o, &count));
    TRY(OPTIONS_NEW(o->reader, items, count));
    for (size_t i = 0; i < count; i++) {
        given_option item = option_item(o, i);
        TRY(copy_value(&item, depth + 1, &items[i]));
    }
    out->as.list.items = items;
    return UPW_OK;
}

upw_status read_values(const given_option *o) {
    upw_value copy;
    TRY(option_list(o, option_count(o)));
    TRY(copy_value(o, 0, &copy));
    *(const upw_value **)option_member(o) = copy.as.list.items;
    return UPW_OK;
}
