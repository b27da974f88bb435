#include "index/text/inverter.h"

#include <stdlib.h>

#include "base/interrupt.h"
#include "base/sort.h"
#include "index/text/lance_filters.h"
#include "index/text/tokenizer.h"
#include "index/text/writer.h"

/* Tokens that are no term's number. */
#define END_OF_ROW UINT32_MAX
#define END_OF_ITEM (UINT32_MAX - 1)
#define STEP_BACK (UINT32_MAX - 2) /* The next token has the position of the one before. */
#define DROPPED_WORD (UINT32_MAX - 3)
/* In the table of words, from here up to DROPPED_WORD: a place in `sequences`. */
#define FIRST_SEQUENCE (PART_MAX_COUNT + 1)

/* Positions left empty between the items of a list, so that a phrase stays within one. */
enum { ITEM_GAP = 100 };

enum { WORD_BATCH = 32 }; /* The words that are split before any is looked up. */
enum { WORD_COST = 128 }; /* For interrupt_pace. */

upw_status inverter_init(text_inverter *v, const text_options *options, size_t expected_rows,
                         upw_error *err) {
    size_t expected_words = MIN(expected_rows + 3, 512) * 16;
    *v = (text_inverter){0};
    TRY(analyzer_init(&v->analyzer, options, err));
    if (v->analyzer.stemmer.library)
        stemmer_use_cache(&v->analyzer.stemmer, v->analyzer.language->name);
    TRY(word_table_init(&v->words, expected_words, err));
    TRY(word_table_init(&v->terms, expected_words, err));
    return VEC_RESERVE(v->tokens, expected_words * 2, err);
}

void inverter_free(text_inverter *v) {
    analyzer_free(&v->analyzer);
    word_table_free(&v->words);
    word_table_free(&v->terms);
    mem_free(v->tokens.at);
    mem_free(v->sequences.at);
    bytes_free(&v->joined);
    mem_free(v->lengths.at);
    *v = (text_inverter){0};
}

static upw_status number_term(text_inverter *v, const text_word *term, uint32_t *token,
                              upw_error *err) {
    *token = DROPPED_WORD;
    if (!term->size) return UPW_OK;
    word_slot *slot = word_table_find(&v->terms, term);
    *token = slot->head ? slot->value : (uint32_t)v->terms.count;
    return slot->head ? UPW_OK : word_table_insert(&v->terms, slot, term, *token, err);
}

/* Makes `*token` the sequence that puts the further terms at its position. */
static upw_status learn_sequence(text_inverter *v, const respellings *others, uint32_t *token,
                                 upw_error *err) {
    size_t start = v->sequences.count, count = 1 + 2 * others->count;
    if (start >= DROPPED_WORD - FIRST_SEQUENCE)
        return FAIL(err, UPW_LIMIT, "text index: a row has too many different words");
    TRY(VEC_RESERVE(v->sequences, 1 + count, err));
    uint32_t *to = v->sequences.at + start;
    *to++ = (uint32_t)count;
    *to++ = *token;
    for (size_t i = 0; i < others->count; i++) {
        *to++ = STEP_BACK;
        TRY(number_term(v, &others->terms[i], to++, err));
    }
    v->sequences.count += 1 + count;
    *token = FIRST_SEQUENCE + (uint32_t)start;
    return UPW_OK;
}

static upw_status learn_word(text_inverter *v, const text_word *word, word_slot *place,
                             uint32_t *token, upw_error *err) {
    text_word term = *word;
    respellings others;
    TRY(analyzer_make_term(&v->analyzer, &term, err));
    TRY(number_term(v, &term, token, err));
    TRY(analyzer_respell(&v->analyzer, word, &term, &others, err));
    if (others.count) TRY(learn_sequence(v, &others, token, err));
    return word_table_insert(&v->words, place, word, *token, err);
}

/* Leaves room for `spare` more tokens. */
static upw_status add_sequence(text_inverter *v, uint32_t token, size_t spare, upw_error *err) {
    const uint32_t *sequence = v->sequences.at + (token - FIRST_SEQUENCE);
    TRY(VEC_RESERVE(v->tokens, *sequence + spare, err));
    for (uint32_t i = 1; i <= *sequence; i++) v->tokens.at[v->tokens.count++] = sequence[i];
    return UPW_OK;
}

/* Looks all the words up before it learns the new ones, so that the stem cache's misses overlap. */
static upw_status number_words(text_inverter *v, const text_word *words, size_t count,
                               uint32_t *tokens, upw_error *err) {
    stem_cache *stems = v->analyzer.stemmer.cache;
    uint8_t unknown[WORD_BATCH];
    size_t unknown_count = 0;
    for (size_t i = 0; i < count; i++) {
        const word_slot *slot = word_table_find(&v->words, &words[i]);
        tokens[i] = slot->value;
        if (LIKELY(slot->head)) continue;
        unknown[unknown_count++] = (uint8_t)i;
        if (stems) __builtin_prefetch(stem_cache_place(stems, word_slice(&words[i])));
    }
    for (const uint8_t *i = unknown; i < unknown + unknown_count; i++) {
        word_slot *slot = word_table_find(&v->words, &words[*i]);
        tokens[*i] = slot->value;
        if (!slot->head) TRY(learn_word(v, &words[*i], slot, &tokens[*i], err));
    }
    return UPW_OK;
}

static upw_status add_words(text_inverter *v, const text_word *words, size_t count, size_t *length,
                            upw_error *err) {
    uint32_t tokens[WORD_BATCH];
    TRY(number_words(v, words, count, tokens, err));
    TRY(VEC_RESERVE(v->tokens, count, err));
    for (size_t i = 0; i < count; i++) {
        uint32_t token = tokens[i];
        if (UNLIKELY(token - FIRST_SEQUENCE < DROPPED_WORD - FIRST_SEQUENCE))
            TRY(add_sequence(v, token, count, err));
        else
            v->tokens.at[v->tokens.count++] = token;
        *length += token != DROPPED_WORD;
    }
    return UPW_OK;
}

/* Splits several words before it looks any up, so that their cache misses overlap. */
static upw_status add_text(text_inverter *v, slice text, size_t *length, upw_error *err) {
    word_splitter splitter = {text, v->analyzer.options.keep_case};
    text_word words[WORD_BATCH];
    size_t count;
    do {
        for (count = 0; count < COUNT_OF(words) && splitter_next(&splitter, &words[count]); count++)
            __builtin_prefetch(&v->words.slots[word_table_home(&v->words, words[count].text)]);
        TRY(add_words(v, words, count, length, err));
        TRY(interrupt_pace(&v->work, (count + 1) * WORD_COST, err));
    } while (count == COUNT_OF(words));
    return UPW_OK;
}

static upw_status add_items(text_inverter *v, const array *lists, size_t row, size_t *length,
                            size_t *gaps, upw_error *err) {
    const array *items = lists->children[0];
    for (size_t i = array_offset(lists, row); i < array_offset(lists, row + 1); i++) {
        if (array_is_null(items, i)) continue;
        TRY(add_text(v, array_value(items, i), length, err));
        TRY(VEC_PUSH(v->tokens, END_OF_ITEM, err));
        *gaps += ITEM_GAP;
    }
    return UPW_OK;
}

/* A token that is no word, for its size or a NUL, is analysed each time. */
static upw_status number_token(text_inverter *v, slice text, uint32_t *token, upw_error *err) {
    text_word word, term;
    word_slot *slot = NULL;
    if (text.size && text.size <= WORD_BYTES && !memchr(text.data, 0, text.size)) {
        memcpy(word.text, text.data, text.size);
        word_end_at(&word, text.size);
        slot = word_table_find(&v->words, &word);
        *token = slot->value;
        if (slot->head) return UPW_OK;
    }
    TRY(lance_make_term(&v->analyzer, text, &term, err));
    TRY(number_term(v, &term, token, err));
    return slot ? word_table_insert(&v->words, slot, &word, *token, err) : UPW_OK;
}

static upw_status join_items(const array *lists, size_t row, bytes *out, upw_error *err) {
    const array *items = lists->children[0];
    out->size = 0;
    for (size_t i = array_offset(lists, row); i < array_offset(lists, row + 1); i++) {
        if (array_is_null(items, i)) continue;
        slice item = array_value(items, i);
        TRY(bytes_append(out, " ", out->size > 0, err));
        TRY(bytes_append(out, item.data, item.size, err));
    }
    return UPW_OK;
}

/* To Lance a list is one text, with a space between its items, and a row without terms is left out
 * of the statistics. */
static upw_status add_as_lance(text_inverter *v, const array *values, size_t row, size_t *length,
                               upw_error *err) {
    bool is_list = !type_is_string(values->type);
    if (is_list) TRY(join_items(values, row, &v->joined, err));
    tokenizer t;
    tokenizer_start(&t, &v->analyzer.options,
                    is_list ? bytes_slice(&v->joined) : array_value(values, row));
    size_t next_position = 0, uncounted_position = 0;
    for (text_token each; v->tokens.count <= PART_MAX_COUNT && tokenizer_next(&t, &each);) {
        uint32_t token;
        TRY(interrupt_pace(&v->work, WORD_COST, err));
        TRY(number_token(v, each.text, &token, err));
        if (each.position < next_position) TRY(VEC_PUSH(v->tokens, STEP_BACK, err));
        TRY(VEC_PUSH(v->tokens, token, err));
        next_position = each.position + 1;
        if (token == DROPPED_WORD) continue;
        /* A whole identifier adds no length to that of its parts. */
        *length += t.options->tokenizer != TOKENIZER_CODE || each.position >= uncounted_position;
        uncounted_position = next_position;
    }
    if (*length == 0) *length = NO_DOCUMENT;
    return UPW_OK;
}

upw_status inverter_add_row(text_inverter *v, const array *values, size_t row, upw_error *err) {
    size_t length = 0, gaps = 0;
    if (array_is_null(values, row))
        length = NO_DOCUMENT;
    else if (analyzer_is_lances(&v->analyzer))
        TRY(add_as_lance(v, values, row, &length, err));
    else if (type_is_string(values->type))
        TRY(add_text(v, array_value(values, row), &length, err));
    else
        TRY(add_items(v, values, row, &length, &gaps, err));
    if (v->tokens.count + gaps > PART_MAX_COUNT)
        return FAIL(err, UPW_LIMIT, "text index: a row has too many words");
    TRY(VEC_PUSH(v->tokens, END_OF_ROW, err));
    return VEC_PUSH(v->lengths, (uint32_t)length, err);
}

typedef struct sorted_term {
    uint64_t key; /* Its first 8 bytes, highest first. */
    const char *text;
    uint32_t number;
} sorted_term;

static int compare_terms(const void *left, const void *right) {
    const sorted_term *a = left, *b = right;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return strcmp(a->text, b->text);
}

static void insertion_sort(sorted_term *terms, size_t count) {
    for (size_t i = 1; i < count; i++) {
        sorted_term term = terms[i];
        size_t at = i;
        for (; at && compare_terms(&term, &terms[at - 1]) < 0; at--) terms[at] = terms[at - 1];
        terms[at] = term;
    }
}

/* A radix sort of terms whose keys differ only in their low `bits`. */
static upw_status sort_terms(sorted_term *terms, sorted_term *spare, size_t count, unsigned bits,
                             size_t *work, upw_error *err) {
    enum { FEW = 32 };
    if (count <= FEW) {
        insertion_sort(terms, count);
        return UPW_OK;
    }
    TRY(interrupt_pace(work, count * WORD_COST, err));
    if (bits == 0) return sort_interruptibly(terms, count, sizeof *terms, compare_terms, err);
    bits -= 8;
    uint32_t starts[256 + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[(uint8_t)(terms[i].key >> bits)]++;
    for (size_t byte = 1; byte <= 256; byte++) starts[byte] += starts[byte - 1];
    for (size_t i = 0; i < count; i++) spare[--starts[(uint8_t)(terms[i].key >> bits)]] = terms[i];
    memcpy(terms, spare, count * sizeof *terms);
    for (size_t byte = 0; byte < 256; byte++)
        if (starts[byte + 1] - starts[byte] > 1)
            TRY(sort_terms(terms + starts[byte], spare, starts[byte + 1] - starts[byte], bits, work,
                           err));
    return UPW_OK;
}

/* `sorted` has room for twice the terms. */
static upw_status list_terms(const word_table *terms, sorted_term *sorted, upw_error *err) {
    size_t count = 0, work = 0;
    for (const word_slot *slot = terms->slots; count < terms->count; slot++) {
        sorted[count] = (sorted_term){__builtin_bswap64(slot->head),
                                      (const char *)(terms->texts.at + slot->text), slot->value};
        count += slot->head != 0;
        TRY(interrupt_pace(&work, sizeof *sorted, err));
    }
    return sort_terms(sorted, sorted + count, count, 64, &work, err);
}

typedef struct occurrence {
    uint32_t row, position;
} occurrence;

/* Groups the tokens by term, in the sorted order. Leaves in `ends` where each term's group ends. */
static upw_status group_tokens(const text_inverter *v, const sorted_term *sorted, uint32_t *ends,
                               occurrence *groups, upw_error *err) {
    const uint32_t *tokens = v->tokens.at;
    for (size_t i = 0; i < v->tokens.count; i++) {
        if (i % 65536 == 65535) TRY(interrupt_check(err));
        if (tokens[i] < DROPPED_WORD) ends[tokens[i]]++;
    }
    for (uint32_t i = 0, start = 0; i < v->terms.count; i++) {
        uint32_t count = ends[sorted[i].number];
        ends[sorted[i].number] = start;
        start += count;
    }
    occurrence at = {0};
    for (size_t i = 0; i < v->tokens.count; i++) {
        if (i % 65536 == 65535) TRY(interrupt_check(err));
        if (tokens[i] < DROPPED_WORD) groups[ends[tokens[i]]++] = at;
        if (LIKELY(tokens[i] <= DROPPED_WORD))
            at.position++;
        else if (tokens[i] == END_OF_ROW)
            at = (occurrence){at.row + 1, 0};
        else
            at.position = tokens[i] == STEP_BACK ? at.position - 1 : at.position + ITEM_GAP;
    }
    return UPW_OK;
}

static upw_status gather_postings(const occurrence *group, size_t count, postings *p,
                                  upw_error *err) {
    postings_clear(p);
    TRY(postings_reserve(p, count, count, err));
    size_t last = 0;
    uint32_t row = group[0].row, frequency = 0;
    for (size_t i = 0; i < count; i++) {
        bool same = group[i].row == row;
        last += !same;
        frequency = frequency * same + 1;
        p->rows.at[last] = row = group[i].row;
        p->frequencies.at[last] = frequency;
        p->positions.at[i] = group[i].position;
    }
    p->rows.count = p->frequencies.count = last + 1;
    p->positions.count = count;
    return UPW_OK;
}

upw_status inverter_finish(const text_inverter *v, text_part **out, upw_error *err) {
    enum { AHEAD = 8 };
    sorted_term *sorted = NULL;
    uint32_t *ends = NULL;
    occurrence *groups = NULL;
    size_t work = 0;
    postings p = {0};
    text_part_writer writer = {0};
    upw_status rc;
    CHECK(ALLOC(sorted, v->terms.count * 2, err));
    CHECK(NEW(ends, v->terms.count, err));
    CHECK(ALLOC(groups, v->tokens.count, err));
    CHECK(list_terms(&v->terms, sorted, err));
    CHECK(group_tokens(v, sorted, ends, groups, err));
    CHECK(text_part_writer_start(&writer, text_options_fingerprint(&v->analyzer.options),
                                 v->lengths.at, (uint32_t)v->lengths.count, err));
    for (uint32_t i = 0, start = 0; i < v->terms.count; start = ends[sorted[i++].number]) {
        if (i + AHEAD < v->terms.count) __builtin_prefetch(sorted[i + AHEAD].text);
        CHECK(interrupt_pace(&work, (ends[sorted[i].number] - start + (size_t)16) * 32, err));
        CHECK(gather_postings(groups + start, ends[sorted[i].number] - start, &p, err));
        CHECK(term_records_add(&writer.terms, &writer, slice_of_text(sorted[i].text), &p, err));
    }
    CHECK(text_part_writer_finish(&writer, out, err));
done:
    text_part_writer_free(&writer);
    postings_free(&p);
    mem_free(groups);
    mem_free(ends);
    mem_free(sorted);
    return rc;
}
