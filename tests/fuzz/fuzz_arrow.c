/* Arrow IPC, on its own and as a WAL entry. */
#include "parsers/parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzzed *const parsers[] = {
        [ARROW_IPC] = fuzz_arrow_ipc, [ARROW_WAL_ENTRY] = fuzz_wal_entry};
    return fuzz_one_of(parsers, COUNT_OF(parsers), data, size);
}
