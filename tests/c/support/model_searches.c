/* Vector and text searches, checked against the formulas worked out for every row. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/model.h"

/* What a search should find. A lower cost is a better hit, and NAN is no hit. */
typedef struct ranking {
    const char *column;
    double sign; /* The cost is the column's value times this. */
    bool approximate;
    double costs[MODEL_KEYS];
} ranking;

static int compare_costs(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void expect_close(double got, double wanted, const ranking *r, int key) {
    if (!(fabs(got - wanted) <= 1e-4 * (1 + fabs(wanted))))
        fail_msg("key %d has the %s %g, not %g", key, r->column, got * r->sign, wanted * r->sign);
}

/* Ties may come in any order, so each hit must have its own cost, and the cost of its rank. */
static void check_hits(uint64_t *seed, const model *m, upw_table *t, upw_query query, ranking *r) {
    model_filter where = random_filter(seed, m);
    query.where = filter_sql(&where);
    query.limit = 1 + random_below(seed, one_in(seed, 4) ? MODEL_KEYS : 8);
    query.offset = one_in(seed, 4) ? random_below(seed, 5) : 0;
    double sorted[MODEL_KEYS];
    size_t hits = 0, position;
    for (int key = 0; key < MODEL_KEYS; key++) {
        if (!filter_passes(&where, &m->rows[key])) r->costs[key] = NAN;
        if (!isnan(r->costs[key])) sorted[hits++] = r->costs[key];
    }
    qsort(sorted, hits, sizeof *sorted, compare_costs);

    upw_batch *rows = collect_rows(t, &query);
    assert_int_equal(upw_batch_rows(rows), MIN(query.limit, hits - MIN(hits, query.offset)));
    OK(upw_field_find(upw_schema_root(upw_batch_schema(rows)), r->column, &position, &test_err));
    for (size_t i = 0; i < upw_batch_rows(rows); i++) {
        int key = expect_model_row(m, model_columns(m), rows, i);
        double cost = upw_array_value(upw_batch_column(rows, position), i).as.real * r->sign;
        expect_close(cost, r->costs[key], r, key);
        if (!r->approximate) expect_close(cost, sorted[query.offset + i], r, key);
        r->costs[key] = NAN;
    }
    upw_batch_free(rows);
}

static double distance(upw_metric metric, const float *a, const float *b) {
    double dot = 0, a_squared = 0, b_squared = 0;
    for (int i = 0; i < MODEL_DIMENSION; i++) {
        dot += (double)a[i] * b[i];
        a_squared += (double)a[i] * a[i];
        b_squared += (double)b[i] * b[i];
    }
    if (metric == UPW_METRIC_L2) return a_squared - 2 * dot + b_squared;
    return 1 - (metric == UPW_METRIC_DOT ? dot : dot / sqrt(a_squared * b_squared));
}

void model_check_vector_search(uint64_t *seed, const model *m, upw_table *t) {
    if (!m->names[SLOT_VECTOR]) return;
    float target[MODEL_DIMENSION], stored[MODEL_DIMENSION];
    model_vector((int32_t)random_below(seed, 4096), target);
    upw_vector_search near = {sizeof near, .vectors = target, .dimension = MODEL_DIMENSION};
    near.metric = UPW_METRIC_L2 + (upw_metric)random_below(seed, 3);
    near.exact = !one_in(seed, 3);
    ranking r = {"_distance", 1, !near.exact};
    for (int key = 0; key < MODEL_KEYS; key++) {
        int32_t cell = m->rows[key].cells[SLOT_VECTOR];
        model_vector(cell, stored);
        r.costs[key] = cell == NULL_CELL ? NAN : distance(near.metric, target, stored);
    }
    check_hits(seed, m, t, (upw_query){sizeof(upw_query), .near = &near}, &r);
}

/* How often a text has the word; for 0, its length. */
static int occurrences(const model_row *row, int word) {
    int count = 0;
    for (int32_t left = row->cells[SLOT_TEXT]; left > 0; left /= 10)
        count += !word || left % 10 == word;
    return count;
}

static double bm25(const model *m, const model_row *row, int word) {
    double documents = 0, holding = 0, total_length = 0, frequency = occurrences(row, word);
    if (frequency == 0) return 0;
    for (int key = 0; key < MODEL_KEYS; key++) {
        const model_row *other = &m->rows[key];
        documents += other->live && other->cells[SLOT_TEXT] != NULL_CELL;
        holding += occurrences(other, word) > 0;
        total_length += occurrences(other, 0);
    }
    double idf = log(1 + (documents - holding + 0.5) / (holding + 0.5));
    double relative_length = occurrences(row, 0) * documents / total_length;
    return idf * frequency * 2.2 / (frequency + 1.2 * (0.25 + 0.75 * relative_length));
}

void model_check_text_search(uint64_t *seed, const model *m, upw_table *t) {
    if (!m->names[SLOT_TEXT]) return;
    int first = 1 + (int)random_below(seed, MODEL_WORDS), second = first % MODEL_WORDS + 1;
    char words[32];
    snprintf(words, sizeof words, "w%d w%d", first, second);
    upw_text_search text = {sizeof text, .words = words, .columns = &m->names[SLOT_TEXT],
                            .column_count = 1, .match_all = one_in(seed, 3)};
    ranking r = {"_score", -1};
    for (int key = 0; key < MODEL_KEYS; key++) {
        double a = bm25(m, &m->rows[key], first), b = bm25(m, &m->rows[key], second);
        bool hit = text.match_all ? a > 0 && b > 0 : a + b > 0;
        r.costs[key] = hit ? -(a + b) : NAN;
    }
    check_hits(seed, m, t, (upw_query){sizeof(upw_query), .text = &text}, &r);
}
