#include "index/text/tokenizer.h"

#include "index/text/characters.h"

/* An n-gram of that many characters has at least as many bytes, so longer ones would be dropped. */
static uint32_t longest_ngram(const text_options *o) {
    if (!o->drop_long_tokens) return o->ngram.longest;
    return MAX(MIN(o->ngram.longest, o->long_token_bytes), o->ngram.shortest);
}

upw_status tokenizer_check(const text_options *o, upw_error *err) {
    if (o->tokenizer == TOKENIZER_SIMPLE || o->tokenizer == TOKENIZER_CODE)
        return characters_prepare(err);
    if (o->tokenizer != TOKENIZER_NGRAM) return UPW_OK;
    if (o->ngram.shortest == 0 || o->ngram.shortest > o->ngram.longest)
        return FAIL(err, UPW_INVALID,
                    "ngram_min_length is %u, but must be from 1 to ngram_max_length, %u",
                    o->ngram.shortest, o->ngram.longest);
    if (longest_ngram(o) > TEXT_MAX_NGRAM_LENGTH)
        return FAIL(err, UPW_LIMIT, "ngram_max_length is %u, but can be at most %d",
                    o->ngram.longest, TEXT_MAX_NGRAM_LENGTH);
    return UPW_OK;
}

void tokenizer_start(tokenizer *t, const text_options *options, slice text) {
    *t = (tokenizer){options, text};
}

static bool give(tokenizer *t, size_t start, size_t end, text_token *out) {
    *out = (text_token){slice_of(t->text.data + start, end - start), t->position++};
    t->at = end;
    return true;
}

/* The end of the characters from `at` on for which the test gives `wanted`. */
static inline size_t run_end(slice text, size_t at, bool (*test)(int32_t), bool wanted) {
    for (size_t next = at; at < text.size && test(character_next(text, &next)) == wanted;)
        at = next;
    return at;
}

static inline bool next_run(tokenizer *t, bool (*belongs)(int32_t), text_token *out) {
    size_t start = run_end(t->text, t->at, belongs, false);
    return start < t->text.size && give(t, start, run_end(t->text, start, belongs, true), out);
}

/* A vertical tab is no space to Lance. */
static bool is_not_space(int32_t c) {
    return c != ' ' && c != '\t' && c != '\n' && c != '\f' && c != '\r';
}

/* Grows the last n-gram by a character, or else starts again one character on. */
static bool next_ngram(tokenizer *t, text_token *out) {
    const text_options *o = t->options;
    if (t->length && (t->length == longest_ngram(o) || t->end == t->text.size)) {
        if (o->ngram.prefix_only) return false;
        character_next(t->text, &t->at);
        t->position++;
        t->end = t->at;
        t->length = 0;
    }
    do {
        if (t->end == t->text.size) return false;
        character_next(t->text, &t->end);
    } while (++t->length < o->ngram.shortest);
    *out = (text_token){slice_of(t->text.data + t->at, t->end - t->at), t->position};
    return true;
}

/* ---- Code ---- */

static bool is_in_identifier(int32_t c) {
    return c == '_' || character_is_alphanumeric(c);
}

static bool is_underscore(int32_t c) {
    return c == '_';
}

static bool is_in_identifier_or_operator(int32_t c) {
    return is_in_identifier(c) || (c && c < 0x80 && strchr("!%&*+-/:<=>?^|~", c));
}

/* The size of the longest operator that the text starts with. */
static size_t operator_size(slice text) {
    static const char *const longer[] = {
        "!= %= &= *= += -= /= := <= == >= ^= |= ~= && ** ++ -- // :: << >> ?? || -> <- => |> ",
        "!== &&= **= //= <<= === >>= ?\?= ||= <=> >>> ", ">>>= "};
    for (size_t size = MIN(text.size, 4); size > 1; size--)
        for (const char *each = longer[size - 2]; *each; each += size + 1)
            if (memcmp(each, text.data, size) == 0) return size;
    return 1;
}

typedef enum { LOWER, UPPER, DIGIT, CASELESS } letter_kind;

static letter_kind next_kind(slice text, size_t *at) {
    if (*at == text.size) return CASELESS;
    int32_t c = character_next(text, at);
    if (c >= '0' && c <= '9') return DIGIT;
    utf8proc_category_t category = utf8proc_category(c);
    if (category == UTF8PROC_CATEGORY_LU) return UPPER;
    return category == UTF8PROC_CATEGORY_LL ? LOWER : CASELESS;
}

/* Where the part that starts at `at` ends: "parseHTML2Json_v" has parse, HTML, 2, Json and v. */
static size_t part_end(slice identifier, size_t at, bool at_digits) {
    letter_kind before = next_kind(identifier, &at);
    while (at < identifier.size && identifier.data[at] != '_') {
        size_t next = at;
        letter_kind kind = next_kind(identifier, &next);
        if (at_digits && (kind == DIGIT) != (before == DIGIT)) break;
        if (kind == UPPER && before == LOWER) break;
        if (kind == UPPER && before == UPPER && next_kind(identifier, &(size_t){next}) == LOWER)
            break;
        before = kind;
        at = next;
    }
    return at;
}

/* Finds the identifier's next part from `at` on, and returns its end, which is `*start` if there is
 * none. */
static size_t find_part(const tokenizer *t, size_t at, size_t *start) {
    slice identifier = slice_of(t->text.data, t->end);
    *start = run_end(identifier, at, is_underscore, true);
    return *start < t->end ? part_end(identifier, *start, t->options->code.split_on_numerics)
                           : *start;
}

static bool next_in_code(tokenizer *t, text_token *out) {
    const text_options *o = t->options;
    size_t start, end;
    if (t->at < t->end) {
        end = find_part(t, t->at, &start);
        if (start < end) return give(t, start, end, out);
        t->at = t->end;
    }
    size_t first =
        run_end(t->text, t->at,
                o->code.index_operators ? is_in_identifier_or_operator : is_in_identifier, false);
    if (first == t->text.size) return false;
    t->end = run_end(t->text, first, is_in_identifier, true);
    if (t->end == first)
        return give(t, first,
                    first + operator_size(slice_of(t->text.data + first, t->text.size - first)),
                    out);
    end = find_part(t, first, &start);
    size_t second, second_end = find_part(t, end, &second);
    if (!o->code.split_identifiers || second == second_end) return give(t, first, t->end, out);
    if (!o->code.preserve_original) return give(t, start, end, out);
    /* The whole comes first, and takes no position of its own. */
    *out = (text_token){slice_of(t->text.data + first, t->end - first), t->position};
    t->at = first;
    return true;
}

bool tokenizer_next(tokenizer *t, text_token *out) {
    switch (t->options->tokenizer) {
    case TOKENIZER_SIMPLE: return next_run(t, character_is_alphanumeric, out);
    case TOKENIZER_WHITESPACE: return next_run(t, is_not_space, out);
    case TOKENIZER_NGRAM: return next_ngram(t, out);
    case TOKENIZER_CODE: return next_in_code(t, out);
    default: *out = (text_token){t->text, 0}; return t->position++ == 0;
    }
}
