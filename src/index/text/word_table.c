#include "index/text/word_table.h"

#include "base/interrupt.h"

upw_status word_table_init(word_table *t, size_t expected_words, upw_error *err) {
    *t = (word_table){.capacity = 16};
    while (t->capacity < expected_words * 2) t->capacity *= 2;
    TRY(NEW(t->slots, t->capacity, err));
    return VEC_RESERVE(t->texts, t->capacity, err);
}

void word_table_free(word_table *t) {
    mem_free(t->slots);
    mem_free(t->texts.at);
    *t = (word_table){0};
}

static upw_status grow(word_table *t, upw_error *err) {
    word_table grown = *t;
    grown.capacity *= 2;
    TRY(NEW(grown.slots, grown.capacity, err));
    for (const word_slot *slot = t->slots; slot < t->slots + t->capacity; slot++) {
        if ((slot - t->slots) % 65536 == 65535 && interrupt_check(err) != UPW_OK) {
            mem_free(grown.slots);
            return UPW_CANCELLED;
        }
        if (slot->head == 0) continue;
        const void *text =
            word_chunk_is_full(slot->head) ? (const void *)(t->texts.at + slot->text) : slot;
        size_t at = word_table_home(&grown, text);
        while (grown.slots[at].head) at = (at + 1) & (grown.capacity - 1);
        grown.slots[at] = *slot;
    }
    mem_free(t->slots);
    *t = grown;
    return UPW_OK;
}

upw_status word_table_insert(word_table *t, word_slot *slot, const text_word *word, uint32_t value,
                             upw_error *err) {
    size_t chunks = word->size / 8 + 1;
    if (t->texts.count > UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "text index: a row has too many different words");
    TRY(VEC_RESERVE(t->texts, chunks + 1, err));
    *slot = (word_slot){load_u64(word->text), (uint32_t)t->texts.count, value};
    uint64_t *to = t->texts.at + t->texts.count;
    memcpy(to, word->text, 16);
    for (size_t i = 2; i < chunks; i++) to[i] = load_u64(word->text + i * 8);
    t->texts.count += chunks;
    return ++t->count * 2 > t->capacity ? grow(t, err) : UPW_OK;
}
