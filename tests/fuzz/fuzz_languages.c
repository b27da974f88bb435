/* What users write: SQL, text queries, types, values and column paths. */
#include "parsers/parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzzed *const parsers[] = {[LANGUAGE_SQL] = fuzz_expr,
                                      [LANGUAGE_TEXT_QUERY] = fuzz_text_query,
                                      [LANGUAGE_TYPE] = fuzz_type_text};
    return fuzz_one_of(parsers, COUNT_OF(parsers), data, size);
}
