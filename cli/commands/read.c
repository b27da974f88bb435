/* get and query. */
#include <inttypes.h>
#include <math.h>

#include "commands/commands.h"
#include "commands/reports.h"
#include "commands/session.h"
#include "input/json.h"
#include "input/source.h"
#include "terminal.h"

static upw_tiers chosen_tiers(const invocation *call) {
    refuse_together(call, FLAG_BASE_ONLY, FLAG_FRESH_ONLY);
    refuse_together(call, FLAG_BASE_VERSION, FLAG_FRESH_ONLY);
    if (has_flag(call, FLAG_FRESH_ONLY)) return UPW_TIERS_FRESH;
    bool base = has_flag(call, FLAG_BASE_ONLY) || has_flag(call, FLAG_BASE_VERSION);
    return base ? UPW_TIERS_BASE : UPW_TIERS_AUTO;
}

static const char *const *chosen_columns(invocation *call, size_t *count) {
    const text_list *names = flag_items(call, FLAG_SELECT);
    bool all = names->count == 1 && strcmp(names->items[0], "*") == 0;
    *count = all ? 0 : names->count;
    return all ? NULL : text_list_items(names);
}

/* Frees the cursor. */
static upw_status print_cursor(upw_cursor *cursor, output_format format, upw_error *err) {
    printer p;
    upw_status rc = printer_start(&p, format, upw_cursor_schema(cursor), err);
    for (upw_batch *rows;
         rc == UPW_OK && (rc = upw_cursor_next(cursor, &rows, err)) == UPW_OK && rows;) {
        rc = printer_write(&p, rows, err);
        upw_batch_free(rows);
    }
    if (rc == UPW_OK) rc = printer_finish(&p, err);
    printer_free(&p);
    upw_cursor_free(cursor);
    return rc;
}

upw_status run_get(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    upw_query query = {.struct_size = sizeof query, .tiers = chosen_tiers(call)};
    query.select = chosen_columns(call, &query.select_count);
    TRY(open_table(call, TO_READ, err));
    upw_batch *keys = NULL;
    upw_cursor *rows;
    upw_key_state *states = allocate(call->operands.count, sizeof *states);
    upw_status rc;
    CHECK(parse_keys(call, &keys, err));
    CHECK(upw_run_keys(call->table, keys, &query, &rows, states, err));
    CHECK(print_cursor(rows, format, err));
    for (size_t i = 0; i < upw_batch_rows(keys); i++)
        if (states[i] != UPW_KEY_LIVE)
            summarize("The key %s %s.", call->operands.items[i + 1],
                      states[i] == UPW_KEY_DELETED ? "was deleted" : "has no row");
done:
    upw_batch_free(keys);
    free(states);
    return rc;
}

/* A query, and what it points to. */
typedef struct request {
    upw_query query;
    upw_vector_search near;
    upw_text_search text;
    buffer vectors;
    upw_order *orders;
} request;

static upw_status append_vector_item(json_scanner *j, buffer *to, upw_error *err) {
    cell item;
    TRY(json_scalar(j, &item, err));
    char *text = span_copy(item.text), *end;
    float value = strtof(text, &end);
    bool valid = item.kind == CELL_LITERAL && !*end && isfinite(value);
    free(text);
    if (!valid) return INVALID(err, "'%s' is not a finite number", excerpt(item.text).text);
    buffer_add(to, (span){(const char *)&value, sizeof value});
    return UPW_OK;
}

/* A vector, or a list of vectors. */
static upw_status parse_vectors(json_scanner *j, request *r, upw_error *err) {
    size_t count = 0, lists = 0;
    TRY(json_enter(j, err));
    for (bool more;; count++) {
        TRY(json_next_item(j, &more, err));
        if (!more) break;
        bool list = json_peek(j) == '[' && j->depth == 1;
        lists += list;
        TRY(list ? parse_vectors(j, r, err) : append_vector_item(j, &r->vectors, err));
    }
    if (count == 0) return INVALID(err, "the vector is empty");
    if (lists == count) return UPW_OK;
    if (lists || (r->near.vector_count++ && count != r->near.dimension))
        return INVALID(err, "the vectors differ in length");
    r->near.dimension = count;
    return UPW_OK;
}

static upw_status read_whole(const char *path, buffer *to, upw_error *err) {
    enum { BLOCK_BYTES = 64 << 10 };
    source *s;
    TRY(source_open(path, NULL, true, &s, err));
    upw_status rc;
    for (size_t got;
         (rc = source_read(s, buffer_room(to, BLOCK_BYTES), BLOCK_BYTES, &got, err)) == UPW_OK &&
         got;)
        to->size += got;
    source_close(s);
    if (span_starts(buffer_span(to), "\ufeff")) buffer_drop_front(to, strlen("\ufeff"));
    return rc;
}

static upw_status read_vectors(const char *written, request *r, upw_error *err) {
    buffer file = {0}, bracketed = {0}, room = {0};
    upw_status rc = written[0] == '@' ? read_whole(written + 1, &file, err) : UPW_OK;
    span text = span_trim(written[0] == '@' ? buffer_span(&file) : span_of(written));
    if (!span_starts(text, "[")) {
        buffer_printf(&bracketed, "[%.*s]", (int)text.size, text.data);
        text = buffer_span(&bracketed);
    }
    json_scanner j = json_scan(text, &room, true);
    if (rc == UPW_OK) rc = parse_vectors(&j, r, err);
    if (rc == UPW_OK) rc = json_finish(&j, err);
    if (rc != UPW_OK) prefix_error(err, "--near %s: ", excerpt(span_of(written)).text);
    buffer_free(&file);
    buffer_free(&bracketed);
    buffer_free(&room);
    return rc;
}

static upw_status choose_near(const invocation *call, request *r, upw_error *err) {
    static const flag_id dependent[] = {FLAG_METRIC,        FLAG_EXACT, FLAG_VECTOR_COLUMN,
                                        FLAG_TARGET_RECALL, FLAG_EF,    FLAG_MAX_DISTANCE};
    for (size_t i = 0; i < COUNT_OF(dependent); i++) refuse_without(call, dependent[i], FLAG_NEAR);
    if (!has_flag(call, FLAG_NEAR)) return UPW_OK;
    r->near = (upw_vector_search){.struct_size = sizeof r->near,
                                  .metric = (upw_metric)(flag_choice(call, FLAG_METRIC) + 1),
                                  .column = flag_text(call, FLAG_VECTOR_COLUMN),
                                  .exact = has_flag(call, FLAG_EXACT),
                                  .has_upper_bound = has_flag(call, FLAG_MAX_DISTANCE),
                                  .upper_bound = (float)flag_real(call, FLAG_MAX_DISTANCE),
                                  .ef = (uint32_t)flag_number(call, FLAG_EF, 1, INT32_MAX),
                                  .target_recall = flag_share(call, FLAG_TARGET_RECALL)};
    TRY(read_vectors(flag_text(call, FLAG_NEAR), r, err));
    r->near.vectors = (const float *)r->vectors.data;
    r->query.near = &r->near;
    return UPW_OK;
}

static void choose_text(invocation *call, request *r) {
    static const flag_id dependent[] = {FLAG_TEXT_COLUMN, FLAG_ALL_WORDS, FLAG_OPERATORS,
                                        FLAG_FUZZINESS};
    for (size_t i = 0; i < COUNT_OF(dependent); i++) refuse_without(call, dependent[i], FLAG_TEXT);
    if (!has_flag(call, FLAG_TEXT)) return;
    const text_list *columns = flag_items(call, FLAG_TEXT_COLUMN);
    r->text = (upw_text_search){.struct_size = sizeof r->text,
                                .words = flag_text(call, FLAG_TEXT),
                                .columns = text_list_items(columns),
                                .column_count = columns->count,
                                .match_all = has_flag(call, FLAG_ALL_WORDS),
                                .operators = has_flag(call, FLAG_OPERATORS),
                                .fuzziness = (uint32_t)flag_number(call, FLAG_FUZZINESS, 0, 2)};
    r->query.text = &r->text;
}

/* Cuts the last word off the text if it is one of these, and gives its place among them. */
static int cut_last_word(char *text, const char *words) {
    char *space = strrchr(text, ' ');
    int index = space ? word_index(span_of(space + 1), words) : -1;
    if (index >= 0) text[span_trim(span_between(text, space)).size] = '\0';
    return index;
}

static void choose_order(invocation *call, request *r) {
    const text_list *terms = flag_items(call, FLAG_ORDER_BY);
    r->orders = allocate(terms->count, sizeof *r->orders);
    for (size_t i = 0; i < terms->count; i++) {
        char *term = terms->items[i];
        if (strcasestr(term, " nulls ")) {
            int place = cut_last_word(term, "last|first");
            if (place < 0 || cut_last_word(term, "nulls") < 0)
                usage_error(call, "--order-by takes 'COL [asc|desc] [nulls first|last], ...'");
            r->orders[i].nulls_first = place;
        }
        r->orders[i].descending = cut_last_word(term, "asc|desc") == 1;
        r->orders[i].column = term;
    }
    r->query.order_by = r->orders;
    r->query.order_by_count = terms->count;
}

static upw_status choose_query(invocation *call, request *r, upw_error *err) {
    upw_query *q = &r->query;
    *q = (upw_query){.struct_size = sizeof *q,
                     .tiers = chosen_tiers(call),
                     .where = flag_text(call, FLAG_WHERE),
                     .has_limit = has_flag(call, FLAG_LIMIT),
                     .limit = flag_number(call, FLAG_LIMIT, 0, INT64_MAX),
                     .offset = flag_number(call, FLAG_OFFSET, 0, INT64_MAX)};
    q->parameters = flag_parameters(call, &q->parameter_count);
    q->select = chosen_columns(call, &q->select_count);
    q->computed = flag_settings(call, FLAG_COMPUTE, &q->computed_count);
    choose_order(call, r);
    choose_text(call, r);
    return choose_near(call, r, err);
}

static upw_status print_count(upw_table *table, const upw_query *query, upw_error *err) {
    uint64_t count;
    TRY(upw_count(table, query, &count, err));
    buffer text = {0};
    buffer_printf(&text, "%" PRIu64 "\n", count);
    return print_buffer(&text, err);
}

static upw_status print_explanation(upw_table *table, const upw_query *query, upw_error *err) {
    char *text;
    json_t *report;
    TRY(upw_explain(table, query, &text, err));
    TRY(report_parse(text, &report, err));
    upw_status rc = print_report(report, err);
    json_decref(report);
    return rc;
}

static upw_status print_rows(upw_table *table, const upw_query *query, output_format format,
                             upw_error *err) {
    upw_cursor *cursor;
    TRY(upw_run(table, query, &cursor, err));
    return print_cursor(cursor, format, err);
}

upw_status run_query(invocation *call, upw_error *err) {
    refuse_together(call, FLAG_COUNT, FLAG_EXPLAIN);
    output_format format = chosen_output(call);
    request r = {0};
    upw_status rc;
    CHECK(choose_query(call, &r, err));
    CHECK(open_table(call, TO_READ, err));
    if (has_flag(call, FLAG_COUNT))
        rc = print_count(call->table, &r.query, err);
    else if (has_flag(call, FLAG_EXPLAIN))
        rc = print_explanation(call->table, &r.query, err);
    else
        rc = print_rows(call->table, &r.query, format, err);
done:
    buffer_free(&r.vectors);
    free(r.orders);
    return rc;
}
