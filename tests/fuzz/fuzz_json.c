/* JSON text, JSONB and JSON paths. */
#include "parsers/parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzzed *const parsers[] = {
        [JSON_TEXT] = fuzz_json_text, [JSON_STORED] = fuzz_jsonb, [JSON_PATH] = fuzz_json_path};
    return fuzz_one_of(parsers, COUNT_OF(parsers), data, size);
}
