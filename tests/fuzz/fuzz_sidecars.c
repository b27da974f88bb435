/* Sidecars. A key index is read only through a table, so fuzz_table has that kind. */
#include "parsers/parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzzed *const parsers[] = {[SIDECAR_CONTAINER] = fuzz_sidecar_container,
                                      [SIDECAR_SCALAR] = fuzz_scalar_index,
                                      [SIDECAR_TEXT] = fuzz_text_part,
                                      [SIDECAR_VECTOR] = fuzz_vector_index,
                                      [SIDECAR_BASELINE] = fuzz_baseline,
                                      [SIDECAR_SCALAR_SECTIONS] = fuzz_scalar_sections,
                                      [SIDECAR_KILL_LIST] = fuzz_kill_list};
    return fuzz_one_of(parsers, COUNT_OF(parsers), data, size);
}
