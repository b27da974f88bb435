#include "index/vector/lists.h"

#include "base/parallel.h"
#include "index/vector/index.h"

enum { LISTS_PER_TASK = 32, PREFETCHED_POINTS = 8 };

static void place_entries(list_set *s, const point_set *points, const uint32_t *labels,
                          size_t copies, uint32_t *filled) {
    size_t total = copies * points->count;
    memset(s->heads, 0, s->count * sizeof *s->heads);
    for (size_t i = 0; i < total; i++)
        if (labels[i] != NO_ID) s->heads[labels[i]].entries++;
    s->block_count = 0;
    for (uint32_t list = 0; list < s->count; list++) {
        s->heads[list].first_block = s->block_count;
        s->block_count += blocks_for(s->heads[list].entries);
    }
    for (size_t at = 0; at < points->count; at++)
        for (const uint32_t *list = labels + at * copies; list < labels + (at + 1) * copies; list++)
            if (*list != NO_ID)
                list_at(s, *list).entries[filled[*list]++] = point_entry(points, at);
}

typedef struct list_filler {
    const list_set *lists;
    const vector_space *space;
    const code_table *points;
    const build_control *control;
    float *scratch; /* For each thread: a centroid, a point and a code. */
} list_filler;

static void encode_list(const list_filler *f, uint32_t list, float *centroid) {
    const code_table *frame = &f->lists->centroids, *t = f->points;
    size_t items = point_items(frame->dimension);
    size_t block_bytes = sign_block_bytes(sign_code_bytes(frame->dimension));
    float *point = centroid + items;
    list_view v = list_at(f->lists, list);
    if (!v.count) return;
    size_t blocks = blocks_for(v.count);
    signs_clear_block(v.blocks + (blocks - 1) * block_bytes, frame->dimension);
    memset(v.entries + v.count, 0xff, (blocks * SIGN_ROWS - v.count) * sizeof *v.entries);

    code_to_point(f->space->kernels, frame, list, frame, centroid);
    double squares = 0;
    for (size_t i = 0; i < v.count; i++) {
        if (i + PREFETCHED_POINTS < v.count)
            code_prefetch(t, v.entries[i + PREFETCHED_POINTS] & ~HAS_COPIES);
        float excess =
            code_to_point(f->space->kernels, t, v.entries[i] & ~HAS_COPIES, frame, point);
        squares += signs_encode(f->space, point, excess, centroid, (uint8_t *)(point + items),
                                v.blocks + i / SIGN_ROWS * block_bytes, i % SIGN_ROWS);
    }
    f->lists->heads[list].radius = (float)sqrt(squares / v.count);
}

static size_t scratch_items(const list_set *s) {
    return 3 * point_items(s->centroids.dimension);
}

static upw_status encode_task(void *context, size_t task, unsigned worker, upw_error *err) {
    const list_filler *f = context;
    size_t end = MIN((task + 1) * LISTS_PER_TASK, f->lists->count);
    for (size_t list = task * LISTS_PER_TASK; list < end; list++)
        encode_list(f, (uint32_t)list, f->scratch + worker * scratch_items(f->lists));
    return build_advance(f->control, 0, err);
}

upw_status lists_fill(list_set *s, const vector_space *space, const point_set *points,
                      const uint32_t *labels, size_t copies, const build_control *control,
                      upw_error *err) {
    upw_status rc;
    uint32_t *filled = NULL;
    list_filler f = {s, space, points->table, control};
    CHECK(NEW(filled, s->count, err));
    CHECK(ALLOC(f.scratch, control->threads * scratch_items(s), err));
    place_entries(s, points, labels, copies, filled);
    rc = parallel_for(control->threads, (s->count + LISTS_PER_TASK - 1) / LISTS_PER_TASK,
                      encode_task, &f, err);
done:
    mem_free(f.scratch);
    mem_free(filled);
    return rc;
}
