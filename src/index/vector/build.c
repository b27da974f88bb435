/* Building an index: number the vectors, give each its level, quantise them, carry over what can be
 * kept of the largest earlier graph, insert the other nodes, and see that every node can be
 * reached.
 *
 * Vectors are always quantised afresh, which costs far less than linking them. So the centre and
 * the code width follow the data as it drifts. */
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/pages.h"
#include "base/parallel.h"
#include "index/vector/encode.h"
#include "index/vector/link.h"

enum {
    LINK_TASK_IDS = 64,
    COARSE_DIMENSION = 65, /* Below this, a fine code fits a cache line. */
};

/* 4-bit codes are used if their encoder_separation is at least this. Data near the limit could
 * change its width at every build, so going back from 7 bits takes half as much again. */
#define MIN_SEPARATION 3.0f
/* Say that the old index had a poor centre, so that a vector's code was too blurred to find its
 * true neighbours. If its new grid is this many times finer, its old links are not kept. */
#define STALE_SCALE 3

typedef struct {
    vector_options options;
    vector_space space;
    const build_control *control;
    unsigned threads;
    uint32_t rows, count;  /* Of the column, and of its vectors. */
    VEC(uint32_t) row_map; /* The row of each id. Empty if ids equal rows. */
    buffer *result;
    vector_index index; /* A view of `result`. */
    uint32_t *upper_starts;
    uint64_t *nodes;
    old_graph reused;
    code_table link_table;
    code_factors *inverted;
    mutex *locks;
    linker *linkers;
    uint32_t *queue; /* The ids that the tasks of the current step share out. */
    size_t queued;
} vector_build;

static void build_free(vector_build *b) {
    for (unsigned i = 0; b->linkers && i < b->threads; i++) linker_free(&b->linkers[i]);
    buffer_unref(b->result);
    mem_free(b->row_map.at);
    mem_free(b->upper_starts);
    mem_free(b->nodes);
    mem_free(b->reused.moved);
    mem_free(b->inverted);
    mem_free(b->locks);
    mem_free(b->linkers);
    mem_free(b->queue);
}

/* ---- Ids ---- */

/* Gives the next id to a row. The map is started only when a null row has been skipped. */
static upw_status add_vector(vector_build *b, uint32_t row, upw_error *err) {
    if (row != b->count) {
        for (uint32_t id = (uint32_t)b->row_map.count; id < b->count; id++)
            TRY(VEC_PUSH(b->row_map, id, err));
        TRY(VEC_PUSH(b->row_map, row, err));
    }
    b->count++;
    return UPW_OK;
}

static upw_status assign_ids(vector_build *b, column *vectors, upw_error *err) {
    for (uint32_t row = 0; row < b->rows;) {
        array *run;
        upw_status rc = UPW_OK;
        TRY(interrupt_check(err));
        TRY(column_read(vectors, row, MIN(b->rows - row, space_run_rows(&b->space)), &run, err));
        for (size_t i = 0; i < run->length && rc == UPW_OK; i++, row++)
            if (space_row(&b->space, run, i)) rc = add_vector(b, row, err);
        array_unref(run);
        TRY(rc);
    }
    return UPW_OK;
}

static uint32_t row_of(const vector_build *b, uint32_t id) {
    return b->row_map.at ? b->row_map.at[id] : id;
}

/* ---- The old graph ---- */

static uint32_t kept_among(const vector_input *in, uint32_t rows) {
    return rows - (in->dropped ? (uint32_t)bits_count(in->dropped, 0, rows) : 0);
}

/* Repairing a graph that has lost more than half its nodes is no cheaper than building one. */
static bool worth_repairing(size_t kept, size_t before) {
    return kept && 2 * kept >= before;
}

static bool keeps_row(const vector_input *in, uint32_t row) {
    return row < in->rows && !(in->dropped && bit_get(in->dropped, row));
}

/* The number of vectors whose links the input could give. */
static uint32_t reusable_count(const vector_build *b, const vector_input *in) {
    if (!in->index || in->index->header.dimension != b->space.dimension) return 0;
    vector_options theirs = vector_index_options(in->index);
    if (vector_options_fingerprint(&theirs) != vector_options_fingerprint(&b->options)) return 0;
    uint32_t indexed = in->index->header.count, kept = 0;
    for (uint32_t old = 0; old < indexed; old++) kept += keeps_row(in, index_row(in->index, old));
    return worth_repairing(kept, indexed) ? kept : 0;
}

/* Finds the new id of each of the old graph's ids. The input's kept rows begin at row `start` of
 * the new column. Both sets of ids are in row order, so one pass over them does it. */
static void map_old_ids(vector_build *b, const vector_input *in, uint32_t start) {
    uint32_t id = 0, old_row = 0, row = start; /* `row` is where `old_row` lands, if it is kept. */
    for (uint32_t old = 0; old < in->index->header.count; old++) {
        uint32_t wanted = index_row(in->index, old);
        b->reused.moved[old] = NO_ID;
        if (wanted < old_row || !keeps_row(in, wanted)) continue;
        for (; old_row < wanted; old_row++) row += keeps_row(in, old_row);
        while (id < b->count && row_of(b, id) < row) id++;
        if (id < b->count && row_of(b, id) == row) b->reused.moved[old] = id++;
    }
}

static upw_status choose_old_graph(vector_build *b, const vector_input *inputs, size_t count,
                                   upw_error *err) {
    const vector_input *best = NULL;
    uint64_t start = 0, best_start = 0, most = 0;
    for (const vector_input *in = inputs; count; in++, count--) {
        uint32_t reusable = reusable_count(b, in);
        if (reusable > most) {
            best = in;
            best_start = start;
            most = reusable;
        }
        start += kept_among(in, in->rows);
        if (count == 1 && start != b->rows)
            return FAIL(err, UPW_INVALID, "the inputs keep %llu rows, but the column has %u",
                        (unsigned long long)start, b->rows);
    }
    if (!best) return UPW_OK;
    b->reused.index = best->index;
    TRY(ALLOC(b->reused.moved, best->index->header.count, err));
    map_old_ids(b, best, (uint32_t)best_start);
    return UPW_OK;
}

static uint32_t old_count(const vector_build *b) {
    return b->reused.index ? b->reused.index->header.count : 0;
}

/* Queues the old ids that are nodes in both graphs and whose links are still good. */
static void queue_reused(vector_build *b) {
    const vector_index *from = b->reused.index;
    uint32_t *moved = b->reused.moved, linked = 0;
    b->queued = 0;
    for (uint32_t old = 0; old < old_count(b); old++) {
        uint32_t id = moved[old];
        bool was_node = *index_links(from, old, 0) != NO_ID;
        linked += was_node;
        if (was_node && id != NO_ID && bit_get(b->nodes, id) &&
            from->table.factors[old].scale <= STALE_SCALE * b->index.table.factors[id].scale)
            b->queue[b->queued++] = old;
        else
            moved[old] = NO_ID;
    }
    if (!worth_repairing(b->queued, linked)) b->queued = 0;
}

/* ---- Levels and codes ---- */

/* One node in m of each level is on the next as well. Reused nodes keep their levels. */
static upw_status assign_levels(vector_build *b, upw_error *err) {
    TRY(NEW(b->upper_starts, (size_t)b->count + 1, err));
    uint32_t *levels = b->upper_starts + 1;
    uint64_t seed = hash_u64(b->count);
    for (uint32_t id = 0; id < b->count; id++)
        while (levels[id] < MAX_LEVEL && random_next(&seed) % b->options.m == 0) levels[id]++;
    for (uint32_t old = 0; old < old_count(b); old++)
        if (b->reused.moved[old] != NO_ID)
            levels[b->reused.moved[old]] = index_level(b->reused.index, old);
    for (uint32_t id = 0; id < b->count; id++)
        if (__builtin_add_overflow(levels[id], b->upper_starts[id], &levels[id]))
            return FAIL(err, UPW_LIMIT, "too many rows for one vector index");
    return UPW_OK;
}

/* Makes the result, complete but for its links, entry and header. */
static upw_status encode_with(vector_build *b, vector_encoder *e, uint32_t bits, upw_error *err) {
    vector_index *x = &b->index;
    x->header = index_header_for(&b->options, (uint32_t)b->space.dimension, bits, b->count);
    x->header.upper_lists = b->upper_starts[b->count];
    x->header.omitted_rows = b->rows - b->count;
    x->header.has_row_map = b->row_map.at != NULL;
    buffer_unref(b->result);
    b->result = NULL;
    TRY(buffer_new(index_size(&x->header), &b->result, err));
    ask_for_huge_pages(b->result->data, b->result->size);
    memset(b->result->data, 0, b->result->size);
    index_attach(x, b->result->data);
    if (b->row_map.at) memcpy(x->rows, b->row_map.at, b->count * sizeof *x->rows);
    memcpy(x->upper_starts, b->upper_starts, ((size_t)b->count + 1) * sizeof *x->upper_starts);
    memset(x->links, 0xff, b->count * index_width(x, 0) * sizeof *x->links);
    memset(x->upper, 0xff, x->header.upper_lists * index_width(x, 1) * sizeof *x->upper);
    memset(b->nodes, 0, bit_words(b->count) * sizeof *b->nodes);
    TRY(encoder_run(e, x, err));
    return encoder_find_nodes(e, b->nodes, err);
}

/* Uses the smallest codes that tell this data's near neighbours apart. */
static upw_status encode_vectors(vector_build *b, vector_encoder *e, upw_error *err) {
    if (b->space.metric == UPW_METRIC_HAMMING) return encode_with(b, e, BITS_BINARY, err);
    if (b->space.dimension >= COARSE_DIMENSION) {
        float separation;
        TRY(encode_with(b, e, BITS_COARSE, err));
        TRY(encoder_separation(e, b->nodes, &separation, err));
        bool was_fine = b->reused.index && b->reused.index->header.bits == BITS_FINE;
        if (separation >= (was_fine ? 1.5f : 1) * MIN_SEPARATION) return UPW_OK;
    }
    return encode_with(b, e, BITS_FINE, err);
}

/* ---- Links ---- */

/* The greatest dot products belong to the longest vectors. Those lie at the edge of the data, where
 * a graph of near neighbours has the fewest ways in. So for that metric, vectors are linked as if
 * each r were r / |r|^2 (the Moebius transformation), which puts the longest in the middle. Only
 * the factors have to change. */
static upw_status invert_codes(vector_build *b, upw_error *err) {
    TRY(ALLOC(b->inverted, b->count, err));
    for (uint32_t id = 0; id < b->count; id++) {
        code_factors f = b->index.table.factors[id];
        b->inverted[id] = f.squares > 0 ? (code_factors){1 / f.squares, f.scale / f.squares} : f;
    }
    b->link_table.factors = b->inverted;
    return UPW_OK;
}

static upw_status prepare_linkers(vector_build *b, upw_error *err) {
    b->link_table = b->index.table;
    if (b->space.metric == UPW_METRIC_DOT) TRY(invert_codes(b, err));
    TRY(ALLOC(b->queue, b->count, err));
    TRY(ALLOC(b->locks, LINK_LOCKS, err));
    for (size_t i = 0; i < LINK_LOCKS; i++) mutex_init(&b->locks[i]);
    TRY(NEW(b->linkers, b->threads, err));
    for (unsigned i = 0; i < b->threads; i++)
        TRY(linker_init(&b->linkers[i], &b->space, &b->index, &b->link_table, b->locks, err));
    return UPW_OK;
}

static size_t task_size(const vector_build *b, size_t task) {
    return MIN(LINK_TASK_IDS, b->queued - task * LINK_TASK_IDS);
}

static upw_status repair_task(void *context, size_t task, unsigned worker, upw_error *err) {
    vector_build *b = context;
    for (size_t i = 0; i < task_size(b, task); i++)
        link_repair(&b->linkers[worker], &b->reused, b->queue[task * LINK_TASK_IDS + i]);
    return build_advance(b->control, task_size(b, task), err);
}

static upw_status insert_task(void *context, size_t task, unsigned worker, upw_error *err) {
    vector_build *b = context;
    for (size_t i = 0; i < task_size(b, task); i++)
        link_insert(&b->linkers[worker], b->queue[task * LINK_TASK_IDS + i]);
    return build_advance(b->control, task_size(b, task), err);
}

static upw_status run_queue(vector_build *b, parallel_task *task, upw_error *err) {
    return parallel_for(b->threads, (b->queued + LINK_TASK_IDS - 1) / LINK_TASK_IDS, task, b, err);
}

static bool outranks_entry(const vector_index *x, uint32_t id) {
    return x->header.entry == NO_ID || index_level(x, id) > index_level(x, x->header.entry);
}

/* Sets the bits of the nodes that it links. */
static upw_status link_reused(vector_build *b, uint64_t *linked, upw_error *err) {
    queue_reused(b);
    for (size_t i = 0; i < b->queued; i++) {
        uint32_t id = b->reused.moved[b->queue[i]];
        link_copy(&b->index, &b->reused, b->queue[i]);
        bit_set(linked, id);
        if (outranks_entry(&b->index, id)) b->index.header.entry = id;
    }
    return run_queue(b, repair_task, err);
}

/* Inserts in random order, since rows that arrive sorted or in clusters make a worse graph. Nodes
 * that become the entry are inserted first and on this thread, so that the entry does not change
 * while the others run. */
static upw_status link_others(vector_build *b, const uint64_t *linked, upw_error *err) {
    vector_index *x = &b->index;
    uint64_t seed = b->count;
    b->queued = 0;
    for (uint32_t id = 0; id < b->count; id++) {
        if (!bit_get(b->nodes, id) || bit_get(linked, id)) continue;
        if (outranks_entry(x, id)) {
            if (x->header.entry != NO_ID) link_insert(b->linkers, id);
            x->header.entry = id;
            continue;
        }
        size_t at = random_next(&seed) % (b->queued + 1);
        b->queue[b->queued] = id;
        b->queue[b->queued++] = b->queue[at];
        b->queue[at] = id;
    }
    return run_queue(b, insert_task, err);
}

static upw_status link_nodes(vector_build *b, upw_error *err) {
    upw_status rc;
    uint64_t *linked = NULL;
    CHECK(prepare_linkers(b, err));
    CHECK(NEW(linked, bit_words(b->count), err));
    CHECK(link_reused(b, linked, err));
    size_t reported = b->queued;
    CHECK(link_others(b, linked, err));
    reported += b->queued;
    if (b->index.header.entry != NO_ID)
        CHECK(link_unreachable(b->linkers, b->nodes, b->control, err));
    rc = build_advance(b->control, b->rows - reported, err);
done:
    mem_free(linked);
    return rc;
}

static unsigned useful_threads(unsigned threads, size_t rows) {
    return (unsigned)MIN(MAX(threads, 1), rows / LINK_TASK_IDS + 1);
}

upw_status vector_index_build(const vector_options *options, column *vectors,
                              const vector_input *inputs, size_t input_count,
                              const build_control *control, buffer **out, upw_error *err) {
    if (vectors->rows > MAX_INDEX_ROWS)
        return FAIL(err, UPW_LIMIT, "a vector index holds at most %d rows", MAX_INDEX_ROWS);
    upw_status rc;
    vector_encoder e = {0};
    vector_build b = {.options = *options,
                      .control = control,

                      .rows = (uint32_t)vectors->rows};
    CHECK(vector_options_check(&b.options, vectors->field, err));
    CHECK(space_init(&b.space, vectors->field, b.options.metric, err));
    CHECK(assign_ids(&b, vectors, err));
    b.threads = useful_threads(control->threads, b.count);
    CHECK(choose_old_graph(&b, inputs, input_count, err));
    CHECK(assign_levels(&b, err));
    CHECK(NEW(b.nodes, bit_words(b.count), err));
    CHECK(encoder_init(&e, &b.space, vectors, b.row_map.at, b.count, control, b.threads, err));
    CHECK(encode_vectors(&b, &e, err));
    encoder_free(&e);
    CHECK(link_nodes(&b, err));
    memcpy(b.result->data, &b.index.header, sizeof b.index.header);
    *out = b.result;
    b.result = NULL;
done:
    encoder_free(&e);
    build_free(&b);
    return rc;
}

size_t vector_index_build_bytes(const vector_options *options, const field *f, size_t rows,
                                unsigned threads) {
    rows = MIN(rows, MAX_INDEX_ROWS);
    uint32_t bits = options->metric == UPW_METRIC_HAMMING ? BITS_BINARY : BITS_FINE;
    index_header header = index_header_for(options, (uint32_t)f->size, bits, (uint32_t)rows);
    header.upper_lists = (uint32_t)MIN(2 * rows / (options->m - 1) + 64, UINT32_MAX);
    /* The levels, an old graph's map of up to twice the rows, the row map as it grows and as it is
     * stored, bit sets, and then either the hashes and their table, or the inverted factors, the
     * queue and a stack. */
    size_t per_row = 4 + 8 + 12 + 1 + 16;
    /* The sample, twice where it must be copied out of the column. */
    size_t vector_bytes = (size_t)f->size * sizeof(float);
    size_t shared = 3 * MIN(rows, SAMPLE_ROWS) * vector_bytes + LINK_LOCKS * sizeof(mutex);
    /* A visited set, two quantisers, and the candidates. */
    size_t per_thread =
        rows / 8 + 3 * vector_bytes + 32 * (options->ef_construction + 2 * MAX_LINKS);
    return index_size(&header) + rows * per_row + shared +
           useful_threads(threads, rows) * per_thread;
}
