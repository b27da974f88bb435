/* Opens, searches and merges damaged parts. The input is both a part of its own and a list of
 * changes to a sound one, which gets past the header without a corpus. */
#include "support/texts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void exercise(slice stored) {
    text_part *part;
    if (text_part_open(NULL, stored, &part, NULL) != UPW_OK) return;
    upw_status rc = texts_exercise(part, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_CORRUPT || rc == UPW_INVALID);
    text_part_unref(part);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static text_part *sound;
    if (!sound) {
        test_texts texts;
        ASSERT(texts_init_random(&texts, 400, 1, NULL) == UPW_OK);
        ASSERT(text_part_build(&(text_options){0}, texts.column, 0, 400, NULL, &sound, NULL) ==
               UPW_OK);
        texts_free(&texts);
    }
    exercise(slice_of(data, size));
    slice stored = text_part_bytes(sound);
    uint8_t *changed = mem_dup(stored.data, stored.size);
    for (size_t i = 0; i + 3 <= size; i += 3)
        changed[load_u16(data + i) % stored.size] = data[i + 2];
    exercise(slice_of(changed, stored.size));
    mem_free(changed);
    return 0;
}
