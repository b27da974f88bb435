#include "input/parse.h"

#include <inttypes.h>

#include "input/changes.h"
#include "input/names.h"

#define OPERATION (DROPPED_COLUMN - 1)

typedef struct parser {
    const parse_plan *plan;
    size_t column_count;
    upw_builder *builder, **columns;
    csv_fields fields;
    buffer room;
    /* The row in hand. */
    bool *given; /* For each column. */
    bool blank, has_operation, deletes;
    size_t failed_column;
    uint64_t failed_line;
    /* The rows so far. */
    input_batch *all;
    size_t rows;
} parser;

/* Where a name leads: a column, OPERATION, or NO_COLUMN if it is to be ignored. */
static upw_status resolve(const parse_plan *plan, span name, size_t likely, size_t *out,
                          upw_error *err) {
    const input_options *options = plan->options;
    if (is_operation_column(options, name)) {
        *out = OPERATION;
        return UPW_OK;
    }
    *out = plan->history->earlier ? schema_history_find(plan->history, name, likely)
                                  : converter_find(&plan->row, name, likely);
    if (*out == DROPPED_COLUMN) {
        *out = NO_COLUMN;
        return UPW_OK;
    }
    if (*out != NO_COLUMN || options->ignore_unknown_columns) return UPW_OK;
    set_error(err, UPW_INVALID, "the table has no column '%s'", excerpt(name).text);
    suggest_column(plan->row.field, name, err);
    extend_error(err, "; add it with `upwell alter`, or pass --ignore-unknown-columns");
    return UPW_INVALID;
}

static upw_status refuse_twice(const parse_plan *plan, size_t column, upw_error *err) {
    return INVALID(err, "the column '%s' is given twice", plan->row.children[column].name.data);
}

static upw_status lacks_operation(const parse_plan *plan, upw_error *err) {
    return INVALID(err, "the operation column '%s' is missing", plan->options->op_column);
}

static upw_status match_header(parse_plan *plan, bool *given, upw_error *err) {
    const text_list *names = &plan->dialect->names;
    bool has_operation = false;
    for (size_t i = 0; i < names->count; i++) {
        size_t *target = &plan->targets[i];
        TRY(resolve(plan, span_of(names->items[i]), i, target, err));
        has_operation |= *target == OPERATION;
        if (*target == OPERATION) plan->operation_field = i;
        if (*target >= OPERATION) continue;
        if (given[*target]) return refuse_twice(plan, *target, err);
        given[*target] = true;
    }
    if (plan->options->op_column && !has_operation) return lacks_operation(plan, err);
    for (size_t i = 0; i < plan->row.child_count; i++) {
        const upw_field *field = plan->row.children[i].field;
        if (!given[i] && upw_field_key_position(field))
            return INVALID(err, "the header lacks the key column '%s'", upw_field_name(field));
    }
    return UPW_OK;
}

upw_status parse_plan_add(parse_plan **plans, const schema_history *history, const dialect *d,
                          const survey *s, bool tentative, upw_error *err) {
    parse_plan *plan = allocate(1, sizeof *plan);
    *plan = (parse_plan){s->options, d, history, .earlier = *plans};
    *plans = plan;
    converter_init(&plan->row, upw_schema_root(history->schema), s, &s->row, tentative);
    if (d->names.count == 0) return UPW_OK;
    plan->targets = allocate(d->names.count, sizeof *plan->targets);
    bool *given = allocate(plan->row.child_count, sizeof *given);
    upw_status rc = match_header(plan, given, err);
    if (rc != UPW_OK && d->header_line) prefix_error(err, "line %" PRIu64 ": ", d->header_line);
    free(given);
    return rc;
}

void parse_plans_free(parse_plan *plans) {
    for (parse_plan *earlier; plans; plans = earlier) {
        earlier = plans->earlier;
        converter_free(&plans->row);
        free(plans->targets);
        free(plans);
    }
}

/* Reads the row's operation, and blanks what a deletion has beside its key. */
static upw_status take_operation(parser *p, upw_error *err) {
    const parse_plan *plan = p->plan;
    TRY(read_operation(p->fields.cells[plan->operation_field].text, &p->deletes, err));
    for (size_t i = 0; p->deletes && i < p->fields.count; i++)
        if (plan->targets[i] < OPERATION && !plan->row.children[plan->targets[i]].in_key)
            p->fields.cells[i].kind = CELL_NULL;
    return UPW_OK;
}

static upw_status parse_delimited(parser *p, span text, upw_error *err) {
    const parse_plan *plan = p->plan;
    TRY(dialect_split(plan->dialect, text, &p->fields, err));
    p->blank = p->fields.count == 0;
    if (plan->options->op_column && !p->blank) TRY(take_operation(p, err));
    const converter *converters = plan->row.children;
    upw_builder *const *columns = p->columns;
    const size_t *target = plan->targets;
    for (const cell *c = p->fields.cells, *end = c + p->fields.count; c < end; c++, target++) {
        if (*target >= OPERATION) continue;
        upw_status rc = convert_cell(&converters[*target], columns[*target], c, err);
        if (rc != UPW_OK) p->failed_column = *target;
        TRY(rc);
    }
    return UPW_OK;
}

static upw_status parse_member(parser *p, json_scanner *j, size_t target, upw_error *err) {
    if (target == NO_COLUMN) return json_skip(j, err);
    if (target == OPERATION) {
        cell word;
        TRY(json_scalar(j, &word, err));
        p->has_operation = true;
        return read_operation(word.text, &p->deletes, err);
    }
    if (p->given[target]) return refuse_twice(p->plan, target, err);
    p->given[target] = true;
    if (p->deletes && !p->plan->row.children[target].in_key) return json_skip(j, err);
    p->failed_column = target;
    TRY(convert_json(&p->plan->row.children[target], p->columns[target], j, err));
    p->failed_column = NO_COLUMN;
    return UPW_OK;
}

static upw_status parse_object(parser *p, json_scanner *j, upw_error *err) {
    if (json_peek(j) != '{') {
        if (p->plan->options->keys_only && p->column_count == 1) return parse_member(p, j, 0, err);
        return INVALID(err, "a row must be a JSON object, not: %s",
                       excerpt(span_between(j->at, j->end)).text);
    }
    TRY(json_enter(j, err));
    for (size_t likely = 0, target;;) {
        bool more;
        span name;
        TRY(json_next_member(j, &more, &name, err));
        if (!more) break;
        TRY(resolve(p->plan, name, likely, &target, err));
        TRY(parse_member(p, j, target, err));
        if (target < OPERATION) likely = target + 1;
    }
    return p->plan->options->op_column && !p->has_operation ? lacks_operation(p->plan, err)
                                                            : UPW_OK;
}

/* `deletes` says whether the row is known beforehand to be a deletion. */
static upw_status scan_row(parser *p, span text, bool deletes, json_scanner *j, upw_error *err) {
    *j = json_scan(text, &p->room, false);
    memset(p->given, 0, p->column_count * sizeof *p->given);
    p->has_operation = false;
    p->deletes = deletes;
    p->failed_column = NO_COLUMN;
    return parse_object(p, j, err);
}

static upw_status parse_json(parser *p, span text, upw_error *err) {
    json_scanner j;
    upw_status rc = scan_row(p, text, false, &j, err);
    /* In {"id": 1, "n": "?", "op": "d"} a value fails before the operation shows that it does not
     * count. Looking ahead would slow every row, so only such a row is read again. */
    if (rc != UPW_OK && !p->has_operation && json_row_deletes(p->plan->options, text, &p->room)) {
        upw_builder_cancel_row(p->builder);
        rc = scan_row(p, text, true, &j, err);
    }
    if (rc == UPW_OK) rc = json_finish(&j, err);
    if (rc != UPW_OK) p->failed_line += count_line_breaks(span_between(text.data, j.at));
    return rc;
}

static upw_status parse_row(parser *p, span text, uint64_t line, upw_error *err) {
    p->failed_column = NO_COLUMN;
    p->failed_line = line;
    bool delimited = p->plan->dialect->start.layout == LAYOUT_DELIMITED;
    TRY(delimited ? parse_delimited(p, text, err) : parse_json(p, text, err));
    if (p->blank) return UPW_OK;
    TRY(upw_builder_end(p->builder, err));
    if (p->all->deletes) p->all->deletes[p->rows] = p->deletes;
    p->all->lines[p->rows++] = line;
    return UPW_OK;
}

static void locate(const parser *p, upw_error *err) {
    if (p->failed_column != NO_COLUMN && !names_column(err))
        prefix_error(err, "column '%s': ", p->plan->row.children[p->failed_column].name.data);
    prefix_error(err, "line %" PRIu64 "%s", p->failed_line, names_column(err) ? ", " : ": ");
}

static upw_status parse_records(parser *p, const chunk *c, parsed *out, upw_error *err) {
    for (size_t i = 0; i < p->column_count; i++) p->columns[i] = upw_builder_child(p->builder, i);
    span text = buffer_span(&c->text);
    for (const record *r = c->records; r < c->records + c->count; r++) {
        upw_status rc = parse_row(p, record_text(text, r), r->line, err);
        if (rc == UPW_OK) continue;
        locate(p, err);
        if (rc != UPW_INVALID || !p->plan->options->skip_bad_rows) return rc;
        text_list_add(&out->skipped, span_of(err->message));
        upw_builder_cancel_row(p->builder);
    }
    if (p->rows == 0) return UPW_OK;
    TRY(upw_builder_finish(p->builder, &p->all->rows, err));
    batch_queue_push(&out->batches, p->all);
    p->all = NULL;
    return UPW_OK;
}

upw_status parse_chunk(const parse_plan *plan, const chunk *c, parsed *out, upw_error *err) {
    parser p = {.plan = plan, .column_count = plan->row.child_count};
    TRY(upw_builder_new(plan->history->schema, &p.builder, err));
    p.columns = allocate(p.column_count, sizeof *p.columns);
    p.given = allocate(p.column_count, sizeof *p.given);
    p.all = allocate(1, sizeof *p.all);
    p.all->lines = allocate(c->count, sizeof *p.all->lines);
    if (plan->options->op_column) p.all->deletes = allocate(c->count, sizeof *p.all->deletes);
    upw_status rc = parse_records(&p, c, out, err);
    upw_builder_free(p.builder);
    free(p.columns);
    free(p.given);
    input_batch_free(p.all);
    csv_fields_free(&p.fields);
    buffer_free(&p.room);
    return rc;
}

void parsed_free(parsed *p) {
    batch_queue_free(&p->batches);
    text_list_free(&p->skipped);
}
