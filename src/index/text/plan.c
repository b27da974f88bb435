#include "index/text/plan.h"

#include <float.h>
#include <stdlib.h>

#include "index/text/look_up.h"

void text_plan_free(text_plan *plan) {
    expander_free(&plan->expander);
    mem_free(plan->columns);
    mem_free(plan->scorers);
    mem_free(plan->terms);
    mem_free(plan->by_column);
    mem_free(plan->sought);
    mem_free(plan->counts);
    mem_free(plan->placed_parts);
    mem_free(plan->first_parts);
    mem_free(plan->lists);
    mem_free(plan->pages);
}

static void make_scorer(text_plan *plan, scorer *s, const text_clause *clause, uint32_t depth) {
    const text_clause *clauses = plan->query->clauses.at;
    *s = (scorer){clause,         clause->kind,
                  clause->role,   plan->scorers + plan->scorer_count,
                  .depth = depth, .terms = plan->terms + plan->term_count};
    if (clause->kind == CLAUSE_TERM) {
        s->terms->clause = clause;
        s->terms->slot = plan->columns[clause->pattern.column].term_count++;
        s->terms->cursor.damaged = false;
        plan->term_count++;
    }
    if (clause->kind == CLAUSE_GROUP) plan->group_depth = MAX(plan->group_depth, depth + 1);
    for (uint32_t at = clause->first_child; at != NO_CLAUSE; at = clauses[at].next)
        s->child_count++;
    plan->scorer_count += s->child_count;
    for (uint32_t i = 0, at = clause->first_child; at != NO_CLAUSE; at = clauses[at].next)
        make_scorer(plan, &s->children[i++], &clauses[at], depth + 1);
}

static upw_status make_scorers(text_plan *plan, upw_error *err) {
    const text_query *query = plan->query;
    TRY(NEW(plan->columns, query->column_count, err));
    TRY(ALLOC(plan->scorers, query->clauses.count, err));
    TRY(ALLOC(plan->terms, query->terms, err));
    TRY(ALLOC(plan->by_column, query->terms, err));
    TRY(ALLOC(plan->sought, query->terms, err));
    TRY(NEW(plan->counts, query->terms, err));
    plan->scorer_count = 1;
    make_scorer(plan, plan->scorers, &query->clauses.at[query->root], 0);
    for (planned_column *c = plan->columns + 1; c < plan->columns + query->column_count; c++)
        c->first_term = c[-1].first_term + c[-1].term_count;
    for (scored_term *t = plan->terms; t < plan->terms + plan->term_count; t++) {
        uint32_t at = plan->columns[t->clause->pattern.column].first_term + t->slot;
        plan->by_column[at] = t;
        plan->sought[at] = sought_term_of(query_text(query, t->clause->pattern.term));
    }
    return UPW_OK;
}

static upw_status place_parts(text_plan *plan, const text_segment *segment, uint32_t index,
                              size_t *tile_count, size_t *list_count, upw_error *err) {
    const planned_column *c = &plan->columns[index];
    const text_part_list *tiling = &segment->columns[index];
    uint64_t first = 0;
    for (size_t i = 0; i < tiling->count && first < segment->mask.rows && c->term_count; i++) {
        text_part *part = tiling->parts[i];
        uint64_t end = first + part->header.rows;
        if (part->header.fingerprint != plan->query->fingerprints[index])
            return FAIL(err, UPW_INVALID, "text index: it was built with other options");
        if (end >= NO_ROW) return FAIL(err, UPW_LIMIT, "text index: a segment has too many rows");
        if (end == first) continue;
        plan->placed_parts[(*tile_count)++] = (placed_part){part,
                                                            &segment->mask,
                                                            index,
                                                            (uint32_t)first,
                                                            (uint32_t)MIN(end, segment->mask.rows),
                                                            plan->lists + *list_count};
        *list_count += c->term_count;
        first = end;
    }
    return UPW_OK;
}

static upw_status place_all_parts(text_plan *plan, const text_segment *segments,
                                  size_t segment_count, upw_error *err) {
    size_t columns = plan->query->column_count, placed_parts = 0, lists = 0;
    for (size_t s = 0; s < segment_count; s++) {
        for (size_t c = 0; c < columns; c++) {
            placed_parts += segments[s].columns[c].count;
            lists += segments[s].columns[c].count * plan->columns[c].term_count;
        }
    }
    TRY(ALLOC(plan->placed_parts, placed_parts, err));
    TRY(ALLOC(plan->lists, lists, err));
    TRY(ALLOC(plan->pages, lists, err));
    TRY(ALLOC(plan->first_parts, segment_count + 1, err));
    placed_parts = lists = 0;
    for (size_t s = 0; s < segment_count; s++) {
        plan->first_parts[s] = placed_parts;
        for (uint32_t c = 0; c < columns; c++)
            TRY(place_parts(plan, &segments[s], c, &placed_parts, &lists, err));
    }
    plan->first_parts[segment_count] = placed_parts;
    return UPW_OK;
}

static upw_status count_live_rows(text_plan *plan, size_t part_count, upw_error *err) {
    for (size_t i = 0; i < part_count; i++) {
        const placed_part *placed = &plan->placed_parts[i];
        planned_column *c = &plan->columns[placed->column];
        TRY(live_count(placed->part, placed->first, placed->mask, placed->lists, c->term_count,
                       &c->totals, plan->counts + c->first_term, err));
    }
    return UPW_OK;
}

/* The order of MS1. The query's own order settles ties. */
static int compare_scorers(const void *left, const void *right) {
    const scorer *a = left, *b = right;
    if (a->role != b->role) return a->role < b->role ? -1 : 1;
    if (a->role == ROLE_REQUIRED && a->rows != b->rows) return a->rows < b->rows ? -1 : 1;
    if (a->best != b->best) return a->best > b->best ? -1 : 1;
    return a->clause < b->clause ? -1 : 1;
}

static void weigh_leaf(const text_plan *plan, scorer *s, double boost) {
    const planned_column *c = &plan->columns[s->terms->clause->pattern.column];
    double idf = 0;
    s->rows = UINT64_MAX;
    for (const scored_term *t = s->terms; t < s->terms + MAX(s->child_count, 1); t++) {
        uint64_t rows = plan->counts[c->first_term + t->slot];
        idf += bm25_idf(c->totals, rows);
        s->rows = MIN(s->rows, rows);
    }
    s->curve = c->curve;
    s->weight = bm25_weight(c->curve, boost * idf);
    s->best = s->rows ? bm25_score(c->curve, s->weight, 0) : 0;
}

static void weigh_group(scorer *s) {
    bool has_required = s->children->role == ROLE_REQUIRED;
    s->rows = has_required ? s->children->rows : 0;
    for (const scorer *child = s->children; child < s->children + s->child_count; child++) {
        if (child->role == ROLE_EXCLUDED) break;
        s->best += child->best;
        if (!has_required) s->rows += child->rows;
    }
}

static void weigh(const text_plan *plan, scorer *s, double boost) {
    boost = MAX(MIN(boost * s->clause->boost, TEXT_MAX_BOOST), 1 / TEXT_MAX_BOOST);
    for (uint32_t i = 0; i < s->child_count; i++) weigh(plan, &s->children[i], boost);
    if (s->child_count) qsort(s->children, s->child_count, sizeof *s, compare_scorers);
    if (s->kind == CLAUSE_GROUP)
        weigh_group(s);
    else
        weigh_leaf(plan, s, boost);
}

upw_status text_plan_init(text_plan *plan, const text_query *query, const text_segment *segments,
                          size_t segment_count, upw_error *err) {
    *plan = (text_plan){.query = query};
    TRY(make_scorers(plan, err));
    TRY(place_all_parts(plan, segments, segment_count, err));
    TRY(text_plan_look_up(plan, plan->first_parts[segment_count], err));
    TRY(count_live_rows(plan, plan->first_parts[segment_count], err));
    if (query->statistics) text_plan_use_statistics(plan);
    for (size_t i = 0; i < query->column_count; i++)
        plan->columns[i].curve = bm25_for(plan->columns[i].totals);
    weigh(plan, plan->scorers, 1);
    plan->margin = 1 - (float)(plan->scorer_count + 8) * 4 * FLT_EPSILON;
    return UPW_OK;
}

/* Points the column's terms at its current part. */
static void open_part(const text_plan *plan, const planned_column *c) {
    static const posting_list no_rows;
    const placed_part *placed = c->placed;
    float bound_scale = placed ? bm25_bound_scale(c->curve, placed->part->pivot) : 1;
    for (uint32_t i = 0; i < c->term_count; i++) {
        scored_term *term = plan->by_column[c->first_term + i];
        term->bound_scale = bound_scale;
        if (placed)
            posting_cursor_open(&term->cursor, placed->part, placed->first, &placed->lists[i]);
        else
            posting_cursor_open(&term->cursor, NULL, 0, &no_rows);
    }
}

uint32_t text_plan_open_stretch(text_plan *plan, size_t segment, uint32_t from) {
    const placed_part *parts_end = plan->placed_parts + plan->first_parts[segment + 1];
    if (from == 0) {
        for (size_t i = 0; i < plan->query->column_count; i++) plan->columns[i].placed = NULL;
        for (const placed_part *placed = plan->placed_parts + plan->first_parts[segment];
             placed < parts_end; placed++)
            if (placed->first == 0) plan->columns[placed->column].placed = placed;
    }
    uint32_t end = NO_ROW;
    for (planned_column *c = plan->columns; c < plan->columns + plan->query->column_count; c++) {
        const placed_part *placed = c->placed;
        bool moves = placed && placed->end == from;
        if (moves)
            c->placed = placed + 1 < parts_end && placed[1].first == from ? placed + 1 : NULL;
        if (moves || from == 0) open_part(plan, c);
        if (c->placed) end = MIN(end, c->placed->end);
    }
    return end;
}
