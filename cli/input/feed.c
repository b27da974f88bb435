#include "input/feed.h"

#include <inttypes.h>

#include "input/arrow_input.h"
#include "input/names.h"
#include "input/pipeline.h"
#include "terminal.h"

enum { SAMPLE_ROWS = 1000, BULK_FILE_BYTES = 16 << 20 };

struct feed {
    const char *path;
    const input_options *options;
    const upw_schema *declared;
    upw_schema *schema;
    source *source;
    bool is_arrow, tentative, repeating, ended;
    uint64_t skipped;
    parsed ready;

    arrow_input arrow;

    record_reader reader;
    dialect dialect;
    survey survey;
    parse_plan plan;
    pipeline *pipeline;
};

const char *feed_name(const feed *f) {
    return strcmp(f->path, "-") == 0 ? "standard input" : f->path;
}

static upw_status name_file(const feed *f, upw_status rc, upw_error *err) {
    if (rc == UPW_OK || rc == UPW_CANCELLED) return rc;
    span message = span_of(err->message);
    bool placed = span_starts(message, "line ") || span_starts(message, "row ");
    prefix_error(err, placed ? "%s, " : "%s: ", feed_name(f));
    return rc;
}

static const upw_field *declared_columns(const feed *f) {
    return f->declared ? upw_schema_root(f->declared) : NULL;
}

static void stop(feed *f) {
    pipeline_stop(f->pipeline);
    f->pipeline = NULL;
    arrow_input_close(&f->arrow);
    parsed_free(&f->ready);
    f->ended = false;
}

static upw_status rewind_text(feed *f, upw_error *err) {
    TRY(source_rewind(f->source, err));
    TRY(records_read_head(&f->reader, err));
    f->reader.splitter = f->dialect.start;
    if (f->dialect.start.at > f->reader.text.size)
        return FAIL(err, UPW_IO, "it changed while it was being read");
    return UPW_OK;
}

static upw_status start_survey(feed *f, upw_error *err) {
    const text_list *names = &f->dialect.names;
    survey_free(&f->survey);
    survey_start(&f->survey, f->options, f->dialect.start.delimiter);
    for (size_t i = 0; i < names->count; i++) {
        survey_member(&f->survey.row, span_of(names->items[i]));
        if (f->survey.row.member_count <= i && !f->options->ignore_unknown_columns)
            return INVALID(err, "line %" PRIu64 ": the column '%s' is given twice",
                           f->dialect.header_line, names->items[i]);
    }
    return UPW_OK;
}

static void survey_record(feed *f, span text, const record *r, csv_fields *fields) {
    upw_error left_to_the_parser;
    f->survey.line = r->line;
    text = record_text(text, r);
    if (f->dialect.start.layout != LAYOUT_DELIMITED) {
        survey_json_row(&f->survey, text);
    } else if (dialect_split(&f->dialect, text, fields, &left_to_the_parser) == UPW_OK) {
        for (size_t i = 0; i < fields->count; i++) {
            finding *column = survey_member(&f->survey.row, span_of(f->dialect.names.items[i]));
            survey_cell(&f->survey, column, fields->cells[i]);
        }
    }
}

/* Says whether that was all of the file. */
static bool survey_head(feed *f) {
    span head = buffer_span(&f->reader.text);
    splitter ahead = f->dialect.start;
    csv_fields fields = {0};
    size_t count = 0;
    for (record r; count < SAMPLE_ROWS && split_next(&ahead, head, f->reader.ended, &r); count++)
        survey_record(f, head, &r, &fields);
    csv_fields_free(&fields);
    return f->reader.ended && count < SAMPLE_ROWS;
}

static upw_status survey_all(feed *f, upw_error *err) {
    chunk c = {0};
    csv_fields fields = {0};
    upw_status rc;
    progress_start("Surveying", PROGRESS_BYTES);
    while ((rc = records_next(&f->reader, 0, &c, err)) == UPW_OK && c.count) {
        for (size_t i = 0; i < c.count; i++)
            survey_record(f, buffer_span(&c.text), &c.records[i], &fields);
        feed_show_progress(f, 0);
    }
    progress_end();
    chunk_free(&c);
    csv_fields_free(&fields);
    return rc == UPW_OK ? rewind_text(f, err) : rc;
}

static upw_status make_plan(feed *f, upw_error *err) {
    parse_plan_free(&f->plan);
    if (f->declared) {
        survey_settle(&f->survey, declared_columns(f));
    } else {
        upw_schema_free(f->schema);
        f->schema = NULL;
        TRY(survey_infer(&f->survey, &f->schema, err));
    }
    return parse_plan_init(&f->plan, f->schema, &f->dialect, &f->survey, f->tentative, err);
}

static upw_status plan_from_all(feed *f, upw_error *err) {
    f->tentative = false;
    TRY(start_survey(f, err));
    TRY(survey_all(f, err));
    return make_plan(f, err);
}

static upw_status open_text(feed *f, upw_error *err) {
    TRY(records_read_head(&f->reader, err));
    TRY(dialect_detect(buffer_span(&f->reader.text), f->reader.ended, f->path, f->options,
                       declared_columns(f), &f->dialect, err));
    f->reader.splitter = f->dialect.start;
    if (f->dialect.has_preamble)
        note("%s: line %" PRIu64 " is taken for the header; --header-line names another",
             feed_name(f), f->dialect.header_line);
    TRY(start_survey(f, err));
    f->tentative = !survey_head(f) && !f->reader.streamed;
    /* A row must not be skipped for failing a guess. */
    if (f->tentative && f->options->skip_bad_rows) return plan_from_all(f, err);
    upw_status rc = make_plan(f, err);
    return rc != UPW_OK && f->tentative && !f->declared ? plan_from_all(f, err) : rc;
}

static upw_status open_arrow(feed *f, upw_error *err) {
    TRY(arrow_input_open(&f->arrow, f->source, f->options, declared_columns(f), err));
    return f->schema ? UPW_OK : arrow_input_schema(&f->arrow, &f->schema, err);
}

static upw_status open_content(feed *f, bool streamed, upw_error *err) {
    bool arrow_named = f->options->format == FORMAT_ARROW;
    TRY(source_open(f->path, arrow_named ? "utf-8" : f->options->encoding, streamed, &f->source,
                    err));
    f->reader = (record_reader){f->source, streamed};
    f->is_arrow = arrow_named || source_is_arrow(f->source);
    return f->is_arrow ? open_arrow(f, err) : open_text(f, err);
}

upw_status feed_open(const char *path, const input_options *options, const upw_schema *schema,
                     bool streamed, feed **out, upw_error *err) {
    feed *f = allocate(1, sizeof *f);
    *f = (feed){path, options, schema, schema ? upw_schema_retain(schema) : NULL};
    upw_status rc = name_file(f, open_content(f, streamed, err), err);
    if (rc == UPW_OK)
        *out = f;
    else
        feed_close(f);
    return rc;
}

void feed_close(feed *f) {
    if (!f) return;
    stop(f);
    parse_plan_free(&f->plan);
    survey_free(&f->survey);
    dialect_free(&f->dialect);
    buffer_free(&f->reader.text);
    source_close(f->source);
    upw_schema_free(f->schema);
    free(f);
}

const upw_schema *feed_schema(const feed *f) {
    return f->schema;
}

static upw_status parse_more(feed *f, upw_error *err) {
    parsed_free(&f->ready);
    if (f->is_arrow) {
        TRY(arrow_input_next(&f->arrow, &f->ready, &f->ended, err));
    } else {
        if (!f->pipeline) TRY(pipeline_start(&f->reader, &f->plan, &f->pipeline, err));
        TRY(pipeline_next(f->pipeline, &f->ready, &f->ended, err));
    }
    for (size_t i = 0; i < f->ready.skipped.count; i++) {
        upw_error why;
        name_file(f, INVALID(&why, "%s", f->ready.skipped.items[i]), &why);
        feed_skip(f, &why);
    }
    return UPW_OK;
}

upw_status feed_next(feed *f, piece **out, upw_error *err) {
    TRY(check_interrupt(err));
    while (!f->ready.pieces.first && !f->ended) TRY(name_file(f, parse_more(f, err), err));
    *out = pieces_take(&f->ready.pieces);
    return UPW_OK;
}

bool feed_may_recover(const feed *f, upw_status failure) {
    return f->tentative && (failure == UPW_INVALID || failure == AMBIGUOUS);
}

upw_status feed_reconsider(feed *f, upw_error *err) {
    stop(f);
    upw_status rc = rewind_text(f, err);
    return name_file(f, rc == UPW_OK ? plan_from_all(f, err) : rc, err);
}

upw_status feed_restart(feed *f, upw_error *err) {
    stop(f);
    f->repeating = true;
    if (!f->is_arrow) return name_file(f, rewind_text(f, err), err);
    upw_status rc = source_rewind(f->source, err);
    return name_file(f, rc == UPW_OK ? open_arrow(f, err) : rc, err);
}

void feed_locate(const feed *f, uint64_t line, upw_error *err) {
    prefix_error(err, "%s, %s %" PRIu64 "%s", feed_name(f), f->is_arrow ? "row" : "line", line,
                 names_column(err) ? ", " : ": ");
}

void feed_skip(feed *f, const upw_error *why) {
    if (f->repeating) return;
    f->skipped++;
    warn("skipped %s", why->message);
}

uint64_t feed_skipped(const feed *f) {
    return f->skipped;
}

void feed_tell_guesses(const feed *f) {
    survey_tell_surprises(&f->survey, feed_name(f));
}

bool feed_go_bulk(feed *f) {
    return f->reader.bulk =
               source_size(f->source) >= BULK_FILE_BYTES && !f->options->batch_rows && !f->is_arrow;
}

bool feed_is_streamed(const feed *f) {
    return f->reader.streamed;
}

void feed_show_progress(const feed *f, uint64_t rows) {
    uint64_t size = source_size(f->source);
    if (f->reader.streamed)
        progress_update(rows, 0);
    else
        progress_update(source_position(f->source), size);
}
