/* The input is a scalar index or a zone map. Its header is believed about the rows, so
 * that searches are reached. */
#include "../../c/support/scalar_search.h"
#include "arrow/type_text.h"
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
