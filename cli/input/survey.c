#include "input/survey.h"

#include <inttypes.h>

#include "input/changes.h"
#include "input/names.h"
#include "terminal.h"

/* An object with more names than this is a dictionary of data, and is kept as JSON text. */
enum { MAX_STRUCT_MEMBERS = 1000 };
/* With this many more cells of text than of any type, a column has nothing more to show. */
enum { PLAINLY_TEXT = 100 };

static column_profile new_profile(char *name) {
    return (column_profile){name, {READ_ANYTHING, READ_ANYTHING}, .fewest_items = SIZE_MAX};
}

static void profile_free(column_profile *f) {
    for (size_t i = 0; i < f->member_count; i++) profile_free(&f->members[i]);
    if (f->items) profile_free(f->items);
    free(f->members);
    free(f->items);
    free(f->name);
    free(f->new_name);
}

void survey_start(survey *s, const input_options *options, char delimiter) {
    *s = (survey){options, delimiter, new_profile(NULL)};
}

void survey_free(survey *s) {
    profile_free(&s->row);
    buffer_free(&s->unescaped);
    buffer_free(&s->renamed);
    *s = (survey){0};
}

column_profile *survey_member(column_profile *of, span name) {
    /* Rows mostly repeat their order, so the search starts after the last member found. */
    for (size_t tried = 0; tried < of->member_count; tried++) {
        column_profile *member = &of->members[of->next_member++ % of->member_count];
        if (span_equal(name, span_of(member->name))) return member;
    }
    if (of->member_count > UPW_MAX_FIELDS || memchr(name.data, 0, name.size)) return NULL;
    of->members = grow(of->members, of->member_count, &of->member_capacity, sizeof *of->members);
    of->members[of->member_count] = new_profile(span_copy(name));
    of->next_member = 0;
    return &of->members[of->member_count++];
}

static const char *column_name(const column_profile *f) {
    return f->new_name ? f->new_name : f->name;
}

const column_profile *survey_find(const column_profile *of, const char *name) {
    const column_profile *alike = NULL;
    for (size_t i = 0; of && i < of->member_count; i++)
        if (strcmp(column_name(&of->members[i]), name) == 0) return &of->members[i];
    for (size_t i = 0; of && i < of->member_count && !alike; i++)
        if (names_match(span_of(of->members[i].name), span_of(name))) alike = &of->members[i];
    return alike;
}

static void narrow(column_profile *f, unsigned candidates) {
    for (int by = 0; by < CONVENTIONS; by++) f->candidates[by] &= candidates | READ_TEXT;
}

/* A quick test that is right when it says no. */
static bool may_depend_on_convention(cell c) {
    const char *end = c.text.data + c.text.size;
    if (c.kind == CELL_LITERAL ||
        (c.text.size >= 10 && c.text.data[4] == '-' && c.text.data[7] == '-'))
        return false;
    return find_any(c.text.data, end, '.', ',', '/') < end || memchr(c.text.data, '-', c.text.size);
}

static void observe_version(column_profile *f, cell c) {
    numeral n;
    span text = span_trim(c.text);
    bool plain = c.kind != CELL_LITERAL && is_numeral(text, &n);
    switch (plain ? version_sign_of(&n, text) : VERSION_IMPOSSIBLE) {
    case VERSION_SHORT: f->short_versions |= UINT64_C(1) << n.value / 10 % 64; break;
    case VERSION_ENDS_IN_0: f->versions_ending_in_0 |= UINT64_C(1) << n.value / 100 % 64; break;
    case VERSION_IMPOSSIBLE: f->cannot_be_versions = true; break;
    case VERSION_POSSIBLE: break;
    }
}

static void observe_scalar(const survey *s, column_profile *f, cell c) {
    if (f->text_cells > f->typed_cells + PLAINLY_TEXT) return;
    const char *null_word = s->options->null_word;
    if (null_word && span_equal(c.text, span_of(null_word))) c.kind = CELL_NULL;
    unsigned candidates[CONVENTIONS] = {cell_candidates(c, DECIMAL_POINT)};
    if (candidates[0] == READ_ANYTHING) {
        f->has_null = true;
        return;
    }
    candidates[1] = may_depend_on_convention(c) ? cell_candidates(c, DECIMAL_COMMA) : candidates[0];
    bool short_year = (candidates[0] | candidates[1]) & READ_SHORT_YEAR;
    f->has_short_year |= short_year;
    f->has_not_finite |= candidates[0] & READ_FLOAT && is_not_finite(c.text);
    if (!f->cannot_be_versions) observe_version(f, c);
    for (int by = 0; by < CONVENTIONS; by++) {
        f->candidates[by] &= candidates[by];
        f->numbers[by] += candidates[by] & READ_NUMBERS && !(candidates[!by] & READ_NUMBERS);
        f->dates[by] +=
            !short_year && candidates[by] & READ_DATETIMES && !(candidates[!by] & READ_DATETIMES);
    }
    f->has_more_than_no = f->has_more_than_no || !is_one_of(c.text, "no");
    if ((candidates[0] | candidates[1]) != READ_TEXT) {
        f->typed_cells++;
    } else if (f->text_cells++ == 0) {
        f->first_text = excerpt(c.text);
        f->first_text_line = s->line;
    }
}

/* NULL if `columns` is, or has no such column. */
static const upw_field *declared(const upw_field *columns, const column_profile *f) {
    return columns ? upw_field_child(columns, find_column(columns, span_of(column_name(f)))) : NULL;
}

/* Of a deletion, only the key counts (changes.h). */
static bool counts_in_this_row(const survey *s, const column_profile *column) {
    return !s->in_deletion ||
           is_key_column(s->options, declared(s->columns, column), span_of(column->name));
}

static upw_status observe_json(survey *s, column_profile *f, json_scanner *j, upw_error *err);

static upw_status observe_list(survey *s, column_profile *f, json_scanner *j, upw_error *err) {
    narrow(f, READ_LIST);
    if (!f->items) {
        f->items = allocate(1, sizeof *f->items);
        *f->items = new_profile(NULL);
    }
    TRY(json_enter(j, err));
    size_t count = 0;
    for (bool more;; count++) {
        TRY(json_next_item(j, &more, err));
        if (!more) break;
        TRY(observe_json(s, f->items, j, err));
    }
    f->fewest_items = MIN(f->fewest_items, count);
    f->most_items = MAX(f->most_items, count);
    return UPW_OK;
}

static upw_status observe_object(survey *s, column_profile *f, json_scanner *j, upw_error *err) {
    narrow(f, READ_STRUCT);
    TRY(json_enter(j, err));
    for (bool more;;) {
        span name;
        TRY(json_next_member(j, &more, &name, err));
        if (!more) return UPW_OK;
        if (f != &s->row && f->member_count > MAX_STRUCT_MEMBERS) narrow(f, READ_TEXT);
        column_profile *member = f->candidates[0] & READ_STRUCT ? survey_member(f, name) : NULL;
        if (member && f == &s->row && !counts_in_this_row(s, member)) member = NULL;
        TRY(member ? observe_json(s, member, j, err) : json_skip(j, err));
    }
}

static upw_status observe_json(survey *s, column_profile *f, json_scanner *j, upw_error *err) {
    if (json_peek(j) == '[') return observe_list(s, f, j, err);
    if (json_peek(j) == '{') return observe_object(s, f, j, err);
    cell c;
    TRY(json_scalar(j, &c, err));
    observe_scalar(s, f, c);
    return UPW_OK;
}

/* Faults are left for the parser to report. */
static bool observe_if_valid(survey *s, column_profile *f, span text, bool relaxed) {
    upw_error ignored;
    json_scanner trial = json_scan(text, &s->unescaped, relaxed), j = trial;
    return json_skip(&trial, &ignored) == UPW_OK && json_finish(&trial, &ignored) == UPW_OK &&
           observe_json(s, f, &j, &ignored) == UPW_OK;
}

static bool is_list_of_numbers(span text) {
    if (!span_starts(text, "[")) return false;
    for (size_t i = 1; i + 1 < text.size; i++)
        if (!is_digit(text.data[i]) && !strchr(" ,.-+eE\r\n", text.data[i])) return false;
    return true;
}

void survey_delimited_row(survey *s, const text_list *names, const cell *cells) {
    upw_error left_to_the_parser;
    s->in_deletion = false;
    for (size_t i = 0; i < names->count; i++)
        if (is_operation_column(s->options, span_of(names->items[i])) &&
            read_operation(cells[i].text, &s->in_deletion, &left_to_the_parser) != UPW_OK)
            break;
    for (size_t i = 0; i < names->count; i++) {
        column_profile *column = survey_member(&s->row, span_of(names->items[i]));
        if (!counts_in_this_row(s, column)) continue;
        if (!is_list_of_numbers(cells[i].text) || !observe_if_valid(s, column, cells[i].text, true))
            observe_scalar(s, column, cells[i]);
    }
}

void survey_json_row(survey *s, span text) {
    s->in_deletion = json_row_deletes(s->options, text, &s->unescaped);
    if (span_starts(text, "{")) observe_if_valid(s, &s->row, text, false);
}

static convention majority(const uint64_t votes[CONVENTIONS], convention otherwise) {
    return votes[0] == votes[1] ? otherwise : (convention)(votes[1] > votes[0]);
}

convention survey_decimal_mark(const survey *s, const column_profile *column) {
    if (s->options->decimal_mark != UNSETTLED) return s->options->decimal_mark;
    return column ? majority(column->numbers, s->decimal_mark) : s->decimal_mark;
}

convention survey_date_order(const survey *s, const column_profile *column) {
    if (s->options->date_order != UNSETTLED) return s->options->date_order;
    return column ? majority(column->dates, s->date_order) : s->date_order;
}

static unsigned candidates_of_type(upw_type type) {
    if (type >= UPW_TYPE_INT && type <= UPW_TYPE_DECIMAL) return READ_NUMBERS;
    return type == UPW_TYPE_DATE || type == UPW_TYPE_TIMESTAMP ? READ_DATETIMES : READ_TEXT;
}

/* Where commas separate things anyway, "1,2" is more likely a list than a number. */
static unsigned inferable(const survey *s, const column_profile *f, convention by) {
    bool commas_separate = s->delimiter == ',' || !s->delimiter;
    bool needs_comma = by == DECIMAL_COMMA && f->numbers[by] && s->options->decimal_mark != by;
    return f->candidates[by] & ~(commas_separate && needs_comma ? (unsigned)READ_NUMBERS : 0);
}

/* Only columns of numbers have a say on the decimal mark, and only those of dates on the order. */
static void tally(survey *s, const upw_field *columns, bool inferring) {
    uint64_t marks[CONVENTIONS] = {0}, orders[CONVENTIONS] = {0};
    for (size_t i = 0; i < s->row.member_count; i++) {
        const column_profile *f = &s->row.members[i];
        const upw_field *field = declared(columns, f);
        for (convention by = 0; by < CONVENTIONS && (field || inferring); by++) {
            unsigned candidates =
                field ? candidates_of_type(upw_field_type(field)) : inferable(s, f, by);
            marks[by] |= candidates & READ_NUMBERS && f->numbers[by];
            orders[by] |= candidates & READ_DATETIMES && f->dates[by];
        }
    }
    s->decimal_mark = majority(marks, UNSETTLED);
    s->date_order = majority(orders, UNSETTLED);
    s->expects_commas = s->delimiter == ';' || marks[DECIMAL_COMMA];
}

static void name_columns(survey *s, const upw_field *columns) {
    text_list names = {0};
    for (size_t i = 0; i < s->row.member_count; i++)
        text_list_add(&names, span_of(s->row.members[i].name));
    s->renamed.size = 0;
    make_names_usable(&names, columns, &s->renamed);
    for (size_t i = 0; i < names.count; i++) {
        column_profile *f = &s->row.members[i];
        free(f->new_name);
        f->new_name = strcmp(f->name, names.items[i]) ? span_copy(span_of(names.items[i])) : NULL;
    }
    text_list_free(&names);
}

void survey_settle(survey *s, const upw_field *columns) {
    name_columns(s, columns);
    tally(s, columns, false);
}

/* As "Release", "app_version" and "appVersion" are, and "conversion" is not. */
static bool is_named_as_versions(const column_profile *f) {
    span name = span_of(f->name ? f->name : "");
    if (name.size < strlen("version")) return false;
    span word = span_after(name, name.size - strlen("version"));
    bool apart = word.size == name.size || !is_letter(word.data[-1]) ||
                 (word.data[0] != lower(word.data[0]) && word.data[-1] == lower(word.data[-1]));
    return apart && is_one_of(word, "version|release");
}

static bool may_be_versions(const survey *s, const column_profile *f) {
    return !f->cannot_be_versions && s->options->decimal_mark == UNSETTLED;
}

/* Prices end in 0 too, but then all have two decimals. Versions have 1.9 beside 1.10. */
static bool holds_versions(const survey *s, const column_profile *f) {
    return may_be_versions(s, f) &&
           f->versions_ending_in_0 & (is_named_as_versions(f) ? UINT64_MAX : f->short_versions);
}

version_sign survey_awaited_sign(const survey *s, const column_profile *column) {
    if (!may_be_versions(s, column)) return VERSION_IMPOSSIBLE;
    /* If the first rows have 1.10, a later 1.9 could make them versions, and the other way round.
     * They may have both, with different whole parts, and then either could. In that case this
     * gives a sign that they show themselves, so they fail and the whole file is surveyed. */
    return column->versions_ending_in_0 ? VERSION_SHORT : VERSION_ENDS_IN_0;
}

static bool needs_date_order(const survey *s, const column_profile *f) {
    return f->has_short_year && s->options->date_order == UNSETTLED;
}

static unsigned choose_candidate(const survey *s, const column_profile *f) {
    bool dates = (f->candidates[0] | f->candidates[1]) & READ_DATETIMES;
    convention by = dates ? survey_date_order(s, f) : survey_decimal_mark(s, f);
    unsigned candidates = inferable(s, f, by == UNSETTLED ? 0 : by);
    /* A date against the order that was asked for is an error to report, not text. */
    if (dates && s->options->date_order != UNSETTLED)
        candidates |= f->candidates[!by] & READ_DATETIMES;
    if (needs_date_order(s, f)) candidates &= ~(unsigned)READ_DATETIMES;
    if (holds_versions(s, f)) candidates &= ~(unsigned)READ_NUMBERS;
    /* In CSV, [1,000] and [007] are text that only looks like a list. */
    if (s->delimiter && f->items && !(f->items->candidates[DECIMAL_POINT] & READ_NUMBERS))
        candidates &= ~(unsigned)READ_LIST;
    if (!f->has_more_than_no) candidates &= ~(unsigned)READ_BOOL; /* NO is also Norway. */
    if (f->member_count == 0) candidates &= ~(unsigned)READ_STRUCT;
    return candidates & -candidates;
}

static void put_name(buffer *to, const char *name) {
    buffer_put_char(to, '`');
    for (; *name; name++) buffer_add(to, *name == '`' ? span_of("``") : (span){name, 1});
    buffer_put(to, "` ");
}

static void put_type(const survey *s, column_profile *f, buffer *to);

static bool has_vector_shape(const column_profile *f) {
    return f->fewest_items == f->most_items && f->most_items >= 2 &&
           f->most_items <= UPW_MAX_DIMENSION && !f->items->has_null && !f->items->has_not_finite;
}

static void put_list_type(const survey *s, column_profile *f, buffer *to) {
    column_profile *items = f->items;
    unsigned candidates = items->candidates[DECIMAL_POINT];
    /* Integers may be ids or counts, so only a fraction or an exponent makes a vector. */
    if (has_vector_shape(f) && candidates & READ_FLOAT && !(candidates & (READ_INT | READ_UINT))) {
        items->chosen = candidates & READ_SINGLE ? READ_SINGLE : READ_FLOAT;
        buffer_printf(to, "vector(%zu, float%d)", f->most_items,
                      candidates & READ_SINGLE ? 32 : 64);
        return;
    }
    buffer_put(to, "list<");
    put_type(s, items, to);
    buffer_put_char(to, '>');
}

static void put_type(const survey *s, column_profile *f, buffer *to) {
    switch (f->chosen = choose_candidate(s, f)) {
    case READ_BOOL: buffer_put(to, "bool"); break;
    case READ_INT: buffer_put(to, "int64"); break;
    case READ_UINT: buffer_put(to, "uint64"); break;
    case READ_FLOAT: buffer_put(to, "float64"); break;
    case READ_DATE: buffer_put(to, "date32"); break;
    case READ_LOCAL_MICROS: buffer_put(to, "timestamp(us)"); break;
    case READ_LOCAL_NANOS: buffer_put(to, "timestamp(ns)"); break;
    case READ_UTC_MICROS: buffer_put(to, "timestamp(us, UTC)"); break;
    case READ_UTC_NANOS: buffer_put(to, "timestamp(ns, UTC)"); break;
    case READ_LIST: put_list_type(s, f, to); break;
    case READ_STRUCT:
        for (size_t i = 0; i < f->member_count; i++) {
            buffer_put(to, i ? ", " : "struct<");
            put_name(to, f->members[i].name);
            put_type(s, &f->members[i], to);
        }
        buffer_put_char(to, '>');
        break;
    default: buffer_put(to, "string");
    }
}

static upw_status put_columns(survey *s, const upw_field *types, buffer *to, upw_error *err) {
    for (size_t i = 0; i < s->row.member_count; i++) {
        column_profile *f = &s->row.members[i];
        if (is_operation_column(s->options, span_of(f->name))) continue;
        if (to->size) buffer_put(to, ", ");
        const upw_field *field = declared(types, f);
        bool named = field && !strchr(upw_field_name(field), '.');
        put_name(to, named ? upw_field_name(field) : column_name(f));
        if (!field) {
            put_type(s, f, to);
            continue;
        }
        char *type;
        TRY(upw_field_type_text(field, &type, err));
        buffer_printf(to, "%s%s", type, upw_field_nullable(field) ? "" : " not null");
        upw_free(type);
    }
    return to->size ? UPW_OK : INVALID(err, "there are no rows to take the columns from");
}

upw_status survey_infer(survey *s, upw_schema **out, upw_error *err) {
    const upw_field *types = s->options->types ? upw_schema_root(s->options->types) : NULL;
    name_columns(s, NULL);
    for (size_t i = 0; types && i < upw_field_child_count(types); i++) {
        const char *name = upw_field_name(upw_field_child(types, i));
        if (!survey_find(&s->row, name))
            return INVALID(err, "--types names '%s', but the file has no such column", name);
    }
    tally(s, types, true);
    buffer text = {0};
    upw_status rc = put_columns(s, types, &text, err);
    if (rc == UPW_OK) rc = upw_schema_parse(buffer_text(&text), out, err);
    buffer_free(&text);
    return rc;
}

static void tell_why_text(const survey *s, const column_profile *f, const char *path) {
    const char *name = column_name(f);
    unsigned candidates = f->candidates[0] | f->candidates[1];
    if (candidates & READ_DATETIMES && needs_date_order(s, f))
        note("%s: '%s' is text, since its years have two digits; --date-order dmy or --date-order "
             "mdy makes it dates",
             path, name);
    else if (candidates & READ_NUMBERS && holds_versions(s, f))
        note("%s: '%s' is text, since it looks like versions, where 1.10 is not 1.1; --types sets "
             "a type",
             path, name);
    else if (f->text_cells)
        note("%s, line %" PRIu64 ": '%s' makes '%s' a column of text; --types sets a type", path,
             f->first_text_line, f->first_text.text, name);
    else
        note("%s: no one type fits all of '%s', so it is text; --types sets a type", path, name);
}

void survey_tell_surprises(const survey *s, const char *path) {
    for (size_t i = 0; i < s->row.member_count; i++) {
        const column_profile *f = &s->row.members[i];
        if (f->chosen == READ_TEXT && f->typed_cells >= MAX(f->text_cells, 1))
            tell_why_text(s, f, path);
        if (f->chosen == READ_LIST && f->items->chosen == READ_INT && has_vector_shape(f))
            note("%s: '%s' holds lists of integers; to search it, give it the type vector(%zu) "
                 "with --types",
                 path, column_name(f), f->most_items);
    }
}
