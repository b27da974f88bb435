/* The embedding functions in a schema's metadata. The input is the value of both keys. */
#include "catalog/embeddings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Jansson gives no coverage to steer by, so mutation starts from these. */
static const char *const samples[] = {
    "[{\"name\":\"f\",\"model\":{\"n\":1},\"source_column\":\"a\",\"vector_column\":\"b\"}]",
    "[{\"name\":\"f\",\"sourceColumn\":\"b\",\"vectorColumn\":\"a\"}]",
    ("[{\"kind\":\"Physical\"},{\"kind\":{\"Embedding\":{\"source_column\":\"a\","
     "\"dest_column\":null,\"embedding_name\":\"f\"}}}]"),
};

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    if (seed % 16) return LLVMFuzzerMutate(data, size, most);
    slice sample = slice_of_text(samples[seed / 16 % COUNT_OF(samples)]);
    memcpy(data, sample.data, MIN(sample.size, most));
    return MIN(sample.size, most);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"a", "b", "a_embedding"};
    schema *s;
    ASSERT(schema_new(&s, NULL) == UPW_OK);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        field f;
        ASSERT(field_init(&f, names[i], TYPE_STRING, true, NULL) == UPW_OK);
        ASSERT(field_add_child(&s->root, &f, NULL) == UPW_OK);
    }
    slice value = slice_of(data, size);
    ASSERT(metadata_set(&s->root.meta, EMBEDDING_FUNCTIONS_KEY, value, NULL) == UPW_OK);
    ASSERT(metadata_set(&s->root.meta, COLUMN_DEFINITIONS_KEY, value, NULL) == UPW_OK);
    embeddings found;
    upw_error err;
    ASSERT(embeddings_read(s, &found, &err) == UPW_OK);
    for (size_t i = 0; i < found.list.count; i++) {
        const embedding *e = &found.list.at[i];
        ASSERT(MAX(e->source, e->vector) < COUNT_OF(names) && e->source != e->vector);
        ASSERT(embeddings_check_column_change(&found, s, e->vector, "dropped", &err) != UPW_OK);
    }
    ASSERT(embeddings_check_plain_search(&found, s, &err) == UPW_OK || embeddings_declared(&found));
    embeddings_free(&found);
    schema_unref(s);
    return 0;
}
