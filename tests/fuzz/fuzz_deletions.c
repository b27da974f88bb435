/* Any bytes as a deletion file of either kind. */
#include "lance/deletions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { ROWS = 140001, WORDS = (ROWS + 63) / 64 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint64_t deleted[WORDS];
    slice input = slice_of(data, size);
    store *s;
    ASSERT(store_open("memory://", env_system(), &s, NULL) == UPW_OK);
    for (deletion_kind kind = DELETIONS_ARROW; kind <= DELETIONS_BITMAP; kind++) {
        fragment_info f = {.physical_rows = ROWS, .deletions = {kind}};
        ASSERT(store_put(s, deletions_path("", 0, &f.deletions).text, &input, 1, 0, NULL) ==
               UPW_OK);
        if (deletions_read(s, "", &f, deleted, NULL) == UPW_OK)
            ASSERT(deleted[WORDS - 1] >> ROWS % 64 == 0);
    }
    store_unref(s);
    return 0;
}
