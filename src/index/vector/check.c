/* The slow check of a vector index, for tests. It follows the layout in index.h. */
#include "index/vector/index.h"

#define REQUIRE(condition, what, id)                                                               \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL(err, UPW_CORRUPT, "vector index: %s, at id %u", what, (unsigned)(id));     \
    } while (0)

static upw_status check_vectors(const vector_index *x, upw_error *err) {
    const index_header *h = &x->header;
    for (uint32_t id = 0; id < h->count; id++) {
        REQUIRE(index_row(x, id) < vector_index_rows(x), "a row is out of range", id);
        REQUIRE(!id || index_row(x, id - 1) < index_row(x, id), "rows are out of order", id);
        code_factors f = x->table.factors[id];
        if (!has_code(&x->table, id)) continue;
        REQUIRE(!bit_get(x->uncoded, id), "a vector with a code is marked as uncoded", id);
        REQUIRE(isfinite(f.squares) && f.squares >= 0 && isfinite(f.scale) && f.scale >= 0,
                "a code's factors are impossible", id);
    }
    REQUIRE(bits_count(x->uncoded, 0, h->count) == h->uncoded_count,
            "the count of uncoded vectors is wrong", h->count);
    return UPW_OK;
}

/* Sets the bit of the first id of each vector that has a code. They start clear. */
static upw_status check_duplicates(const vector_index *x, uint64_t *nodes, upw_error *err) {
    const code_table *t = &x->table;
    uint32_t count = x->header.count, duplicates = 0;
    for (uint32_t id = 0; id < count; id++)
        if (has_code(t, id)) bit_set(nodes, id);
    for (uint32_t id = 0; id < count; id++) {
        uint32_t next = x->duplicates[id];
        if (next == NO_ID) continue;
        REQUIRE(next > id && next < count && has_code(t, id) && bit_get(nodes, next),
                "a chain of duplicates is broken", id);
        REQUIRE(memcmp(t->codes + id * t->code_bytes, t->codes + next * t->code_bytes,
                       t->code_bytes) == 0,
                "duplicates have different codes", id);
        bit_clear(nodes, next);
        duplicates++;
    }
    REQUIRE(duplicates == x->header.duplicate_count, "the count of duplicates is wrong", count);
    return UPW_OK;
}

static upw_status check_levels(const vector_index *x, const uint64_t *nodes, upw_error *err) {
    const index_header *h = &x->header;
    const uint32_t *starts = x->upper_starts;
    REQUIRE(starts[0] == 0 && starts[h->count] == h->upper_lists, "the levels do not add up", 0);
    REQUIRE(h->entry == NO_ID || bit_get(nodes, h->entry), "the entry is no node", h->entry);
    for (uint32_t id = 0; id < h->count; id++) {
        REQUIRE(starts[id] <= starts[id + 1] && starts[id + 1] - starts[id] <= MAX_LEVEL,
                "a level is out of range", id);
        REQUIRE(!bit_get(nodes, id) ||
                    (h->entry != NO_ID && index_level(x, id) <= index_level(x, h->entry)),
                "a node is above the entry", id);
    }
    return UPW_OK;
}

static upw_status check_links(const vector_index *x, const uint64_t *nodes, uint32_t id,
                              uint32_t level, upw_error *err) {
    const uint32_t *links = index_links(x, id, level);
    for (size_t i = 0; i < index_width(x, level); i++) {
        uint32_t to = links[i];
        if (to == NO_ID) continue;
        REQUIRE(bit_get(nodes, id), "a vector that is no node has links", id);
        REQUIRE(!i || links[i - 1] != NO_ID, "a link follows the end of its list", id);
        REQUIRE(to < x->header.count && bit_get(nodes, to) && index_level(x, to) >= level,
                "a link leads to no node of its level", id);
        for (size_t j = 0; j < i; j++) REQUIRE(links[j] != to, "a link is repeated", id);
    }
    return UPW_OK;
}

static upw_status check_graph(const vector_index *x, const uint64_t *nodes, upw_error *err) {
    TRY(check_levels(x, nodes, err));
    for (uint32_t id = 0; id < x->header.count; id++)
        for (uint32_t level = 0; level <= index_level(x, id); level++)
            TRY(check_links(x, nodes, id, level, err));
    return UPW_OK;
}

/* Just the `members` must be in the lists, or without those the first `count` ids. */
static upw_status check_entries(const vector_index *x, const list_set *s, const uint64_t *members,
                                uint32_t count, uint64_t *listed, upw_error *err) {
    for (uint32_t list = 0, block = 0; list < s->count; list++) {
        list_view v = list_at(s, list);
        REQUIRE(s->heads[list].first_block == block && v.count == s->heads[list].entries,
                "a list is out of place", list);
        block += blocks_for(v.count);
        for (uint32_t i = 0; i < v.count; i++) {
            uint32_t id = v.entries[i] & ~HAS_COPIES;
            REQUIRE(id < count && (!members || bit_get(members, id)), "a list has a stray entry",
                    id);
            REQUIRE(!i || (v.entries[i - 1] & ~HAS_COPIES) < id, "a list's entries are unsorted",
                    id);
            REQUIRE((v.entries[i] != id) == (members && x->duplicates[id] != NO_ID),
                    "an entry is wrong about its copies", id);
            bit_set(listed, id);
        }
    }
    for (uint32_t id = 0; id < count; id++)
        REQUIRE(bit_get(listed, id) || (members && !bit_get(members, id)), "no list has it", id);
    return UPW_OK;
}

static upw_status check_lists(const vector_index *x, const list_set *s, const uint64_t *members,
                              uint32_t count, upw_error *err) {
    if (!s->count) return UPW_OK;
    uint64_t *listed;
    TRY(NEW(listed, bit_words(count), err));
    upw_status rc = check_entries(x, s, members, count, listed, err);
    mem_free(listed);
    return rc;
}

/* Searches find a row only through its code or its `uncoded` bit, so each vector needs one. */
static upw_status check_column(const vector_index *x, column *vectors, size_t first_row,
                               upw_error *err) {
    vector_space space;
    uint32_t rows = vector_index_rows(x), id = 0;
    TRY(space_init(&space, vectors->field, (upw_metric)x->header.metric, err));
    if (space.dimension != x->header.dimension || vectors->rows < first_row + rows)
        return FAIL(err, UPW_CORRUPT, "vector index: its dimension or rows are not the column's");
    for (uint32_t row = 0; row < rows;) {
        array *run;
        TRY(column_read(vectors, first_row + row, MIN(rows - row, space_run_rows(&space)), &run,
                        err));
        bool agrees = true;
        for (size_t i = 0; i < run->length && agrees; i++, row++) {
            bool has_id = id < x->header.count && index_row(x, id) == row;
            bool is_indexed = has_id && (has_code(&x->table, id) || bit_get(x->uncoded, id));
            agrees = is_indexed == (space_row(&space, run, i) != NULL);
            id += has_id;
        }
        array_unref(run);
        if (!agrees)
            return FAIL(err, UPW_CORRUPT,
                        "vector index: it and its column differ on whether row "
                        "%u is null",
                        row - 1);
    }
    return UPW_OK;
}

upw_status vector_index_check(const vector_index *index, column *vectors, size_t first_row,
                              upw_error *err) {
    upw_status rc;
    uint64_t *nodes;
    TRY(NEW(nodes, bit_words(index->header.count), err));
    CHECK(check_vectors(index, err));
    CHECK(check_duplicates(index, nodes, err));
    if (index_has_graph(index)) CHECK(check_graph(index, nodes, err));
    CHECK(check_lists(index, &index->lists, nodes, index->header.count, err));
    CHECK(check_lists(index, &index->groups, NULL, index->lists.count, err));
    if (vectors) rc = check_column(index, vectors, first_row, err);
done:
    mem_free(nodes);
    return rc;
}
