#include "support/old_graph.h"

#include "index/vector/index.h"
#include "support/check.h"

enum { UPPER_SHARE = 32 };

static void add_link(const vector_index *x, uint32_t from, uint32_t to, uint32_t level) {
    uint32_t *links = index_links(x, from, level);
    size_t at = 0, width = index_width(x, level);
    while (at < width && links[at] != NO_ID) at++;
    if (at < width) links[at] = to;
}

static void link_node(const vector_index *x, quantiser *p, const uint32_t *nodes, size_t earlier,
                      float *distances) {
    uint32_t id = nodes[earlier];
    code_to_point(p->space->kernels, &x->table, id, &x->table, distances);
    quantiser_set_point(p, &x->table, distances);
    quantiser_estimate(p, nodes, earlier, distances);
    for (uint32_t level = 0; level <= index_level(x, id); level++) {
        top_hits nearest = {.k = index_width(x, level) / 4};
        for (size_t i = 0; i < earlier; i++)
            if (index_level(x, nodes[i]) >= level)
                OK(top_hits_offer(&nearest, (hit){distances[i], 0, nodes[i]}, &test_err));
        for (size_t i = 0; i < nearest.hits.count; i++) {
            add_link(x, id, nearest.hits.at[i].row, level);
            add_link(x, nearest.hits.at[i].row, id, level);
        }
        mem_free(nearest.hits.at);
    }
}

static size_t find_nodes(const vector_index *x, uint32_t *nodes, uint32_t *upper_starts) {
    uint64_t *is_copy;
    size_t count = 0;
    OK(NEW(is_copy, bit_words(x->header.count), &test_err));
    for (uint32_t id = 0; id < x->header.count; id++) {
        bool is_node = has_code(&x->table, id) && !bit_get(is_copy, id);
        if (x->duplicates[id] != NO_ID) bit_set(is_copy, x->duplicates[id]);
        upper_starts[id + 1] = upper_starts[id] + (is_node && count % UPPER_SHARE == 0);
        if (is_node) nodes[count++] = id;
    }
    mem_free(is_copy);
    return count;
}

buffer *as_old_graph(const vector_index *index) {
    vector_index x = {.header = index->header};
    index_header *h = &x.header;
    uint32_t *nodes, *upper_starts;
    OK(ALLOC(nodes, h->count, &test_err));
    OK(NEW(upper_starts, h->count + 1, &test_err));
    size_t count = find_nodes(index, nodes, upper_starts);
    h->format = FORMAT_GRAPH;
    h->list_count = h->list_blocks = 0;
    h->upper_lists = upper_starts[h->count];
    h->entry = count ? nodes[0] : NO_ID;

    buffer *out;
    OK(buffer_new(index_size(h), &out, &test_err));
    index_attach(&x, out->data);
    memset(out->data, 0xff, out->size);
    memcpy(x.table.centre, index->table.centre,
           (size_t)((uint8_t *)x.table.factors - (uint8_t *)x.table.centre));
    memcpy(x.table.factors, index->table.factors,
           (size_t)((uint8_t *)x.links - (uint8_t *)x.table.factors));
    memcpy(out->data, h, sizeof *h);
    memcpy(x.upper_starts, upper_starts, (h->count + 1) * sizeof *upper_starts);
    if (x.rows) memcpy(x.rows, index->rows, h->count * sizeof *x.rows);

    vector_space space = index_point_space(index);
    quantiser p;
    float *distances;
    OK(quantiser_init(&p, &space, &test_err));
    OK(ALLOC(distances, count + point_items(h->dimension), &test_err));
    for (size_t i = 1; i < count; i++) link_node(&x, &p, nodes, i, distances);
    quantiser_free(&p);
    mem_free(distances);
    mem_free(upper_starts);
    mem_free(nodes);
    return out;
}
