/* The library parses plain numerals and ISO 8601. Other notations are normalised for it. */
#include "input/convert.h"

#include <float.h>

#include "base64.h"
#include "extensions.h"
#include "input/changes.h"
#include "input/names.h"

static bool holds_dates(upw_type type) {
    return type == UPW_TYPE_DATE || type == UPW_TYPE_TIMESTAMP;
}

size_t converter_find(const converter *c, span name, size_t likely) {
    if (likely < c->child_count && span_equal(name, c->children[likely].name)) return likely;
    for (size_t i = 0; i < c->child_count; i++)
        if (span_equal(name, c->children[i].name)) return i;
    /* To inference, names that differ at all are different columns. */
    size_t alike = find_column(c->field, name);
    return alike < c->child_count && c->children[alike].inferred ? NO_COLUMN : alike;
}

static inline upw_status append_text(upw_builder *to, span text, upw_error *err) {
    return upw_builder_append_at(to, &(upw_value){UPW_TEXT, .as.bytes = {text.data, text.size}},
                                 err);
}

static inline upw_status append_bool(upw_builder *to, bool truth, upw_error *err) {
    return upw_builder_append_at(to, &(upw_value){UPW_BOOL, .as.boolean = truth}, err);
}

static upw_status append_null(upw_builder *to, upw_error *err) {
    return upw_builder_append_at(to, &(upw_value){UPW_NULL}, err);
}

__attribute__((cold)) static upw_status refuse(const converter *c, span text, const char *advice,
                                               upw_error *err) {
    char *type;
    TRY(upw_field_type_text(c->field, &type, err));
    set_error(err, UPW_INVALID, "'%s' is not a value of type %s%s", excerpt(text).text, type,
              advice);
    upw_free(type);
    return UPW_INVALID;
}

static upw_status refuse_guess(const converter *c, span text, upw_error *err) {
    return refuse(c, text, ", which the first rows suggested", err);
}

/* Finds a double that the column rounds as it would the numeral itself, if that is easy. */
static inline bool easy_float(const numeral *n, span text, size_t width, double *out) {
    static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                          1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                          1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    size_t digits = n->digits;
    for (const char *at = text.data + n->negative; digits > 18 && (*at == '0' || *at == '.'); at++)
        digits -= *at == '0';
    if (n->has_exponent || digits > 18 || n->fraction >= COUNT_OF(exact_powers)) return false;
    double magnitude = (double)(int64_t)n->value / exact_powers[n->fraction];
    *out = n->negative ? -magnitude : magnitude;
    /* A quotient of exact terms is correctly rounded. */
    if (width == sizeof(double)) return n->value <= UINT64_C(1) << 53;
    /* A float32 would round 16777217. The library decides whether such an integer fits. */
    if (!n->has_point && n->value > UINT64_C(1) << FLT_MANT_DIG) return false;
    /* It is within two units of the last place, which matters only midway between two floats. */
    uint64_t bits;
    memcpy(&bits, out, sizeof bits);
    const uint32_t midway = 1 << (DBL_MANT_DIG - FLT_MANT_DIG - 1);
    return width == sizeof(float) && (bits - midway + 4) % (2 * midway) > 8;
}

static inline upw_status append_numeral(const converter *c, upw_builder *to, const numeral *n,
                                        span text, upw_error *err) {
    if (c->guess && !numeral_candidates(n, text, c->guess)) return refuse_guess(c, text, err);
    if (c->type == UPW_TYPE_FLOAT) {
        if (c->awaited_sign != VERSION_IMPOSSIBLE && version_sign_of(n, text) == c->awaited_sign)
            return refuse_guess(c, text, err);
        upw_value value = {UPW_FLOAT};
        if (easy_float(n, text, c->width, &value.as.real))
            return upw_builder_append_at(to, &value, err);
    } else if (!n->has_point && !n->has_exponent && n->digits <= 18) {
        int64_t magnitude = (int64_t)n->value;
        return upw_builder_append_at(
            to, &(upw_value){UPW_INT, .as.integer = n->negative ? -magnitude : magnitude}, err);
    }
    return append_text(to, text, err);
}

/* Picks between what a cell means by each convention. `*out` is NULL if it fits neither. */
static upw_status choose(const converter *c, span text, const normal_form meanings[CONVENTIONS],
                         const bool fits[CONVENTIONS], const normal_form **out, upw_error *err) {
    bool dates = holds_dates(c->type);
    convention by = c->convention;
    if (by == UNSETTLED) {
        if (fits[0] && fits[1] &&
            !span_equal(normal_text(&meanings[0]), normal_text(&meanings[1]))) {
            const char *flags = dates ? "--date-order dmy or --date-order mdy"
                                      : "--decimal-mark point or --decimal-mark comma";
            return FAIL(err, AMBIGUOUS, "'%s' is ambiguous: it is %s or %s. Settle it with %s",
                        excerpt(text).text, meanings[0].text, meanings[1].text, flags);
        }
        by = (convention)!fits[0];
        if (!dates && c->tentative && fits[by] && by == DECIMAL_COMMA)
            return refuse_guess(c, text, err);
    }
    *out = fits[by] ? &meanings[by] : NULL;
    if (fits[by] || !fits[!by]) return UPW_OK;
    if (dates)
        return INVALID(err, "'%s' does not have the %s first, as this column does (--date-order)",
                       excerpt(text).text, by == DAY_FIRST ? "day" : "month");
    return INVALID(err, "'%s' is no number with a decimal %s, as this column has (--decimal-mark)",
                   excerpt(text).text, by == DECIMAL_POINT ? "point" : "comma");
}

static upw_status convert_unusual_number(const converter *c, upw_builder *to, span text,
                                         upw_error *err) {
    normal_form meanings[CONVENTIONS];
    bool fits[CONVENTIONS];
    for (convention by = 0; by < CONVENTIONS; by++)
        fits[by] = normalize_number(text, by, &meanings[by]);
    const normal_form *meant;
    TRY(choose(c, text, meanings, fits, &meant, err));
    if (meant) return append_text(to, normal_text(meant), err);
    if (c->type == UPW_TYPE_FLOAT && is_not_finite(text)) return append_text(to, text, err);
    return is_one_of(text, "nan") ? append_null(to, err) : refuse(c, text, "", err);
}

/* Whether a plain numeral means just what it says in this column. */
static inline bool is_plain_here(const converter *c, const numeral *n, cell_kind kind) {
    if (kind == CELL_LITERAL) return true;
    if (kind == CELL_STRING && c->guess) return false;
    if (!n->has_point || c->convention == DECIMAL_POINT) return true;
    return c->convention == UNSETTLED && (c->assumes_point || n->fraction != 3);
}

static upw_status convert_count(const converter *c, upw_builder *to, const numeral *n, span text,
                                upw_error *err) {
    normal_form iso;
    datetime m;
    if (c->options->epoch != EPOCH_NONE)
        return normalize_count(n, c->options->epoch, &iso) ? append_text(to, normal_text(&iso), err)
                                                           : refuse(c, text, "", err);
    if (text.size == 8 && n->digits == 8) {
        const char *d = text.data;
        char spaced[] = {d[0], d[1], d[2], d[3], '-', d[4], d[5], '-', d[6], d[7]};
        span date = {spaced, sizeof spaced};
        if (read_datetime(date, DAY_FIRST, &m)) return append_text(to, date, err);
    }
    return FAIL(err, AMBIGUOUS,
                "'%s' is a number where a date belongs. Say what it counts with --epoch d, s, ms, "
                "us or ns (since 1970) or --epoch excel (a spreadsheet's serial number)",
                excerpt(text).text);
}

static upw_status convert_unusual_datetime(const converter *c, upw_builder *to, span text,
                                           upw_error *err) {
    numeral n;
    if (is_numeral(text, &n)) return convert_count(c, to, &n, text, err);
    normal_form meanings[CONVENTIONS];
    bool fits[CONVENTIONS];
    for (convention by = 0; by < CONVENTIONS; by++) {
        datetime m;
        fits[by] = read_datetime(text, by, &m);
        if (!fits[by]) continue;
        if (m.short_year && c->options->date_order == UNSETTLED)
            return FAIL(err, AMBIGUOUS,
                        "'%s' has a year of two digits. With --date-order dmy or --date-order mdy "
                        "it is taken to come last, and to lie between 1969 and 2068",
                        excerpt(text).text);
        normalize_datetime(&m, &meanings[by]);
    }
    const normal_form *meant;
    TRY(choose(c, text, meanings, fits, &meant, err));
    if (meant) return append_text(to, normal_text(meant), err);
    return is_one_of(text, "nan") ? append_null(to, err) : append_text(to, text, err);
}

static inline bool has_seven_decimals(span text) {
    const char *end = text.data + text.size, *point = memchr(text.data, '.', text.size);
    size_t digits = 0;
    while (point && point + digits + 1 < end && is_digit(point[digits + 1])) digits++;
    return digits > 6;
}

/* Whether the text looks like ISO 8601 of the kind that is guessed, if any is. */
static inline bool is_iso_here(const converter *c, span text) {
    if (text.size < 10 || text.data[4] != '-' || text.data[7] != '-') return false;
    if (!c->guess) return true;
    if (c->guess == READ_DATE) return text.size == 10;
    if (text.size == strlen("2026-03-04T10:20:30") && text.data[13] == ':' && text.data[16] == ':')
        return c->guess < READ_UTC_MICROS;
    const char *end = text.data + text.size;
    /* The builder would drop a seventh decimal place, which must change the guess instead. */
    if (c->guess & (READ_LOCAL_MICROS | READ_UTC_MICROS) && has_seven_decimals(text)) return false;
    bool zoned = is_letter(end[-1]) || find_any(text.data + 10, end, '+', '-', '-') < end;
    return zoned == (c->guess >= READ_UTC_MICROS);
}

static upw_status convert_unusual_bool(const converter *c, upw_builder *to, span text,
                                       upw_error *err) {
    int index = word_index(text, "true|false|1|0|yes|no|t|f|y|n|on|off|1.0|0.0|wahr|falsch|vrai|"
                                 "faux|verdadero|falso");
    if (index < 0) return is_one_of(text, "nan") ? append_null(to, err) : refuse(c, text, "", err);
    return append_bool(to, index % 2 == 0, err);
}

static upw_status convert_time(const converter *c, upw_builder *to, span text, upw_error *err) {
    numeral n;
    normal_form iso;
    if (is_numeral(text, &n) && !n.has_point) return append_numeral(c, to, &n, text, err);
    bool is_time = c->type == UPW_TYPE_TIME && normalize_time(text, &iso);
    return append_text(to, is_time ? normal_text(&iso) : text, err);
}

static upw_status convert_nested_text(const converter *c, upw_builder *to, span text,
                                      cell_kind kind, upw_error *err) {
    bool bracketed = span_starts(text, "[") || span_starts(text, "{");
    if (!bracketed || (kind == CELL_STRING && c->inferred)) return refuse(c, text, "", err);
    buffer unescaped = {0};
    json_scanner j = json_scan(text, &unescaped, true);
    upw_status rc = convert_json(c, to, &j, err);
    buffer_free(&unescaped);
    return rc == UPW_OK ? json_finish(&j, err) : rc;
}

__attribute__((noinline)) static bool allows_guess(const converter *c, const cell *value) {
    unsigned candidates = 0;
    for (convention by = 0; by < CONVENTIONS; by++)
        if (c->convention == by || c->convention == UNSETTLED)
            candidates |= cell_candidates(*value, by);
    return candidates & c->guess;
}

/* Kept apart, so that plain cells pay nothing for it. */
__attribute__((noinline)) static upw_status
convert_unusual_cell(const converter *c, upw_builder *to, const cell *value, upw_error *err) {
    span text = span_trim(value->text);
    if (means_missing(text)) return append_null(to, err);
    if (c->child_count) return convert_nested_text(c, to, text, value->kind, err);
    if (c->guess && !allows_guess(c, value)) return refuse_guess(c, text, err);
    switch (c->type) {
    case UPW_TYPE_BOOL: return convert_unusual_bool(c, to, text, err);
    case UPW_TYPE_INT:
    case UPW_TYPE_UINT:
    case UPW_TYPE_FLOAT:
    case UPW_TYPE_DECIMAL: return convert_unusual_number(c, to, text, err);
    case UPW_TYPE_DATE:
    case UPW_TYPE_TIMESTAMP: return convert_unusual_datetime(c, to, text, err);
    case UPW_TYPE_TIME:
    case UPW_TYPE_DURATION: return convert_time(c, to, text, err);
    default: return refuse(c, text, "", err);
    }
}

/* The functions that `convert` points to. Each handles its type's plain cells itself. */

static upw_status convert_string(const converter *c, upw_builder *to, const cell *value,
                                 upw_error *err) {
    if (c->guess && !allows_guess(c, value)) return refuse_guess(c, value->text, err);
    if (value->kind == CELL_LITERAL && !c->inferred && is_one_of(value->text, "true|false"))
        return refuse(c, value->text, ", for it has no quotes", err);
    upw_status rc = append_text(to, value->text, err);
    if (rc == UPW_INVALID) extend_error(err, " (--encoding names the file's encoding)");
    return rc;
}

static upw_status convert_binary(const converter *c, upw_builder *to, const cell *value,
                                 upw_error *err) {
    buffer bytes = {0};
    upw_status rc;
    if (value->kind != CELL_LITERAL && base64_decode(value->text, &bytes))
        rc = upw_builder_append(to, (upw_value){UPW_BYTES, .as.bytes = {bytes.data, bytes.size}},
                                err);
    else
        rc = refuse(c, value->text, ", which is written in base64", err);
    buffer_free(&bytes);
    return rc;
}

/* The library checks the text when the row is written. */
static upw_status convert_json_text(const converter *c, upw_builder *to, const cell *value,
                                    upw_error *err) {
    (void)c;
    return span_trim(value->text).size ? append_text(to, value->text, err) : append_null(to, err);
}

/* Any JSON value is taken as it is written, so a string stays a string. */
static upw_status convert_any_json(upw_builder *to, json_scanner *j, upw_error *err) {
    const char *start = j->at;
    TRY(json_skip(j, err));
    span text = span_between(start, j->at);
    bool is_null = is_one_of(text, "null|none");
    return is_null ? append_null(to, err) : append_text(to, text, err);
}

/* Base64, as for other binary, never has a UUID's hyphens. */
static upw_status convert_uuid(const converter *c, upw_builder *to, const cell *value,
                               upw_error *err) {
    span text = span_trim(value->text);
    if (means_missing(text)) return append_null(to, err);
    bool is_base64 =
        text.size == strlen("AAAAAAAAAAAAAAAAAAAAAA==") && text.data[text.size - 1] == '=';
    return is_base64 ? convert_binary(c, to, value, err) : append_text(to, text, err);
}

static upw_status convert_number(const converter *c, upw_builder *to, const cell *value,
                                 upw_error *err) {
    numeral n;
    if (is_numeral(value->text, &n) && is_plain_here(c, &n, value->kind))
        return append_numeral(c, to, &n, value->text, err);
    return convert_unusual_cell(c, to, value, err);
}

static upw_status convert_datetime(const converter *c, upw_builder *to, const cell *value,
                                   upw_error *err) {
    if (is_iso_here(c, value->text) && append_text(to, value->text, err) == UPW_OK) return UPW_OK;
    return convert_unusual_cell(c, to, value, err);
}

static upw_status convert_bool(const converter *c, upw_builder *to, const cell *value,
                               upw_error *err) {
    span text = value->text;
    bool truth = text.size == 4;
    /* The last four letters tell the two words apart, and the bit 0x20 makes them small. */
    if (value->kind != CELL_STRING && (truth || (text.size == 5 && lower(text.data[0]) == 'f'))) {
        uint32_t letters, wanted;
        memcpy(&letters, text.data + text.size - 4, 4);
        memcpy(&wanted, truth ? "true" : "alse", 4);
        if ((letters | 0x20202020) == wanted) return append_bool(to, truth, err);
    }
    return convert_unusual_cell(c, to, value, err);
}

static cell_function *function_for(const upw_field *field) {
    upw_type type = upw_field_type(field);
    if (holds_json(field)) return convert_json_text;
    if (holds_uuids(field)) return convert_uuid;
    if (type == UPW_TYPE_STRING) return convert_string;
    if (type == UPW_TYPE_BINARY) return convert_binary;
    if (type == UPW_TYPE_BOOL) return convert_bool;
    if (type >= UPW_TYPE_INT && type <= UPW_TYPE_DECIMAL) return convert_number;
    return holds_dates(type) ? convert_datetime : convert_unusual_cell;
}

/* A struct may be written as a list too, as the entries of a map often are. */
static upw_status convert_items(const converter *c, upw_builder *to, json_scanner *j,
                                upw_error *err) {
    bool by_position = c->type == UPW_TYPE_STRUCT;
    size_t wanted = by_position ? c->child_count : c->width, count = 0;
    bool fixed = by_position || c->type == UPW_TYPE_FIXED_LIST;
    upw_builder *items = upw_builder_child(to, 0);
    TRY(json_enter(j, err));
    for (bool more;; count++) {
        TRY(json_next_item(j, &more, err));
        if (!more) break;
        if (fixed && count >= wanted)
            TRY(json_skip(j, err));
        else if (by_position)
            TRY(convert_json(&c->children[count], upw_builder_child(to, count), j, err));
        else
            TRY(convert_json(c->children, items, j, err));
    }
    if (fixed && count != wanted)
        return INVALID(err, "expected %s %zu, got %zu",
                       by_position ? "a list of length" : "dimension", wanted, count);
    return upw_builder_end(to, err);
}

static upw_status convert_members(const converter *c, upw_builder *to, json_scanner *j,
                                  upw_error *err) {
    TRY(json_enter(j, err));
    for (size_t index = 0;; index++) {
        bool more;
        span name;
        TRY(json_next_member(j, &more, &name, err));
        if (!more) return upw_builder_end(to, err);
        index = converter_find(c, name, index);
        if (index == NO_COLUMN && c->options->ignore_unknown_columns && !c->inferred) {
            TRY(json_skip(j, err));
            continue;
        }
        if (index == NO_COLUMN) {
            set_error(err, UPW_INVALID, "there is no field '%s'", excerpt(name).text);
            suggest_column(c->field, name, err);
            return UPW_INVALID;
        }
        upw_status rc = convert_json(&c->children[index], upw_builder_child(to, index), j, err);
        if (rc != UPW_OK && !names_column(err))
            prefix_error(err, "field '%s': ", c->children[index].name.data);
        TRY(rc);
    }
}

static upw_status convert_entries(const converter *c, upw_builder *to, json_scanner *j,
                                  upw_error *err) {
    const converter *parts = c->children->children;
    upw_builder *entry = upw_builder_child(to, 0);
    TRY(json_enter(j, err));
    for (bool more;;) {
        cell key = {.kind = CELL_STRING};
        TRY(json_next_member(j, &more, &key.text, err));
        if (!more) return upw_builder_end(to, err);
        TRY(convert_cell(&parts[0], upw_builder_child(entry, 0), &key, err));
        TRY(convert_json(&parts[1], upw_builder_child(entry, 1), j, err));
        TRY(upw_builder_end(entry, err));
    }
}

upw_status convert_json(const converter *c, upw_builder *to, json_scanner *j, upw_error *err) {
    char open = json_peek(j);
    numeral n;
    span digits;
    if (c->convert == convert_number && !c->null_word.data && json_take_numeral(j, &n, &digits))
        return append_numeral(c, to, &n, digits, err);
    if (c->convert == convert_json_text) return convert_any_json(to, j, err);
    if (open != '[' && open != '{') {
        cell value;
        TRY(json_scalar(j, &value, err));
        return convert_cell(c, to, &value, err);
    }
    if (open == '[' && c->child_count && c->guess != READ_STRUCT)
        return convert_items(c, to, j, err);
    if (open == '{' && c->type == UPW_TYPE_STRUCT) return convert_members(c, to, j, err);
    if (open == '{' && c->type == UPW_TYPE_MAP) return convert_entries(c, to, j, err);
    const char *start = j->at;
    TRY(json_skip(j, err));
    span text = span_between(start, j->at);
    bool kept_as_text = c->type == UPW_TYPE_STRING && c->inferred && !c->guess;
    return kept_as_text ? append_text(to, text, err) : refuse(c, text, "", err);
}

void converter_init(converter *c, const upw_field *field, const survey *s,
                    const column_profile *seen, bool tentative) {
    upw_type type = upw_field_type(field);
    unsigned chosen = seen ? seen->chosen : 0;
    const char *null_word = s->options->null_word;
    *c = (converter){
        .convert = function_for(field),
        .field = field,
        .name = span_of(upw_field_name(field)),
        .null_word = null_word ? span_of(null_word) : (span){0},
        .type = type,
        .width = upw_field_width(field),
        .options = s->options,
        .convention = holds_dates(type) ? survey_date_order(s, seen) : survey_decimal_mark(s, seen),
        .assumes_point = !s->expects_commas,
        .inferred = chosen != 0,
        .in_key = is_key_column(s->options, field, span_of(upw_field_name(field))),
        .tentative = tentative,
        .guess = tentative && chosen != READ_TEXT ? chosen : 0,
        .child_count = upw_field_child_count(field),
    };
    c->awaited_sign = c->guess ? survey_awaited_sign(s, seen) : VERSION_IMPOSSIBLE;
    if (seen && seen->new_name && span_equal(c->name, span_of(seen->new_name)))
        c->name = span_of(seen->name);
    if (c->child_count) c->children = allocate(c->child_count, sizeof *c->children);
    for (size_t i = 0; i < c->child_count; i++) {
        const upw_field *child = upw_field_child(field, i);
        const column_profile *part = seen ? seen->items : NULL;
        if (type == UPW_TYPE_STRUCT) part = survey_find(seen, upw_field_name(child));
        converter_init(&c->children[i], child, s, part, tentative);
    }
}

void converter_free(converter *c) {
    for (size_t i = 0; i < c->child_count; i++) converter_free(&c->children[i]);
    free(c->children);
    *c = (converter){0};
}
