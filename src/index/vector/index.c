#include "index/vector/index.h"

#include "base/hash.h"
#include "base/interrupt.h"
#include "base/pages.h"

enum {
    /* Fewer vectors are as quickly scanned by their codes, unless they have many items in all. */
    MIN_LISTED_VECTORS = 2048,
    MIN_LISTED_ITEMS = 512 << 10,
    MIN_LISTED_LONG_VECTORS = 512,
    MIN_VECTORS_PER_LIST = 100,
    LISTS_PER_ROOT = 10, /* There are this many times the square root of the vectors. */
    UNGROUPED_LISTS = 128,
    GROUP_LISTS = 64,
    SMALL_SEGMENT_ROWS = 100000,
    MIN_M = 2,
    DEFAULT_M = 16,
    DEFAULT_EF_CONSTRUCTION = 100,
    MAX_EF_CONSTRUCTION = 4096,
};

upw_status vector_options_check(vector_options *options, const field *f, upw_error *err) {
    TRY(vector_metric_choose(f, &options->metric, err));
    if (!options->m) options->m = DEFAULT_M;
    if (!options->ef_construction) options->ef_construction = DEFAULT_EF_CONSTRUCTION;
    if (options->m < MIN_M || options->m > MAX_M)
        return FAIL(err, UPW_INVALID, "m is %u, but must be from %d to %d", options->m, MIN_M,
                    MAX_M);
    if (options->ef_construction > MAX_EF_CONSTRUCTION)
        return FAIL(err, UPW_INVALID, "ef_construction is %u, but must be at most %d",
                    options->ef_construction, MAX_EF_CONSTRUCTION);
    return UPW_OK;
}

/* It is the same for both formats, so a sidecar of 0.1.0 is found, and later replaced. */
uint64_t vector_options_fingerprint(const vector_options *options) {
    uint32_t words[] = {FORMAT_GRAPH, options->metric, options->m, options->ef_construction};
    return hash_bytes(words, sizeof words, 0);
}

index_header index_header_for(const vector_options *options, uint32_t dimension, uint32_t bits,
                              uint32_t count) {
    return (index_header){.format = FORMAT_LISTS,
                          .metric = options->metric,
                          .m = options->m,
                          .ef_construction = options->ef_construction,
                          .dimension = dimension,
                          .bits = bits,
                          .count = count,
                          .entry = NO_ID};
}

static uint32_t point_dimension(const index_header *h) {
    return h->metric == UPW_METRIC_HAMMING ? 8 * h->dimension : h->dimension;
}

vector_space index_point_space(const vector_index *x) {
    const code_table *frame = &x->lists.centroids;
    return (vector_space){kernels_for(cpu_level()), frame->metric, TYPE_FLOAT32, frame->dimension,
                          frame->dimension * sizeof(float)};
}

uint32_t index_lists_for(const index_header *h, uint32_t vectors) {
    bool are_long =
        vectors >= MIN_LISTED_LONG_VECTORS && (uint64_t)vectors * h->dimension >= MIN_LISTED_ITEMS;
    if ((vectors < MIN_LISTED_VECTORS && !are_long) || point_dimension(h) > UPW_MAX_DIMENSION)
        return 0;
    return MIN((uint32_t)(LISTS_PER_ROOT * sqrt(vectors)), vectors / MIN_VECTORS_PER_LIST);
}

static uint32_t group_count(const index_header *h) {
    return h->list_count > UNGROUPED_LISTS ? h->list_count / GROUP_LISTS : 0;
}

static uint32_t group_blocks(const index_header *h) {
    return group_count(h) ? blocks_for(h->list_count) + group_count(h) : 0;
}

enum {
    CENTRE,
    SIGNS,
    RULE,
    POINT_CENTRE,
    POINT_SIGNS,
    GROUP_FACTORS,
    GROUP_CODES,
    GROUP_HEADS,
    GROUP_BLOCKS,
    LIST_FACTORS,
    LIST_CODES,
    LIST_HEADS,
    ROWS,
    FACTORS,
    CODES,
    UNCODED,
    DUPLICATES,
    LINKS,
    UPPER_STARTS,
    UPPER,
    GRAPH_ROWS,
    LIST_BLOCKS,
    END
};

static int rows_section(const index_header *h) {
    return h->format == FORMAT_GRAPH ? GRAPH_ROWS : ROWS;
}

static void size_centroids(uint64_t count, uint32_t dimension, uint64_t sizes[3]) {
    sizes[0] = count * sizeof(code_factors);
    sizes[1] = count * code_size(dimension, BITS_FINE);
    sizes[2] = count * sizeof(list_head);
}

static void find_sections(const index_header *h, uint64_t starts[END + 1]) {
    uint64_t count = h->count, link_bytes = h->m * sizeof(uint32_t);
    uint64_t sizes[END] = {
        [CENTRE] = h->dimension * sizeof(float),
        [SIGNS] = rotation_signs(h->dimension) * sizeof(float),
        [FACTORS] = count * sizeof(code_factors),
        [CODES] = count * code_size(h->dimension, h->bits),
        [UNCODED] = bit_words(count) * sizeof(uint64_t),
        [DUPLICATES] = count * sizeof(uint32_t),
    };
    sizes[rows_section(h)] = h->has_row_map ? count * sizeof(uint32_t) : 0;
    if (h->format == FORMAT_GRAPH) {
        sizes[LINKS] = count * 2 * link_bytes;
        sizes[UPPER_STARTS] = (count + 1) * sizeof(uint32_t);
        sizes[UPPER] = h->upper_lists * link_bytes;
    }
    if (h->list_count) {
        uint32_t dimension = point_dimension(h);
        sizes[RULE] = sizeof(stop_rule);
        sizes[POINT_CENTRE] = dimension * sizeof(float);
        sizes[POINT_SIGNS] = rotation_signs(dimension) * sizeof(float);
        size_centroids(group_count(h), dimension, sizes + GROUP_FACTORS);
        size_centroids(h->list_count, dimension, sizes + LIST_FACTORS);
        sizes[GROUP_BLOCKS] = group_blocks(h) * list_block_bytes(dimension);
        sizes[LIST_BLOCKS] = h->list_blocks * list_block_bytes(dimension);
    }
    starts[0] = sizeof *h;
    for (int i = 0; i < END; i++) starts[i + 1] = starts[i] + round_up(sizes[i], CACHE_LINE);
}

/* `first` is the section of the centroids' factors. */
static list_set attach_lists(const index_header *h, uint8_t *data, const uint64_t *starts,
                             int first, uint32_t count, uint32_t blocks) {
    code_table centroids = {.metric = h->metric == UPW_METRIC_HAMMING ? UPW_METRIC_L2
                                                                      : (upw_metric)h->metric,
                            .dimension = point_dimension(h),
                            .bits = BITS_FINE,
                            .code_bytes = code_size(point_dimension(h), BITS_FINE),
                            .centre = (float *)(data + starts[POINT_CENTRE]),
                            .signs = (float *)(data + starts[POINT_SIGNS]),
                            .factors = (code_factors *)(data + starts[first]),
                            .codes = data + starts[first + 1]};
    return (list_set){count, blocks, centroids, (list_head *)(data + starts[first + 2]),
                      data + starts[first == LIST_FACTORS ? LIST_BLOCKS : GROUP_BLOCKS]};
}

uint64_t index_size(const index_header *header) {
    uint64_t starts[END + 1];
    find_sections(header, starts);
    return starts[END];
}

static uint64_t head_size(const index_header *h) {
    uint64_t starts[END + 1];
    find_sections(h, starts);
    return starts[h->list_count && h->format == FORMAT_LISTS ? FACTORS : END];
}

size_t vector_index_head_bytes(const vector_index *index) {
    return head_size(&index->header);
}

size_t vector_index_expected_head_bytes(const vector_options *options, const field *f,
                                        uint32_t rows) {
    uint32_t bits = options->metric == UPW_METRIC_HAMMING ? BITS_BINARY : BITS_FINE;
    index_header h = index_header_for(options, (uint32_t)f->size, bits, rows);
    h.list_count = index_lists_for(&h, rows);
    /* A small segment is probably an SSTable, whose deletions are nulls. */
    h.has_row_map = rows < SMALL_SEGMENT_ROWS;
    return head_size(&h);
}

void index_reduce_lists(vector_index *x, uint32_t list_count) {
    uint8_t *data = (uint8_t *)x->bytes.data;
    uint64_t before[END + 1], after[END + 1];
    find_sections(&x->header, before);
    x->header.list_count = list_count;
    if (!list_count) x->header.list_blocks = 0;
    find_sections(&x->header, after);
    if (after[ROWS] != before[ROWS])
        memmove(data + after[ROWS], data + before[ROWS], before[LIST_BLOCKS] - before[ROWS]);
    index_attach(x, data);
}

void index_attach(vector_index *x, uint8_t *data) {
    const index_header *h = &x->header;
    uint64_t starts[END + 1];
    find_sections(h, starts);
    x->bytes = slice_of(data, starts[END]);
    x->table = (code_table){.metric = (upw_metric)h->metric,
                            .dimension = h->dimension,
                            .bits = h->bits,
                            .code_bytes = code_size(h->dimension, h->bits),
                            .centre = (float *)(data + starts[CENTRE]),
                            .signs = (float *)(data + starts[SIGNS]),
                            .factors = (code_factors *)(data + starts[FACTORS]),
                            .codes = data + starts[CODES]};
    x->uncoded = (uint64_t *)(data + starts[UNCODED]);
    x->duplicates = (uint32_t *)(data + starts[DUPLICATES]);
    x->links = (uint32_t *)(data + starts[LINKS]);
    x->upper_starts = (uint32_t *)(data + starts[UPPER_STARTS]);
    x->upper = (uint32_t *)(data + starts[UPPER]);
    x->rows = h->has_row_map ? (uint32_t *)(data + starts[rows_section(h)]) : NULL;
    x->rule = (stop_rule *)(data + starts[RULE]);
    x->groups = attach_lists(h, data, starts, GROUP_FACTORS, group_count(h), group_blocks(h));
    x->lists = attach_lists(h, data, starts, LIST_FACTORS, h->list_count, h->list_blocks);
}

uint32_t index_seek(const vector_index *x, uint32_t from, uint32_t row) {
    uint32_t count = x->header.count;
    if (from >= count || index_row(x, from) >= row) return MIN(from, count);
    /* Each id's row is at least one more than the last, which bounds the answer. */
    uint32_t end = (uint32_t)MIN((uint64_t)from + (row - index_row(x, from)), count);
    while (from < end) {
        uint32_t middle = from + (end - from) / 2;
        if (index_row(x, middle) < row)
            from = middle + 1;
        else
            end = middle;
    }
    return from;
}

/* The name of a header field whose value is impossible, or NULL. */
static const char *header_fault(const index_header *h) {
    if (h->format != FORMAT_GRAPH && h->format != FORMAT_LISTS) return "format";
    if (h->metric < UPW_METRIC_L2 || h->metric > UPW_METRIC_HAMMING) return "metric";
    if (h->m < MIN_M || h->m > MAX_M) return "m";
    if (h->dimension < 1 || h->dimension > UPW_MAX_DIMENSION) return "dimension";
    if (h->metric == UPW_METRIC_HAMMING ? h->bits != BITS_BINARY
                                        : h->bits != BITS_COARSE && h->bits != BITS_FINE)
        return "code width";
    if ((uint64_t)h->count + h->omitted_rows > MAX_INDEX_ROWS) return "row count";
    if (h->entry >= h->count && h->entry != NO_ID) return "entry node";
    if (h->list_count > h->count || (h->list_count && point_dimension(h) > UPW_MAX_DIMENSION))
        return "count of lists";
    return NULL;
}

static upw_status read_header(slice stored, index_header *h, upw_error *err) {
    memcpy(h, stored.data, sizeof *h);
    const char *fault = header_fault(h);
    if (fault) return FAIL(err, UPW_CORRUPT, "vector index: the header's %s is invalid", fault);
    if (index_size(h) != stored.size)
        return FAIL(err, UPW_CORRUPT, "vector index: %zu bytes, where the header calls for %llu",
                    stored.size, (unsigned long long)index_size(h));
    return UPW_OK;
}

upw_status vector_index_open(buffer *stored, size_t offset, vector_index **out, upw_error *err) {
    if (!range_fits(offset, sizeof(index_header), stored->size))
        return FAIL(err, UPW_CORRUPT, "vector index: it ends within its header");
    slice contents = slice_of(stored->data + offset, stored->size - offset);
    vector_index opened = {0};
    TRY(read_header(contents, &opened.header, err));
    if ((uintptr_t)contents.data % sizeof(uint64_t)) {
        TRY(buffer_copy(contents, &opened.owner, err));
        offset = 0;
    } else {
        opened.owner = buffer_ref(stored);
    }
    ask_for_huge_pages(opened.owner->data + offset, contents.size);
    index_attach(&opened, opened.owner->data + offset);
    refs_init(&opened.refs);
    if ((*out = mem_dup(&opened, sizeof opened))) return UPW_OK;
    buffer_unref(opened.owner);
    return FAIL_MEMORY(err);
}

upw_status vector_index_open_lazily(blob *stored, size_t offset, vector_index **out,
                                    upw_error *err) {
    ASSERT((uintptr_t)(stored->bytes.data + offset) % sizeof(uint64_t) == 0);
    vector_index *x;
    TRY(blob_need(stored, offset, sizeof x->header, err));
    TRY(vector_index_open(&stored->bytes, offset, &x, err));
    x->source = stored;
    uint64_t head = head_size(&x->header);
    upw_status rc = head == x->bytes.size ? blob_need_all(stored, err)
                                          : blobs_need(&(blob_range){stored, offset, head}, 1, err);
    if (rc == UPW_OK)
        *out = x;
    else
        vector_index_unref(x);
    return rc;
}

vector_index *vector_index_ref(const vector_index *index) {
    vector_index *shared = (vector_index *)index;
    if (shared) refs_add(&shared->refs);
    return shared;
}

void vector_index_unref(const vector_index *index) {
    vector_index *shared = (vector_index *)index;
    if (!shared || !refs_drop(&shared->refs)) return;
    buffer_unref(shared->owner);
    mem_free(shared);
}

uint32_t vector_index_rows(const vector_index *index) {
    return index->header.count + index->header.omitted_rows;
}

bool vector_index_is_outdated(const vector_index *index) {
    return index_has_graph(index);
}

slice vector_index_bytes(const vector_index *index) {
    return index->bytes;
}

upw_status build_advance(const build_control *control, size_t rows, upw_error *err) {
    TRY(interrupt_check(err));
    if (!control->advance || control->advance(control->context, rows)) return UPW_OK;
    return FAIL(err, UPW_CANCELLED, "the vector index build was cancelled");
}
