/* JSON text to JSONB, in two passes. A container's entries come before its payloads and give their
 * sizes, so the first pass lists the values with their sizes, and the second lays them out. Each
 * byte is thus copied twice, however deep it lies. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "arrow/jsonb.h"
#include "arrow/number.h"
#include "arrow/utf8.h"
#include "base/interrupt.h"

enum { DOUBLE_DIGITS = 17, DIGITS_ANY_DOUBLE_KEEPS = 15, SHOWN_KEY_BYTES = 60 };
enum { VALUES_BETWEEN_CHECKS = 1 << 14 };

/* A value or a key. A container is followed by what it holds, each key just before its value. */
typedef struct jsonb_node {
    jsonb_kind kind;
    uint32_t size; /* Of the payload. */
    union {
        uint32_t offset; /* Of a scalar's payload in `scalars`. */
        uint32_t count;  /* Of a container's items or members. */
    };
    uint32_t end; /* The first node that is not part of it. */
} json_node;

/* An item or a member, while its container is laid out. */
typedef struct jsonb_keyed {
    slice key;
    const json_node *value;
} keyed;

typedef struct json_parser {
    jsonb_coder *coder;
    const uint8_t *start, *at, *end;
    upw_error *err;
    size_t values; /* Read so far. */
} json_parser;

void jsonb_coder_free(jsonb_coder *c) {
    mem_free(c->nodes.at);
    mem_free(c->members.at);
    bytes_free(&c->scalars);
    bytes_free(&c->document);
    bytes_free(&c->text);
    *c = (jsonb_coder){0};
}

/* ---- The first pass ---- */

static upw_status refuse(const json_parser *p, const char *problem) {
    if (p->at == p->end) return FAIL(p->err, UPW_INVALID, "invalid JSON: %s at its end", problem);
    return FAIL(p->err, UPW_INVALID, "invalid JSON: %s at byte %zu", problem,
                (size_t)(p->at - p->start) + 1);
}

static bool take(json_parser *p, char c) {
    bool found = p->at < p->end && *p->at == (uint8_t)c;
    p->at += found;
    return found;
}

static bool take_word(json_parser *p, const char *word) {
    size_t size = strlen(word);
    if ((size_t)(p->end - p->at) < size || memcmp(p->at, word, size) != 0) return false;
    p->at += size;
    return true;
}

static bool take_digits(json_parser *p) {
    const uint8_t *first = p->at;
    while (p->at < p->end && *p->at >= '0' && *p->at <= '9') p->at++;
    return p->at > first;
}

static void skip_space(json_parser *p) {
    while (p->at < p->end && (*p->at == ' ' || *p->at == '\n' || *p->at == '\r' || *p->at == '\t'))
        p->at++;
}

/* Takes "\uXXXX". */
static bool take_code_unit(json_parser *p, uint32_t *out) {
    if (p->end - p->at < 6 || p->at[0] != '\\' || p->at[1] != 'u') return false;
    *out = 0;
    for (size_t i = 2; i < 6; i++) {
        unsigned digit = p->at[i] - (unsigned)'0', letter = (p->at[i] | 0x20u) - 'a';
        if (digit > 9 && letter > 5) return false;
        *out = *out << 4 | (digit <= 9 ? digit : letter + 10);
    }
    p->at += 6;
    return true;
}

static upw_status append_character(bytes *to, uint32_t code, upw_error *err) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    uint8_t encoded[4];
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = more; i > 0; i--, code >>= 6) encoded[i] = 0x80 | (code & 0x3f);
    encoded[0] = (uint8_t)(leads[more] | code);
    return bytes_append(to, encoded, more + 1, err);
}

/* UTF-8 cannot hold half of a surrogate pair. Lance keeps the letters of such an escape, and of the
 * one that should have completed it, and so do we. */
static upw_status parse_escape(json_parser *p) {
    static const char letters[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
    bytes *to = &p->coder->scalars;
    const uint8_t *first = p->at;
    const char *letter = p->end - p->at > 1 ? memchr(letters, p->at[1], sizeof letters - 1) : NULL;
    if (letter) {
        p->at += 2;
        return bytes_append(to, &meant[letter - letters], 1, p->err);
    }
    uint32_t high, low;
    if (!take_code_unit(p, &high)) return refuse(p, "an unknown escape");
    if (high < 0xd800 || high > 0xdfff) return append_character(to, high, p->err);
    if (high < 0xdc00 && take_code_unit(p, &low) && low >= 0xdc00 && low <= 0xdfff)
        return append_character(to, 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00), p->err);
    return bytes_append(to, first, (size_t)(p->at - first), p->err);
}

/* After the opening quote. */
static upw_status parse_string(json_parser *p) {
    for (;;) {
        const uint8_t *run = p->at, *at = run;
        while (at < p->end && *at >= ' ' && *at != '"' && *at != '\\') at++;
        p->at = at;
        TRY(bytes_append(&p->coder->scalars, run, (size_t)(at - run), p->err));
        if (take(p, '"')) return UPW_OK;
        if (at == p->end) return refuse(p, "expected '\"'");
        if (*at != '\\') return refuse(p, "a control character that is not escaped");
        TRY(parse_escape(p));
    }
}

/* Drops the zeros at the end of the digits, and raises the exponent to match. Afterwards
 * `low_digits` is right if there are at most 19 digits. */
static numeral without_trailing_zeros(numeral n) {
    for (size_t i = n.digits.size; i > 0 && n.significant; i--) {
        if (n.digits.data[i - 1] == '.') continue;
        if (n.digits.data[i - 1] != '0') break;
        n.digits.size = i - 1;
        n.significant--;
        n.exponent++;
    }
    n.low_digits = 0;
    for (size_t i = 0; i < n.digits.size; i++)
        if (n.digits.data[i] != '.') n.low_digits = n.low_digits * 10 + (n.digits.data[i] - '0');
    return n;
}

/* Whether the numeral is a way to write this double, which is the nearest to it: by the fewest
 * digits that tell it from its neighbours, or by as many as C's "%.17g" prints. */
static bool is_written_double(const numeral *n, double nearest) {
    if (n->significant > DOUBLE_DIGITS) return false;
    if (n->significant <= DIGITS_ANY_DOUBLE_KEEPS) return true;
    char text[2 * NUMBER_TEXT_BYTES];
    numeral shortest;
    if (scan_numeral(slice_of(text, format_double(nearest, text)), &shortest) &&
        without_trailing_zeros(shortest).low_digits == n->low_digits)
        return true;
    /* Only the digits are read, so the locale's decimal point does not matter. */
    snprintf(text, sizeof text, "%.*e", DOUBLE_DIGITS - 1, nearest);
    uint64_t digits = 0;
    for (const char *c = text; *c != 'e'; c++)
        if (*c >= '0' && *c <= '9') digits = digits * 10 + (uint64_t)(*c - '0');
    while (digits && digits % 10 == 0) digits /= 10;
    return digits == n->low_digits;
}

/* Lance stores any number but a 64-bit integer as a double. We do too, unless that would lose
 * digits and a decimal would not. Lance reads a decimal, as a double that is close to it.
 * False if neither form keeps the number. */
static bool choose_form(slice text, bool is_whole, jsonb_number *out) {
    upw_value integer;
    numeral n;
    if (is_whole && parse_integer(text, &integer)) {
        out->form = NUMBER_IS_INTEGER;
        out->integer =
            integer.kind == UPW_INT ? (__int128)integer.as.integer : (__int128)integer.as.uinteger;
        return true;
    }
    out->form = NUMBER_IS_DOUBLE;
    if (!parse_double(text, &out->real) || !scan_numeral(text, &n)) return false;
    n = without_trailing_zeros(n);
    bool is_double = (out->real != 0 || !n.significant) && is_written_double(&n, out->real);
    if (n.exponent < -DECIMAL256_DIGITS || (is_double && !is_whole)) return is_double;
    out->scale = n.exponent < 0 ? (int32_t)-n.exponent : 0;
    if (!decimal_parse(text, out->scale, &out->digits)) return is_double;
    out->form = NUMBER_IS_DECIMAL;
    return true;
}

__attribute__((noinline)) static upw_status parse_number(json_parser *p) {
    const uint8_t *first = p->at;
    take(p, '-');
    if (!take(p, '0') && !take_digits(p))
        return refuse(p, p->at == first ? "expected a value" : "expected a digit");
    const uint8_t *whole_end = p->at;
    if (take(p, '.') && !take_digits(p)) return refuse(p, "expected a digit");
    if (take(p, 'e') || take(p, 'E')) {
        if (!take(p, '+')) take(p, '-');
        if (!take_digits(p)) return refuse(p, "expected a digit");
    }
    jsonb_number n = {0};
    if (choose_form(slice_of(first, (size_t)(p->at - first)), p->at == whole_end, &n))
        return jsonb_append_number(&n, &p->coder->scalars, p->err);
    p->at = first;
    return refuse(p, "a number that neither a double nor 76 digits can hold");
}

static upw_status parse_scalar(json_parser *p, json_node *out) {
    const bytes *scalars = &p->coder->scalars;
    out->offset = (uint32_t)scalars->size;
    if (take(p, '"')) {
        out->kind = JSONB_STRING;
        TRY(parse_string(p));
    } else if (take_word(p, "true")) {
        out->kind = JSONB_TRUE;
    } else if (take_word(p, "false")) {
        out->kind = JSONB_FALSE;
    } else if (!take_word(p, "null")) {
        out->kind = JSONB_NUMBER;
        TRY(parse_number(p));
    }
    out->size = (uint32_t)(scalars->size - out->offset);
    return UPW_OK;
}

static upw_status parse_value(json_parser *p, unsigned depth, uint32_t *container_size);

/* After the opening bracket. */
static upw_status parse_container(json_parser *p, unsigned depth, json_node *out) {
    if (depth == UPW_MAX_JSON_NESTING)
        return FAIL(p->err, UPW_LIMIT, "JSON nests at most %d deep", UPW_MAX_JSON_NESTING);
    bool is_object = out->kind == JSONB_OBJECT;
    char closing = is_object ? '}' : ']';
    out->size = 4;
    skip_space(p);
    if (take(p, closing)) return UPW_OK;
    do {
        if (is_object) {
            skip_space(p);
            if (p->at == p->end || *p->at != '"')
                return refuse(p, "expected a key in double quotes");
            TRY(parse_value(p, depth + 1, &out->size));
            if (!take(p, ':')) return refuse(p, "expected ':'");
        }
        TRY(parse_value(p, depth + 1, &out->size));
        out->count++;
    } while (take(p, ','));
    if (take(p, closing)) return UPW_OK;
    return refuse(p, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
}

/* Takes a value with the spaces around it, and adds its entry and payload to the size. */
static upw_status parse_value(json_parser *p, unsigned depth, uint32_t *container_size) {
    jsonb_coder *c = p->coder;
    size_t place = c->nodes.count;
    json_node n = {JSONB_NULL};
    TRY(VEC_PUSH(c->nodes, n, p->err));
    if (++p->values % VALUES_BETWEEN_CHECKS == 0) TRY(interrupt_check(p->err));
    skip_space(p);
    n.kind = take(p, '[') ? JSONB_ARRAY : take(p, '{') ? JSONB_OBJECT : JSONB_NULL;
    TRY(n.kind == JSONB_NULL ? parse_scalar(p, &n) : parse_container(p, depth, &n));
    /* The document is at least this large, so no size that is summed here overflows. */
    TRY(jsonb_check_size(c->scalars.size + 4 * c->nodes.count, p->err));
    n.end = (uint32_t)c->nodes.count;
    c->nodes.at[place] = n;
    *container_size += 4 + n.size;
    skip_space(p);
    return UPW_OK;
}

/* ---- The second pass ---- */

static slice scalar_payload(const jsonb_coder *c, const json_node *n) {
    return slice_of(c->scalars.data + n->offset, n->size);
}

static int compare_keys(const void *left, const void *right) {
    return slice_compare(((const keyed *)left)->key, ((const keyed *)right)->key);
}

static upw_status sort_members(keyed *members, size_t count, upw_error *err) {
    if (count > 1) qsort(members, count, sizeof *members, compare_keys);
    for (size_t i = 1; i < count; i++) {
        slice key = members[i].key;
        if (!slice_equal(members[i - 1].key, key)) continue;
        key.size = MIN(key.size, SHOWN_KEY_BYTES);
        while (!utf8_is_valid(key)) key.size--;
        return FAIL(err, UPW_INVALID, "invalid JSON: an object has the key \"%.*s\" twice",
                    (int)key.size, (const char *)key.data);
    }
    return UPW_OK;
}

/* Writes a node's payload. `members` has room for one for each node within it. */
static upw_status lay_out(const jsonb_coder *c, const json_node *n, keyed *members, uint8_t *to,
                          upw_error *err) {
    if (n->kind < JSONB_ARRAY) {
        memcpy(to, scalar_payload(c, n).data, n->size);
        return UPW_OK;
    }
    size_t count = n->count, keys = n->kind == JSONB_OBJECT ? count : 0;
    const json_node *next = n + 1;
    for (size_t i = 0; i < count; i++) {
        if (keys) members[i].key = scalar_payload(c, next++);
        members[i].value = next;
        next = &c->nodes.at[next->end];
    }
    TRY(sort_members(members, keys, err));
    to = jsonb_put_word(
        to, n->count | (n->kind == JSONB_OBJECT ? JSONB_OBJECT_HEADER : JSONB_ARRAY_HEADER));
    for (size_t i = 0; i < keys; i++)
        to = jsonb_put_word(to, jsonb_entry(JSONB_STRING, members[i].key.size));
    for (size_t i = 0; i < count; i++)
        to = jsonb_put_word(to, jsonb_entry(members[i].value->kind, members[i].value->size));
    for (size_t i = 0; i < keys; i++) to = mempcpy(to, members[i].key.data, members[i].key.size);
    for (size_t i = 0; i < count; i++) {
        if ((i + 1) % VALUES_BETWEEN_CHECKS == 0) TRY(interrupt_check(err));
        TRY(lay_out(c, members[i].value, members + count, to, err));
        to += members[i].value->size;
    }
    return UPW_OK;
}

static upw_status make_document(jsonb_coder *c, upw_error *err) {
    const json_node *root = c->nodes.at;
    if (root->kind < JSONB_ARRAY)
        return jsonb_append_value((jsonb_value){root->kind, scalar_payload(c, root)}, &c->document,
                                  err);
    TRY(jsonb_check_size(root->size, err));
    TRY(VEC_RESERVE(c->members, c->nodes.count, err));
    TRY(bytes_reserve(&c->document, root->size, err));
    c->document.size = root->size;
    return lay_out(c, root, c->members.at, c->document.data, err);
}

upw_status jsonb_parse(jsonb_coder *c, slice text, slice *document, upw_error *err) {
    if (!text.size) return FAIL(err, UPW_INVALID, "invalid JSON: the text is empty");
    if (!utf8_is_valid(text)) return FAIL(err, UPW_INVALID, "invalid JSON: it is not UTF-8");
    json_parser p = {c, text.data, text.data, text.data + text.size, err};
    c->nodes.count = c->scalars.size = c->document.size = 0;
    TRY(bytes_reserve(&c->scalars, 1, err)); /* So that an empty payload has an address. */
    TRY(parse_value(&p, 0, &(uint32_t){0}));
    if (p.at < p.end) return refuse(&p, "more text after the value");
    TRY(make_document(c, err));
    *document = bytes_slice(&c->document);
    return UPW_OK;
}

/* ---- Bytes that may not be JSON text ---- */

upw_status jsonb_accept(jsonb_coder *c, slice given, slice *document, upw_error *err) {
    if (!jsonb_is_framed(given)) return jsonb_parse(c, given, document, err);
    slice unused; /* Printing visits every part. */
    upw_status rc = jsonb_text_of_stored(c, given, &unused, err);
    *document = given;
    if (rc != UPW_CORRUPT) return rc;
    if (err) err->code = UPW_INVALID;
    return UPW_INVALID;
}

static upw_status spell_in_hexadecimal(slice raw, bytes *to, upw_error *err) {
    TRY(bytes_reserve(to, 2 * raw.size, err));
    for (size_t i = 0; i < raw.size; i++) {
        to->data[to->size++] = (uint8_t) "0123456789ABCDEF"[raw.data[i] >> 4];
        to->data[to->size++] = (uint8_t) "0123456789ABCDEF"[raw.data[i] & 15];
    }
    return UPW_OK;
}

upw_status jsonb_mend(jsonb_coder *c, slice stored, slice *document, upw_error *err) {
    /* Mending also runs while a commit is being made, where nothing may be interrupted. */
    upw_interrupt callers = interrupt_swap((upw_interrupt){0});
    upw_status rc = jsonb_parse(c, stored, document, NULL);
    interrupt_swap(callers);
    if (rc == UPW_OK) return UPW_OK;
    if (rc == UPW_NO_MEMORY) return FAIL_MEMORY(err);
    c->scalars.size = c->document.size = 0;
    if (!utf8_is_valid(stored)) {
        TRY(spell_in_hexadecimal(stored, &c->scalars, err));
        stored = bytes_slice(&c->scalars);
    }
    TRY(jsonb_append_value((jsonb_value){JSONB_STRING, stored}, &c->document, err));
    *document = bytes_slice(&c->document);
    return UPW_OK;
}
