/* The input is a scalar index or a zone map. Its header is believed about the rows, so
 * that searches are reached. */
#include "../../c/support/scalar_search.h"
#include "arrow/type_text.h"
#include "index/kind.h"
#include "parsers.h"

static void search(slice stored, const schema *s, size_t position, const char *filter) {
    const field *f = &s->root.children[position];
    size_t rows = load_u16(stored.data + 8);
    uint64_t *bits = mem_zalloc(bit_words(rows), sizeof *bits);
    expr *e;
    scalar_index index;
    zone_map zones;
    candidates_kind kind;
    ASSERT(bits && expr_compile_filter(&(expr_input){filter, .schema = s}, &e, NULL) == UPW_OK);
    upw_status rc = scalar_index_open(stored, f, rows, ONE_ENTRY_EACH, &index, NULL);
    if (rc == UPW_OK) rc = search_index(&index, e, position, bits, &kind, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_CORRUPT);
    if (zone_map_open(stored, f, rows, &zones, NULL) == UPW_OK)
        ASSERT(prune_zones(&zones, e, position, bits, NULL) == UPW_OK);
    expr_free(e);
    mem_free(bits);
}

void fuzz_scalar_index(slice input) {
    schema *s;
    if (input.size < 16 || schema_parse("i int8, s string", &s, NULL) != UPW_OK) return;
    search(input, s, 0, "i NOT IN (1, 5) OR i IS NULL");
    search(input, s, 1, "s LIKE 'a%' OR s > 'x'");
    schema_unref(s);
}

static void search_sections(blob *stored, const schema *s, size_t position, const char *filter) {
    uint64_t bits[(SCALAR_SIDECAR_ROWS + 63) / 64];
    index_def def = {.type = UPW_INDEX_SCALAR, .column = position};
    index_input in = {&def, &(column){.field = &s->root.children[position]}, 0,
                      SCALAR_SIDECAR_ROWS};
    built_index *index = NULL;
    expr *e;
    candidates_kind kind;
    ASSERT(expr_compile_filter(&(expr_input){filter, .schema = s}, &e, NULL) == UPW_OK);
    upw_status rc = scalar_index_kind.open(&in, stored, 0, &index, NULL);
    if (rc == UPW_OK) rc = search_index(index->scalar, e, position, bits, &kind, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_CORRUPT);
    built_index_unref(index);
    expr_free(e);
}

/* The input is all of a sidecar's payload, with its sections and summary. */
void fuzz_scalar_sections(slice input) {
    schema *s;
    buffer *copy;
    blob *stored;
    ASSERT(schema_parse("i int64, s string", &s, NULL) == UPW_OK);
    ASSERT(buffer_copy(input, &copy, NULL) == UPW_OK);
    ASSERT(blob_from_buffer(copy, &stored, NULL) == UPW_OK);
    search_sections(stored, s, 0, "i NOT IN (1, 5) OR i IS NULL");
    search_sections(stored, s, 1, "s LIKE '1%' OR s = '733' OR s > '9'");
    blob_unref(stored);
    buffer_unref(copy);
    schema_unref(s);
}
