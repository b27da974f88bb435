#include "index/hits.h"

#include "base/sort.h"

static bool worse(hit a, hit b) {
    if (a.cost != b.cost) return a.cost > b.cost;
    return a.segment != b.segment ? a.segment > b.segment : a.row > b.row;
}

/* Puts `h` in the place of the root. */
static void sift_down(hit *heap, size_t count, hit h) {
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && worse(heap[child + 1], heap[child])) child++;
        if (!worse(heap[child], h)) break;
        heap[at] = heap[child];
    }
    heap[at] = h;
}

upw_status top_hits_insert(top_hits *t, hit h, upw_error *err) {
    if (t->hits.count == t->k) {
        if (t->k && worse(t->hits.at[0], h)) sift_down(t->hits.at, t->k, h);
        return UPW_OK;
    }
    TRY(VEC_RESERVE(t->hits, 1, err));
    size_t at = t->hits.count++;
    for (; at && worse(h, t->hits.at[(at - 1) / 2]); at = (at - 1) / 2)
        t->hits.at[at] = t->hits.at[(at - 1) / 2];
    t->hits.at[at] = h;
    return UPW_OK;
}

hit top_hits_pop(top_hits *t) {
    hit worst = t->hits.at[0], last = t->hits.at[--t->hits.count];
    sift_down(t->hits.at, t->hits.count, last);
    return worst;
}

void top_hits_sort(top_hits *t) {
    for (size_t count = t->hits.count; count > 1; count--) {
        hit last = t->hits.at[count - 1];
        t->hits.at[count - 1] = t->hits.at[0];
        sift_down(t->hits.at, count - 1, last);
    }
}

upw_status top_hits_sort_interruptibly(top_hits *t, upw_error *err) {
    if (t->hits.count > UNINTERRUPTED_SORT_ITEMS)
        return sort_interruptibly(t->hits.at, t->hits.count, sizeof(hit), hit_compare, err);
    top_hits_sort(t);
    return UPW_OK;
}

int hit_compare(const void *a, const void *b) {
    const hit *x = a, *y = b;
    return worse(*x, *y) - worse(*y, *x);
}

int hit_compare_places(const void *a, const void *b) {
    const hit *x = a, *y = b;
    if (x->segment != y->segment) return x->segment < y->segment ? -1 : 1;
    return (x->row > y->row) - (x->row < y->row);
}
