#include "support/texts.h"

#include "base/hash.h"

upw_status texts_init(test_texts *t, const char *const *rows, size_t count, upw_error *err) {
    builder b = {0};
    array *values = NULL;
    upw_status rc;
    *t = (test_texts){0};
    CHECK(field_init(&t->field, "text", TYPE_STRING, true, err));
    CHECK(builder_init(&b, &t->field, err));
    for (size_t i = 0; i < count; i++)
        CHECK(rows[i] ? builder_append_value(&b, slice_of_text(rows[i]), err)
                      : builder_append_nulls(&b, 1, err));
    CHECK(builder_finish(&b, &values, err));
    CHECK(column_of_array(&t->field, values, &t->column, err));
done:
    array_unref(values);
    builder_free(&b);
    return rc;
}

upw_status texts_init_random(test_texts *t, size_t count, uint64_t seed, upw_error *err) {
    static const char *const words[] = {"red ", "blue ", "green ", "grey ", "gréat ", "rod ", "红"};
    enum { MAX_WORDS = 8, ROW_BYTES = 64 };
    char *text = NULL;
    const char **rows = NULL;
    upw_status rc;
    *t = (test_texts){0};
    CHECK(NEW(text, count * ROW_BYTES, err));
    CHECK(NEW(rows, count, err));
    for (size_t i = 0; i < count; i++) {
        char *to = text + i * ROW_BYTES;
        if (random_next(&seed) % 16) rows[i] = to;
        for (uint64_t n = random_next(&seed) % MAX_WORDS; n; n--) {
            uint64_t choices = 1 + random_next(&seed) % COUNT_OF(words);
            to = stpcpy(to, words[random_next(&seed) % choices]);
        }
    }
    CHECK(texts_init(t, rows, count, err));
done:
    mem_free(rows);
    mem_free(text);
    return rc;
}

void texts_free(test_texts *t) {
    column_free(t->column);
    field_free(&t->field);
}

upw_status texts_index(const text_options *options, const char *const *rows, size_t count,
                       text_part **out, upw_error *err) {
    test_texts t;
    upw_status rc = texts_init(&t, rows, count, err);
    if (rc == UPW_OK) rc = text_part_build(options, t.column, 0, count, NULL, out, err);
    texts_free(&t);
    return rc;
}

upw_status texts_search(const char *words, const text_column *columns, size_t column_count,
                        const text_query_options *options, const text_segment *segments,
                        size_t segment_count, text_method method, top_hits *top, upw_error *err) {
    static const text_query_options usual = {.syntax = SYNTAX_OPERATORS};
    text_query *query;
    TRY(text_query_parse(slice_of_text(words), columns, column_count, options ? options : &usual,
                         &query, err));
    upw_status rc = text_search(query, segments, segment_count, method, top, err);
    text_query_free(query);
    top_hits_sort(top);
    return rc;
}

static upw_status search_every_shape(text_part *part, row_mask mask, upw_error *err) {
    static const char *const queries[] = {"red blue green", "red AND blue -green", "\"red blue\"~1",
                                          "gre* OR rad~2 OR (+blue \"red red\")"};
    text_part_list tiling = {&part, 1};
    text_segment segment = {mask, &tiling};
    for (size_t i = 0; i < COUNT_OF(queries) * 2; i++) {
        top_hits top = {.k = 3};
        upw_status rc = texts_search(queries[i / 2], &(text_column){"text"}, 1, NULL, &segment, 1,
                                     i % 2 ? TEXT_EXHAUSTIVE : TEXT_PRUNED, &top, err);
        for (size_t j = 0; j < top.hits.count; j++) ASSERT(mask_admits(&mask, top.hits.at[j].row));
        mem_free(top.hits.at);
        TRY(rc);
    }
    return UPW_OK;
}

upw_status texts_exercise(text_part *part, upw_error *err) {
    uint32_t rows = text_part_rows(part);
    uint64_t *dead;
    TRY(NEW(dead, bit_words(rows), err));
    const uint64_t **pages = mem_alloc(bit_pages(rows), sizeof *pages);
    for (size_t i = 0; pages && i < bit_pages(rows); i++) pages[i] = dead + i * BIT_PAGE_WORDS;
    row_mask mask = {.rows = rows, .dead = pages};
    upw_status rc = pages ? UPW_OK : FAIL_MEMORY(err);
    for (uint32_t row = 1; row < MIN(rows, 3) && rc == UPW_OK; row++) {
        bit_set(dead, row);
        mask.dead_stamp = ++mask.dead_count;
        rc = search_every_shape(part, mask, err);
    }
    text_part *merged = NULL;
    upw_status merge_rc =
        text_part_merge((text_merge_input[]){{part, dead}, {part}}, 2, NULL, &merged, err);
    text_part_unref(merged);
    mem_free(pages);
    mem_free(dead);
    return rc == UPW_OK ? merge_rc : rc;
}
