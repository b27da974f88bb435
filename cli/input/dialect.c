#include "input/dialect.h"

#include <inttypes.h>
#include <utf8proc.h>

#include "input/candidates.h"
#include "input/changes.h"
#include "input/json.h"
#include "input/names.h"
#include "output/csv_text.h"

enum { SAMPLE_RECORDS = 64 };

/* One of the first records, as some delimiter splits it. */
typedef struct sampled_record {
    span text;
    uint64_t line;
    splitter before, after;
    size_t width;   /* Fields. */
    size_t filled;  /* Fields with text. */
    size_t values;  /* Fields that are numbers, dates or the like. */
    size_t matches; /* Fields that name one of the table's columns. */
    bool all_quoted;
} sampled_record;

typedef struct sample {
    sampled_record records[SAMPLE_RECORDS];
    size_t count;
    size_t usual_width, usual_count; /* The commonest width above 1, and its records. */
    size_t most_matches;
} sample;

typedef struct detection {
    span head;
    bool at_end;
    const input_options *options;
    const upw_field *columns;
    csv_fields fields;
} detection;

static upw_status split_fields(const splitter *s, span text, unsigned syntax, csv_fields *out,
                               upw_error *err) {
    return csv_split(text, s->delimiter, syntax | (s->unquoted ? CSV_UNQUOTED : 0), out, err);
}

static input_format format_by_name(const char *path) {
    span name = span_of(path);
    for (const char *dot; (dot = memrchr(name.data, '.', name.size));) {
        span extension = span_between(dot + 1, name.data + name.size);
        if (is_one_of(extension, "ndjson")) return FORMAT_JSONL;
        if (!is_one_of(extension, "gz|zst|zstd"))
            return word_index(extension, "csv|tsv|jsonl|json");
        name = span_between(name.data, dot);
    }
    return FORMAT_DETECT;
}

/* The text from its first record on, passing over what JSON takes for remarks. */
static span from_first_record(const detection *d, splitter s) {
    record first;
    s.layout = LAYOUT_JSON_LINES;
    return span_after(d->head, split_next(&s, d->head, true, &first) ? first.start : d->head.size);
}

static bool looks_like_json(span text) {
    if (!span_starts(text, "{") && !span_starts(text, "[")) return false;
    span inside = span_trim(span_after(text, 1));
    return text.data[0] == '{' || inside.size == 0 || !is_letter(inside.data[0]);
}

static record_layout json_layout(span text) {
    if (!span_starts(text, "{"))
        return span_starts(text, "[") ? LAYOUT_JSON_VALUES : LAYOUT_JSON_LINES;
    const char *end = text.data + text.size, *line_end = find_any(text.data, end, '\n', '\r', '\r');
    const char *close = json_value_end(text, false);
    if (!close)
        return span_trim(span_between(text.data, line_end)).size == 1 ? LAYOUT_JSON_VALUES
                                                                      : LAYOUT_JSON_LINES;
    return close > line_end || find_any(close, line_end, '{', '{', '{') < line_end
               ? LAYOUT_JSON_VALUES
               : LAYOUT_JSON_LINES;
}

static void describe(const detection *d, sampled_record *o) {
    o->width = d->fields.count;
    o->filled = csv_filled(&d->fields);
    o->all_quoted = true;
    for (size_t i = 0; i < o->width; i++) {
        cell c = d->fields.cells[i];
        o->all_quoted &= c.kind == CELL_QUOTED;
        if (c.text.size == 0) continue;
        o->values +=
            (cell_candidates(c, DECIMAL_POINT) | cell_candidates(c, DECIMAL_COMMA)) != READ_TEXT;
        /* The first few fields tell enough, and keep a wide file from costing its width squared. */
        if (!d->columns || i >= SAMPLE_RECORDS) continue;
        o->matches += find_column(d->columns, span_trim(csv_without_guard(c.text))) != NO_COLUMN ||
                      is_operation_column(d->options, c.text);
    }
}

static void take_sample(detection *d, splitter s, sample *out) {
    *out = (sample){0};
    for (record r; out->count < SAMPLE_RECORDS;) {
        sampled_record o = {.before = s};
        if (!split_next(&s, d->head, d->at_end, &r)) break;
        o.text = record_text(d->head, &r);
        o.line = r.line;
        o.after = s;
        upw_error ignored;
        if (split_fields(&s, o.text, CSV_BRACKETS, &d->fields, &ignored) == UPW_OK) {
            describe(d, &o);
            if (o.filled == 0) continue;
        }
        out->records[out->count++] = o;
        out->most_matches = MAX(out->most_matches, o.matches);
    }
    for (size_t i = 0; i < out->count; i++) {
        size_t width = out->records[i].width, count = 0;
        for (size_t j = 0; j < out->count; j++) count += out->records[j].width == width;
        if (width < 2 || count < out->usual_count) continue;
        out->usual_width = count > out->usual_count ? width : MAX(width, out->usual_width);
        out->usual_count = count;
    }
}

static bool splits_better(const sample *a, const sample *b) {
    if (a->most_matches != b->most_matches) return a->most_matches > b->most_matches;
    if (a->usual_count != b->usual_count) return a->usual_count > b->usual_count;
    return a->usual_width > b->usual_width;
}

/* The first record with the most names of columns. */
static size_t header_by_names(const sample *s) {
    size_t best = 0;
    while (s->records[best].matches < s->most_matches) best++;
    return best;
}

/* A title, details of an export or a row of group names: it has far fewer fields than a row, or
 * fewer and then a gap. */
static bool is_preamble(const sample *s, size_t i, size_t usual_filled) {
    const sampled_record *o = &s->records[i];
    bool gap = false;
    for (size_t j = i; j + 1 < s->count && !gap && s->records[j].filled < usual_filled; j++)
        gap = s->records[j + 1].line > s->records[j].after.line + 1;
    if (o->filled >= usual_filled) return false;
    return gap || o->width < s->usual_width || o->filled + 1 < usual_filled ||
           span_starts(o->text, "#");
}

/* The first record after any preamble, if it has the look of a header. */
static size_t header_by_shape(const sample *s) {
    size_t usual_filled = 0, first = 0;
    for (size_t i = 0; i < s->count; i++)
        if (s->records[i].width == s->usual_width)
            usual_filled = MAX(usual_filled, s->records[i].filled);
    while (first + 1 < s->count && is_preamble(s, first, usual_filled)) first++;
    const sampled_record *header = &s->records[first];
    bool apart = first && header->line > s->records[first - 1].after.line + 1;
    /* Nothing but values below it, or a gap above, shows that it is no row of data itself. */
    bool distinct = first + 1 < s->count && header->values < s->records[first + 1].values &&
                    (header->values == 0 || apart);
    bool tabular = 2 * s->usual_count >= s->count - first && header->width == s->usual_width;
    return tabular && (distinct || (apart && header->values == 0)) ? first : 0;
}

static size_t find_header(const sample *s) {
    return s->most_matches ? header_by_names(s) : header_by_shape(s);
}

static char choose_delimiter(detection *d, splitter s, bool prefers_tabs) {
    const char *candidates = prefers_tabs ? "\t,;|" : ",\t;|";
    sample *best = allocate(2, sizeof *best), *other = best + 1;
    char chosen = candidates[0];
    for (const char *c = candidates; *c; c++) {
        s.delimiter = *c;
        take_sample(d, s, other);
        /* A delimiter that leaves the header whole is just a character in the values. */
        if (other->count && other->records[find_header(other)].width < 2) other->usual_count = 0;
        if (other->usual_count == 0) other->usual_width = 0;
        if (c != candidates && !splits_better(other, best)) continue;
        *best = *other;
        chosen = *c;
    }
    free(best);
    return chosen;
}

/* Excel takes a first line of "sep=;" for the delimiter. */
static void take_separator_line(const detection *d, splitter *s) {
    splitter after = *s;
    record first;
    after.layout = LAYOUT_JSON_LINES;
    if (!split_next(&after, d->head, d->at_end, &first)) return;
    span line = record_text(d->head, &first);
    if (line.size == 7 && line.data[0] == '"') line = (span){line.data + 1, 5};
    if (line.size != 5 || !is_one_of((span){line.data, 4}, "sep=") || line.data[4] == '"') return;
    after.layout = s->layout;
    if (!after.delimiter) after.delimiter = line.data[4];
    *s = after;
}

static bool is_sound_text(span text) {
    for (int32_t c; text.size;) {
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, &c);
        if (size <= 0 || c < '\t') return false;
        text = span_after(text, (size_t)size);
    }
    return true;
}

static void add_numbered_name(text_list *names, size_t number) {
    buffer name = {0};
    buffer_printf(&name, "column_%zu", number);
    text_list_add(names, buffer_span(&name));
    buffer_free(&name);
}

/* Inference names the unnamed, but for those at the end, which a stray delimiter makes. */
static upw_status take_names(detection *d, const sampled_record *header, dialect *out,
                             upw_error *err) {
    if (!is_sound_text(header->text))
        return INVALID(err, "this is not CSV, TSV, JSON or Arrow, or needs --encoding");
    TRY(split_fields(&out->start, header->text, 0, &d->fields, err));
    if (d->fields.count > UPW_MAX_FIELDS)
        return INVALID(err, "a table has at most %d columns", UPW_MAX_FIELDS);
    size_t named = out->header_width = d->fields.count;
    while (named && span_trim(d->fields.cells[named - 1].text).size == 0) named--;
    for (size_t i = 0; i < named; i++) {
        span name = d->fields.cells[i].text;
        name = span_trim(out->own_export ? csv_without_guard(name) : name);
        if (name.size)
            text_list_add(&out->names, name);
        else
            add_numbered_name(&out->names, i + 1);
    }
    return UPW_OK;
}

static void name_by_position(const detection *d, size_t width, dialect *out) {
    size_t count = d->columns ? upw_field_child_count(d->columns) : MIN(width, UPW_MAX_FIELDS);
    for (size_t i = 0; i < count; i++) {
        if (d->columns)
            text_list_add(&out->names, span_of(upw_field_name(upw_field_child(d->columns, i))));
        else
            add_numbered_name(&out->names, i + 1);
    }
}

static upw_status refuse_headless(const detection *d, const sampled_record *first, upw_error *err) {
    span start = span_trim(first->text);
    if (span_starts(start, "<"))
        return INVALID(err, "this is XML or HTML. If it is a spreadsheet, save it as CSV");
    if (!d->columns)
        return INVALID(err,
                       "this is a row of values where the columns' names belong; pass "
                       "--no-header, or --header-line %" PRIu64 " if these are the names",
                       first->line);
    set_error(err, UPW_INVALID, "the header '%s' names no column of the table",
              excerpt(start).text);
    suggest_column(d->columns, start, err);
    extend_error(err, "; if the file has no header, pass --no-header");
    return UPW_INVALID;
}

static void study_rows(detection *d, const sample *s, size_t first_row, dialect *out) {
    if (first_row == 0 || first_row == s->count) return;
    const sampled_record *header = &s->records[first_row - 1];
    out->quotes_all = header->width > 1 && !out->own_export;
    for (size_t i = first_row - 1; i < s->count; i++) out->quotes_all &= s->records[i].all_quoted;
    upw_error ignored;
    numeral n;
    out->numbered = !d->columns && !out->own_export && header->width > 1 &&
                    split_fields(&out->start, s->records[first_row].text, CSV_BRACKETS, &d->fields,
                                 &ignored) == UPW_OK &&
                    scan_numeral(d->fields.cells[0].text, &n);
}

static bool has_needless_quotes(detection *d, const sampled_record *o) {
    upw_error ignored;
    if (split_fields(&o->before, o->text, 0, &d->fields, &ignored) != UPW_OK) return false;
    for (const cell *c = d->fields.cells; c < d->fields.cells + d->fields.count; c++)
        if (c->kind == CELL_QUOTED && !csv_needs_quotes(c->text)) return true;
    return false;
}

/* Whether the first record is a signed header (output/csv_text.h). */
static bool is_own_export(detection *d, const sample *s) {
    const sampled_record *header = &s->records[0];
    upw_error ignored;
    if (header->before.delimiter != ',' || header->before.unquoted ||
        split_fields(&header->before, header->text, 0, &d->fields, &ignored) != UPW_OK)
        return false;
    text_list names = {0};
    buffer ours = {0};
    for (size_t i = 0; i < d->fields.count; i++)
        text_list_add(&names, csv_without_guard(d->fields.cells[i].text));
    put_csv_header(&ours, &names, true);
    bool own = span_equal(header->text, buffer_span(&ours));
    text_list_free(&names);
    buffer_free(&ours);
    /* A signed header of one name is also what a program that quotes everything writes. */
    for (size_t i = 1; own && header->all_quoted && i < s->count; i++)
        own = !has_needless_quotes(d, &s->records[i]);
    return own;
}

static upw_status read_header(detection *d, const sample *s, dialect *out, upw_error *err) {
    if (s->count == 0)
        return d->at_end ? UPW_OK : INVALID(err, "there is no whole line near the start");
    const input_options *options = d->options;
    size_t index = options->header_line || options->no_header ? 0 : find_header(s);
    const sampled_record *header = &s->records[index];
    bool headless = d->columns ? header->matches == 0 && header->width <= SAMPLE_RECORDS
                               : header->filled && header->values == header->filled;
    /* In a bare list of keys, one that spells the column's name is still a key. */
    bool bare_keys = options->keys_only && (headless || (index && header->width == 1));
    if (options->no_header || bare_keys) {
        name_by_position(d, s->records[0].width, out);
        return UPW_OK;
    }
    out->header_line = header->line;
    out->has_preamble = index > 0;
    out->start = header->after;
    out->start.whole_lines = out->own_export = index == 0 && is_own_export(d, s);
    upw_status rc =
        headless && header->width && !options->header_line && is_sound_text(header->text)
            ? refuse_headless(d, header, err)
            : take_names(d, header, out, err);
    if (rc != UPW_OK) prefix_error(err, "line %" PRIu64 ": ", header->line);
    study_rows(d, s, index + 1, out);
    return rc;
}

static upw_status skip_to_line(const detection *d, uint64_t line, splitter *s, upw_error *err) {
    for (const char *end = d->head.data + d->head.size; s->line < line; s->line++) {
        const char *at = find_any(d->head.data + s->at, end, '\n', '\r', '\r');
        if (at == end) return INVALID(err, "line %" PRIu64 " is not near the start", line);
        s->at = (size_t)(at - d->head.data) + 1 + span_starts(span_between(at, end), "\r\n");
    }
    return UPW_OK;
}

/* Say that a list of keys has the lines `a;b`, `c` and `d`. Rows would all have the delimiter, so
 * the semicolon belongs to its key. If most lines have one, they may well be rows whose header is
 * missing or misspelt. Taken for keys, those would silently delete nothing, so they are refused. */
static bool has_a_key_on_each_line(const detection *d, const sample *s, const dialect *found) {
    if (!found->lists_keys || found->header_width > 1 || found->own_export ||
        upw_field_type(upw_field_child(d->columns, 0)) != UPW_TYPE_STRING)
        return false;
    size_t with_delimiter = 0;
    for (size_t i = 0; i < s->count; i++) with_delimiter += s->records[i].width > 1;
    return 2 * with_delimiter <= s->count;
}

static upw_status detect_delimited(detection *d, input_format format, dialect *out,
                                   upw_error *err) {
    splitter *start = &out->start;
    start->delimiter = d->options->delimiter;
    start->unquoted = d->options->quoting == QUOTING_NONE;
    if (!start->delimiter && d->options->format == FORMAT_TSV) start->delimiter = '\t';
    take_separator_line(d, start);
    TRY(skip_to_line(d, d->options->header_line, start, err));
    bool guesses = !start->delimiter;
    if (guesses) start->delimiter = choose_delimiter(d, *start, format == FORMAT_TSV);
    out->doubts_quotes = d->options->quoting == QUOTING_DETECT &&
                         (start->delimiter == '\t' || start->delimiter == '|');
    sample *s = allocate(1, sizeof *s);
    take_sample(d, *start, s);
    upw_status rc = read_header(d, s, out, err);
    out->lists_keys = d->options->keys_only && d->columns && upw_field_child_count(d->columns) == 1;
    if (guesses && has_a_key_on_each_line(d, s, out)) start->delimiter = NO_DELIMITER;
    free(s);
    return rc;
}

upw_status dialect_detect(span head, bool at_end, const char *path, const input_options *options,
                          const upw_field *columns, dialect *out, upw_error *err) {
    detection d = {head, at_end, options, columns};
    *out = (dialect){.start = {.line = 1, .fenced = span_starts(span_trim(head), "```")}};
    input_format format = options->format == FORMAT_DETECT ? format_by_name(path) : options->format;
    span text = from_first_record(&d, out->start);
    if (format == FORMAT_DETECT ? looks_like_json(text) : format >= FORMAT_JSONL) {
        out->start.layout = json_layout(text);
        return UPW_OK;
    }
    upw_status rc = detect_delimited(&d, format, out, err);
    csv_fields_free(&d.fields);
    return rc;
}

void dialect_free(dialect *d) {
    text_list_free(&d->names);
}

static bool has_extra_text(const csv_fields *fields, size_t width) {
    for (size_t i = width; i < fields->count; i++)
        if (fields->cells[i].text.size) return true;
    return false;
}

static bool is_blank(const csv_fields *fields) {
    return fields->cells[0].text.size == 0 && csv_filled(fields) == 0;
}

/* One row has the value "12 inch, and a later one has 5". As quotes, those two marks would make one
 * row of all the lines between. It shows in that each of the lines has a whole row's fields. */
static bool is_several_rows(const dialect *d, span text) {
    const char *end = text.data + text.size;
    if (d->names.count < 2 || find_any(text.data, end, '\n', '\r', '\r') == end) return false;
    for (const char *line = text.data, *stop;; line = stop + 1) {
        stop = find_any(line, end, '\n', '\r', '\r');
        size_t fields = 1;
        for (const char *at = line; at < stop; at++) fields += *at == d->start.delimiter;
        if (stop > line && fields != d->names.count && fields != d->header_width) return false;
        if (stop == end) return true;
    }
}

static upw_status refuse_width(const dialect *d, span row, size_t fields, upw_error *err) {
    size_t width = d->names.count;
    if (d->lists_keys && d->header_width <= 1 && fields > 1)
        return INVALID(err,
                       "'%s' has %s, but the key is one column. If each line is one key, pass "
                       "--delimiter none; if the lines are rows, add a header that names '%s'",
                       excerpt(row).text, counted(fields, "field").text, d->names.items[0]);
    set_error(err, UPW_INVALID, "the row has %s, but the %s has %zu", counted(fields, "field").text,
              d->header_line ? "header" : "table", width);
    if (d->doubts_quotes && memchr(row.data, '"', row.size))
        extend_error(err, " (if its quotes are plain characters, pass --quoting none)");
    else if (fields > width)
        extend_error(err, " (quote a value that holds the delimiter, or see --header-line)");
    return UPW_INVALID;
}

upw_status dialect_split(const dialect *d, span row, csv_fields *out, upw_error *err) {
    size_t width = d->names.count;
    if (d->doubts_quotes && is_several_rows(d, row))
        return FAIL(err, AMBIGUOUS,
                    "quotes join %s that each look like a row. Pass --quoting none if the quotes "
                    "are plain characters, or --quoting csv if this is one row",
                    counted(count_line_breaks(row) + 1, "line").text);
    TRY(split_fields(&d->start, row, 0, out, err));
    if (out->count > width && memchr(row.data, '[', row.size))
        TRY(split_fields(&d->start, row, CSV_BRACKETS, out, err));
    bool quoted = false;
    for (size_t i = 0; (d->quotes_all || !out->cells[0].text.size) && i < out->count; i++) {
        if (d->quotes_all && out->cells[i].text.size == 0) out->cells[i].kind = CELL_NULL;
        quoted |= out->cells[i].kind == CELL_QUOTED;
    }
    if (is_blank(out) && !quoted) {
        out->count = 0;
        return UPW_OK;
    }
    if (out->count < width || has_extra_text(out, width))
        return refuse_width(d, row, out->count, err);
    if (d->numbered && out->cells[0].text.size && is_letter(out->cells[0].text.data[0]) &&
        is_one_of(out->cells[0].text, "total|totals|total:|grand total|subtotal|sum"))
        return INVALID(err, "this looks like a row of totals; --skip-bad-rows leaves it out");
    out->count = width;
    for (size_t i = 0; d->own_export && i < width; i++)
        out->cells[i].text = csv_without_guard(out->cells[i].text);
    return UPW_OK;
}
