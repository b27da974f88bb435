#include "query/parts.h"

#include "base/sort.h"
#include "query/search.h"
#include "segment/chunks.h"
#include "snapshot/draft.h"

_Static_assert(sizeof(part_tag) == PART_TAG_BYTES, "a tag has no padding");

#define FRESH_SHARD (UINT64_C(1) << 63)

/* ---- Making a part ---- */

static void flag_inputs(const operand *list, size_t count, bool *read) {
    for (size_t i = 0; i < count; i++) {
        size_t used = 0;
        const uint32_t *inputs = list[i].computed ? expr_columns(list[i].computed, &used) : NULL;
        for (size_t c = 0; c < used; c++) read[inputs[c]] = true;
        if (!list[i].computed) read[list[i].input] = true;
    }
}

static upw_status output_input(plan *p, size_t input, upw_error *err) {
    TRY(result_schema_add(p->schema, plan_input_field(p, input), NULL, err));
    return VEC_PUSH(p->outputs, (operand){.input = input}, err);
}

static upw_status output_columns_read(plan *p, upw_error *err) {
    const catalog *c = p->snapshot->catalog;
    bool *read;
    TRY(NEW(read, plan_input_count(p), err));
    flag_inputs(p->outputs.at, p->outputs.count, read);
    flag_inputs(p->order.at, p->order.count, read);
    if (p->postfilter) flag_inputs(&(operand){.computed = p->postfilter}, 1, read);
    for (size_t i = 0; i < c->key_count; i++) read[c->key[i]] = true;
    if (!memchr(read, true, catalog_column_count(c))) read[0] = true;
    schema_unref(p->schema);
    p->schema = NULL;
    p->outputs.count = 0;
    upw_status rc = result_schema_new(c, &p->schema, err);
    for (size_t i = 0; rc == UPW_OK && i < catalog_column_count(c); i++)
        if (read[i]) rc = output_input(p, i, err);
    mem_free(read);
    return rc;
}

static upw_status refuse_row_id(upw_error *err) {
    return FAIL(err, UPW_UNSUPPORTED, "with_row_id is not available in a query of parts");
}

upw_status plan_make_part(plan *p, const upw_query *query, upw_error *err) {
    if (p->extra_count && p->extras[p->extra_count - 1] == EXTRA_ROW_ID) return refuse_row_id(err);
    TRY(output_columns_read(p, err));
    p->gives = query->near || query->text ? GIVES_HITS : GIVES_ROWS;
    p->limit = p->limit ? plan_page_end(p) : 0;
    p->offset = 0;
    if (p->gives == GIVES_HITS) { /* These two apply to the top hits of the whole table. */
        expr_free(p->postfilter);
        p->postfilter = NULL;
        p->order.count = 0;
    }
    p->extras[0] = EXTRA_PART_TAG;
    p->extra_count = 1;
    return output_input(p, plan_input_count(p) - 1, err);
}

static uint64_t shard_of_view(const snapshot *s, uint32_t at) {
    if (at < s->base_count) return 0;
    size_t low = 0;
    for (size_t high = s->shards.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (s->shards.at[middle].views.end <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return FRESH_SHARD | __builtin_bswap64(load_u64(s->shards.at[low].id.bytes)) >> 1;
}

part_tag part_tag_of(const plan *p, row_ref ref) {
    return (part_tag){.shard = shard_of_view(p->snapshot, ref.view),
                      .segment = p->snapshot->views.at[ref.view].segment->number,
                      .row = ref.row,
                      .list = ref.query,
                      .cost = ref.score,
                      .of_search = p->gives == GIVES_HITS};
}

/* ---- Gathering parts ---- */

static upw_status refuse_part(upw_error *err) {
    return FAIL(err, UPW_INVALID, "a batch is not from upw_run_part with this query");
}

static bool same_column(const field *a, const field *b) {
    return strcmp(a->name, b->name) == 0 && field_same_type(a, b);
}

/* Nothing is looked up by key in this snapshot, but the result's columns keep their places in it.
 */
static upw_status start_snapshot(gathered_parts *g, const schema *s, upw_error *err) {
    schema *copy;
    catalog *c = NULL;
    TRY(schema_copy(s, &copy, err));
    field_remove_child(&copy->root, copy->root.child_count - 1);
    upw_status rc = catalog_of_schema(copy, &c, err);
    if (rc == UPW_OK) rc = draft_new(c, &g->snapshot, err);
    catalog_unref(c);
    schema_unref(copy);
    return rc;
}

static upw_status require_same_columns(const catalog *c, const field *root, upw_error *err) {
    bool same = root->child_count - 1 == catalog_column_count(c);
    for (size_t i = 0; same && i < catalog_column_count(c); i++)
        same = same_column(catalog_column(c, i), &root->children[i]) &&
               catalog_column(c, i)->id == root->children[i].id &&
               catalog_column(c, i)->nullable == root->children[i].nullable;
    if (same) return UPW_OK;
    return FAIL(err, UPW_CONFLICT, "the table's columns changed between the parts of the query");
}

/* The batch becomes a view, as a memtable of its rows would be. */
static upw_status add_view(snapshot *d, const array *batch, upw_error *err) {
    upw_status rc;
    array *rows = NULL;
    chunks *none = NULL, *held = NULL;
    view v = {0};
    CHECK(array_new_struct(catalog_column_count(d->catalog), batch->length, &rows, err));
    for (size_t i = 0; i < rows->child_count; i++)
        rows->children[i] = array_ref(batch->children[i]);
    CHECK(chunks_new(d->catalog->schema, &none, err));
    CHECK(chunks_append(none, rows, &held, err));
    if (d->views.count)
        v.segment = segment_ref(d->views.at[0].segment);
    else
        CHECK(segment_of_memtable(NULL, 0, &v.segment, err));
    CHECK(view_bind_chunks(&v, held, err));
    CHECK(VEC_PUSH(d->views, v, err));
    v = (view){0};
done:
    view_free(&v);
    chunks_unref(held);
    chunks_unref(none);
    array_unref(rows);
    return rc;
}

static bool tag_fits(const part_tag *tag, const upw_query *query) {
    if (tag->of_search != (query->near || query->text) || isnan(tag->cost)) return false;
    if (!tag->of_search) return tag->list == 0;
    if (tag->list == TEXT_LIST) return query->text;
    size_t rounds = query->offset ? MAX_VECTOR_ROUNDS : 1;
    return query->near &&
           (tag->list - FIRST_VECTOR_LIST) / rounds < MAX(query->near->vector_count, 1);
}

static upw_status add_tags(gathered_parts *g, const upw_query *query, const array *tags,
                           upw_error *err) {
    if (tags->null_count) return refuse_part(err);
    if (tags->length > UINT32_MAX - g->tagged.count)
        return FAIL(err, UPW_LIMIT, "the parts of a query have at most %u rows", UINT32_MAX);
    TRY(VEC_RESERVE(g->tagged, tags->length, err));
    for (uint32_t i = 0; i < tags->length; i++) {
        tagged_row each = {.view = (uint32_t)g->snapshot->views.count - 1, .row = i};
        memcpy(&each.tag, array_value(tags, i).data, sizeof each.tag);
        if (!tag_fits(&each.tag, query)) return refuse_part(err);
        g->tagged.at[g->tagged.count++] = each;
    }
    return UPW_OK;
}

upw_status parts_add(gathered_parts *g, const upw_query *query, const schema *s, const array *batch,
                     upw_error *err) {
    size_t columns = s->root.child_count;
    if (query->with_row_id) return refuse_row_id(err);
    if (columns < 2 || !same_column(&s->root.children[columns - 1], extra_field(EXTRA_PART_TAG)))
        return refuse_part(err);
    TRY(g->snapshot ? require_same_columns(g->snapshot->catalog, &s->root, err)
                    : start_snapshot(g, s, err));
    if (!batch->length) return UPW_OK;
    TRY(add_view(g->snapshot, batch, err));
    return add_tags(g, query, batch->children[columns - 1], err);
}

static int compare_places(const part_tag *a, const part_tag *b) {
    if (a->shard != b->shard) return a->shard < b->shard ? -1 : 1;
    if (a->segment != b->segment) return a->segment < b->segment ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static int compare_lists(const void *left, const void *right) {
    uint32_t a = ((const tagged_row *)left)->tag.list, b = ((const tagged_row *)right)->tag.list;
    return (a > b) - (a < b);
}

static int compare_tagged(const void *left, const void *right) {
    int order = compare_places(&((const tagged_row *)left)->tag, &((const tagged_row *)right)->tag);
    return order ? order : compare_lists(left, right);
}

upw_status parts_finish(gathered_parts *g, upw_error *err) {
    tagged_row *all = g->tagged.at;
    size_t count = g->tagged.count;
    if (!count) return UPW_OK;
    TRY(sort_interruptibly(all, count, sizeof *all, compare_tagged, err));
    TRY(VEC_RESERVE(g->rows, count, err));
    for (size_t i = 0; i < count; i++) {
        if (i && compare_tagged(&all[i - 1], &all[i]) == 0)
            return FAIL(err, UPW_INVALID, "two parts hold the same row, so their scopes overlap");
        if (!i || compare_places(&all[i - 1].tag, &all[i].tag) != 0)
            g->rows.at[g->rows.count++] = (row_ref){.view = all[i].view, .row = all[i].row};
        all[i].rank = (uint32_t)g->rows.count - 1;
    }
    if (!all->tag.of_search) return UPW_OK;
    return sort_interruptibly(all, count, sizeof *all, compare_lists, err);
}

upw_status parts_find(const gathered_parts *g, uint32_t list, top_hits *top, upw_error *err) {
    const tagged_row *all = g->tagged.at;
    size_t at = 0;
    for (size_t high = g->tagged.count; at < high;) {
        size_t middle = (at + high) / 2;
        if (all[middle].tag.list < list)
            at = middle + 1;
        else
            high = middle;
    }
    for (; at < g->tagged.count && all[at].tag.list == list; at++)
        TRY(top_hits_offer(top, (hit){all[at].tag.cost, 0, all[at].rank}, err));
    return top_hits_sort_interruptibly(top, err);
}

void parts_free(gathered_parts *g) {
    snapshot_unref(g->snapshot);
    mem_free(g->tagged.at);
    mem_free(g->rows.at);
}
