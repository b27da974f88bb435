/* A hash table from words to numbers. A word of up to 7 bytes is found without leaving its slot. */
#ifndef UPW_INDEX_TEXT_WORD_TABLE_H
#define UPW_INDEX_TEXT_WORD_TABLE_H

#include "index/text/words.h"

typedef struct word_slot {
    uint64_t head; /* The word's first 8 bytes; 0 in an empty slot. */
    uint32_t text; /* Where it starts in `texts`. */
    uint32_t value;
} word_slot;

/* Zeroed is safe to free. */
typedef struct word_table {
    word_slot *slots;
    size_t capacity, count; /* A power of two, at least twice the count. */
    VEC(uint64_t) texts;    /* Each word with the NULs that pad it. */
} word_table;

STATUS word_table_init(word_table *t, size_t expected_words, upw_error *err);
void word_table_free(word_table *t);
/* Fills the empty slot that word_table_find gave for the word. Slots may move. */
STATUS word_table_insert(word_table *t, word_slot *slot, const text_word *word, uint32_t value,
                         upw_error *err);

/* Whether a word goes on after this chunk of it. */
static inline bool word_chunk_is_full(uint64_t chunk) {
    return chunk >> 56 != 0;
}

/* All ones if the word has a second chunk. Whether it has is hard to predict, so that chunk is
 * masked and not branched on. */
static inline uint64_t word_second_chunk_mask(uint64_t head) {
    return -(uint64_t)word_chunk_is_full(head);
}

/* It reads at least 16 bytes. */
static inline size_t word_table_home(const word_table *t, const uint8_t *text) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t head = load_u64(text), chunk = load_u64(text + 8) & word_second_chunk_mask(head);
    uint64_t hash = head * odd;
    for (text += 16;; text += 8) {
        hash = (hash ^ hash >> 29 ^ chunk) * odd;
        if (LIKELY(!word_chunk_is_full(chunk))) break;
        chunk = load_u64(text);
    }
    return (size_t)(hash >> __builtin_clzll(t->capacity - 1));
}

/* The word's slot, or the empty one where it belongs. */
static inline word_slot *word_table_find(const word_table *t, const text_word *word) {
    uint64_t head = load_u64(word->text), mask = word_second_chunk_mask(head);
    for (size_t at = word_table_home(t, word->text);; at = (at + 1) & (t->capacity - 1)) {
        word_slot *slot = &t->slots[at];
        if (slot->head == 0) return slot;
        if (slot->head != head) continue;
        if ((t->texts.at[(slot->text + (size_t)1) & mask] ^ load_u64(word->text + 8)) & mask)
            continue;
        size_t same = 2, chunks = word->size / 8 + 1;
        while (same < chunks && t->texts.at[slot->text + same] == load_u64(word->text + same * 8))
            same++;
        if (same >= chunks) return slot;
    }
}

#endif
