#include "input/feed.h"

#include <inttypes.h>

#include "input/arrow_input.h"
#include "input/key_text.h"
#include "input/keys.h"
#include "input/pipeline.h"
#include "terminal.h"

enum { SAMPLE_ROWS = 1000, BULK_FILE_BYTES = 16 << 20 };

struct feed {
    const char *path;
    const input_options *options;
    upw_table *table; /* NULL if it is yet to be made. */
    schema_history *history;
    uint64_t reads_at_refresh;
    bool infers;
    buffer renamed;
    source *source;
    bool is_arrow, tentative, repeating, ended;
    uint64_t skipped;
    parsed ready;

    arrow_input arrow;

    record_reader reader;
    dialect dialect;
    survey survey;
    parse_plan *plan;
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
    return f->infers ? NULL : upw_schema_root(f->history->schema);
}

/* Looks at the columns that the table has now. */
static upw_status refresh_columns(feed *f, upw_error *err) {
    if (!f->table) return UPW_OK;
    upw_schema *all, *key = NULL;
    TRY(upw_refresh(f->table, err));
    TRY(upw_table_schema(f->table, &all, err));
    upw_status rc = f->options->keys_only ? key_schema(all, &key, err) : UPW_OK;
    if (rc == UPW_OK) schema_history_add(&f->history, key ? key : all);
    upw_schema_free(key);
    upw_schema_free(all);
    return rc;
}

/* Takes over an inferred schema, in place of an earlier guess. */
static void adopt_schema(feed *f, upw_schema *schema) {
    schema_history_free(f->history);
    f->history = NULL;
    schema_history_add(&f->history, schema);
    upw_schema_free(schema);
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
    parse_plans_free(f->plan);
    f->plan = NULL;
    survey_free(&f->survey);
    survey_start(&f->survey, f->options, f->dialect.start.delimiter);
    f->survey.columns = declared_columns(f);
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
    } else if (dialect_split(&f->dialect, text, fields, &left_to_the_parser) == UPW_OK &&
               fields->count) {
        survey_delimited_row(&f->survey, &f->dialect.names, fields->cells);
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
    if (f->infers) {
        upw_schema *schema;
        TRY(survey_infer(&f->survey, &schema, err));
        adopt_schema(f, schema);
    } else {
        survey_settle(&f->survey, declared_columns(f));
    }
    return parse_plan_add(&f->plan, f->history, &f->dialect, &f->survey, f->tentative, err);
}

static upw_status plan_from_all(feed *f, upw_error *err) {
    f->tentative = false;
    TRY(start_survey(f, err));
    TRY(survey_all(f, err));
    return make_plan(f, err);
}

static upw_status open_text(feed *f, upw_error *err) {
    TRY(records_read_head(&f->reader, err));
    TRY(refresh_columns(f, err));
    f->reads_at_refresh = f->reader.reads;
    TRY(dialect_detect(buffer_span(&f->reader.text), f->reader.ended, f->path, f->options,
                       declared_columns(f), &f->dialect, err));
    if (f->options->keys_only && f->table)
        TRY(refuse_header_that_is_a_key(f->table, feed_schema(f), f->options, &f->dialect,
                                        buffer_span(&f->reader.text), err));
    make_names_usable(&f->dialect.names, declared_columns(f), &f->renamed);
    f->reader.splitter = f->dialect.start;
    if (f->dialect.has_preamble)
        note("%s: line %" PRIu64 " is taken for the header; --header-line names another",
             feed_name(f), f->dialect.header_line);
    TRY(start_survey(f, err));
    f->tentative = !survey_head(f) && !f->reader.streamed;
    /* A row must not be skipped for failing a guess. */
    if (f->tentative && f->options->skip_bad_rows) return plan_from_all(f, err);
    upw_status rc = make_plan(f, err);
    return rc != UPW_OK && f->tentative && f->infers ? plan_from_all(f, err) : rc;
}

static upw_status open_arrow(feed *f, upw_error *err) {
    TRY(refresh_columns(f, err));
    TRY(arrow_input_open(&f->arrow, f->source, f->options, declared_columns(f), err));
    if (f->history) return UPW_OK;
    upw_schema *schema;
    TRY(arrow_input_schema(&f->arrow, &schema, err));
    adopt_schema(f, schema);
    buffer_add(&f->renamed, buffer_span(&f->arrow.renamed));
    return UPW_OK;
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
                     upw_table *table, bool streamed, feed **out, upw_error *err) {
    feed *f = allocate(1, sizeof *f);
    *f = (feed){path, options, table, .infers = !schema};
    if (schema) schema_history_add(&f->history, schema);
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
    parse_plans_free(f->plan);
    survey_free(&f->survey);
    dialect_free(&f->dialect);
    buffer_free(&f->reader.text);
    source_close(f->source);
    schema_history_free(f->history);
    buffer_free(&f->renamed);
    free(f);
}

const upw_schema *feed_schema(const feed *f) {
    return f->history->schema;
}

static upw_status parse_arrow(feed *f, upw_error *err) {
    TRY(arrow_input_next(&f->arrow, &f->ready, &f->ended, err));
    if (f->arrow.is_cut_off && !f->repeating)
        warn("%s: the Arrow stream has no end marker, so rows may be missing", feed_name(f));
    if (f->reader.streamed && f->ready.batches.first) TRY(refresh_columns(f, err));
    bool changed;
    for (input_batch *p = f->ready.batches.first; p && !f->infers; p = p->next)
        TRY(input_batch_fit(p, f->history, f->options->ignore_unknown_columns, &changed, err));
    return UPW_OK;
}

/* A row that is sent after `alter` has returned must meet the new columns. So the table is looked
 * at after the row was read, which one look can do for all the chunks of one read. */
static upw_status follow_columns(feed *f, upw_error *err) {
    uint64_t reads = pipeline_wait(f->pipeline);
    if (reads > f->reads_at_refresh) {
        TRY(refresh_columns(f, err));
        f->reads_at_refresh = reads;
    }
    return reads && f->plan->history != f->history ? make_plan(f, err) : UPW_OK;
}

static upw_status parse_text(feed *f, upw_error *err) {
    if (!f->pipeline) TRY(pipeline_start(&f->reader, f->plan, &f->pipeline, err));
    if (f->reader.streamed) TRY(follow_columns(f, err));
    return pipeline_next(f->pipeline, f->plan, &f->ready, &f->ended, err);
}

static upw_status parse_more(feed *f, upw_error *err) {
    parsed_free(&f->ready);
    TRY(f->is_arrow ? parse_arrow(f, err) : parse_text(f, err));
    for (size_t i = 0; i < f->ready.skipped.count; i++) {
        upw_error why;
        name_file(f, INVALID(&why, "%s", f->ready.skipped.items[i]), &why);
        feed_skip(f, &why);
    }
    return UPW_OK;
}

upw_status feed_next(feed *f, input_batch **out, upw_error *err) {
    TRY(check_interrupt(err));
    while (!f->ready.batches.first && !f->ended) TRY(name_file(f, parse_more(f, err), err));
    *out = batch_queue_pop(&f->ready.batches);
    return UPW_OK;
}

upw_status feed_refit(feed *f, input_batch *p, bool *changed, upw_error *err) {
    *changed = false;
    TRY(refresh_columns(f, err));
    return f->history->earlier ? input_batch_fit(p, f->history, false, changed, err) : UPW_OK;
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

const char *feed_unit(const feed *f) {
    return f->is_arrow ? "row" : "line";
}

void feed_locate(const feed *f, uint64_t line, upw_error *err) {
    prefix_error(err, "%s, %s %" PRIu64 "%s", feed_name(f), feed_unit(f), line,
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
    span renamed = buffer_span(f->renamed.size ? &f->renamed : &f->survey.renamed);
    if (f->infers && renamed.size)
        note("%s: a column's name cannot be empty, repeated or dotted, so this loads %.*s",
             feed_name(f), (int)renamed.size, renamed.data);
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
