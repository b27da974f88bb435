/* Digests, and bytes as hexadecimal or base64 text. GLib computes the digests and base64. */
#include <stdio.h>

#include "base/glib.h"
#include "expr/convert.h"
#include "expr/functions.h"

enum { MAX_DIGEST_BYTES = 64 };

static slice block_at(slice text, size_t at) {
    return slice_of(text.data + at, MIN(text.size - at, TEXT_BLOCK_BYTES));
}

static upw_status bind_with_glib(binder *b, row_function *row, int64_t option, type_id result,
                                 term *argument, term **out) {
    const glib *g;
    TRY(glib_load(&g, b->err));
    return bind_call_with(b, row, option, g, plain_type(result), &argument, 1, out);
}

/* ---- Encodings ---- */

static upw_status encode_hex(call *c) {
    slice from = c->args[0].text;
    uint8_t *to;
    TRY(call_room(c, 2 * from.size, &to));
    for (size_t i = 0; i < from.size && !eval_stops(c->run, 1); i++) {
        to[2 * i] = (uint8_t) "0123456789abcdef"[from.data[i] >> 4];
        to[2 * i + 1] = (uint8_t) "0123456789abcdef"[from.data[i] & 15];
    }
    c->result->text = slice_of(to, 2 * from.size);
    return UPW_OK;
}

static upw_status refuse_encoded(call *c, const char *encoding) {
    slice text = c->args[0].text;
    return FAIL(c->err, UPW_INVALID, "'%.*s' is not %s", quoted_size(text), (const char *)text.data,
                encoding);
}

static upw_status decode_hex(call *c) {
    slice from = c->args[0].text;
    uint8_t *to;
    TRY(call_room(c, from.size / 2, &to));
    for (size_t at = 0; at < from.size; at += TEXT_BLOCK_BYTES) {
        if (!text_to_bytes(block_at(from, at), to + at / 2))
            return refuse_encoded(c, "hexadecimal");
        TRY(eval_spend(c->run, block_at(from, at).size));
    }
    c->result->text = slice_of(to, from.size / 2);
    return UPW_OK;
}

/* The option says whether to keep the padding. */
static upw_status encode_base64(call *c) {
    const glib *g = c->term->call.state;
    slice from = c->args[0].text;
    uint8_t *to;
    size_t size = 0;
    int state = 0, saved = 0;
    TRY(call_room(c, (from.size / 3 + 2) * 4 + 1, &to));
    for (size_t at = 0; at < from.size; at += TEXT_BLOCK_BYTES) {
        slice block = block_at(from, at);
        size += g->base64_encode_step(block.data, block.size, 0, (char *)to + size, &state, &saved);
        TRY(eval_spend(c->run, block.size));
    }
    size += g->base64_encode_close(0, (char *)to + size, &state, &saved);
    while (!c->term->call.option && size && to[size - 1] == '=') size--;
    c->result->text = slice_of(to, size);
    return UPW_OK;
}

static bool is_base64_digit(uint8_t c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '/' && c <= '9') || c == '+';
}

/* With or without padding. GLib would skip characters that do not belong, so they are checked. */
static upw_status decode_base64(call *c) {
    const glib *g = c->term->call.state;
    slice from = c->args[0].text;
    for (int pad = 0; pad < 2 && from.size && from.data[from.size - 1] == '='; pad++) from.size--;
    if (from.size % 4 == 1) return refuse_encoded(c, "base64");
    uint8_t *to;
    size_t size = 0;
    int state = 0;
    unsigned saved = 0;
    TRY(call_room(c, from.size / 4 * 3 + 6, &to));
    for (size_t at = 0; at < from.size; at += TEXT_BLOCK_BYTES) {
        slice block = block_at(from, at);
        for (size_t i = 0; i < block.size; i++)
            if (!is_base64_digit(block.data[i])) return refuse_encoded(c, "base64");
        size +=
            g->base64_decode_step((const char *)block.data, block.size, to + size, &state, &saved);
        TRY(eval_spend(c->run, block.size));
    }
    if (from.size % 4)
        size += g->base64_decode_step("==", 4 - from.size % 4, to + size, &state, &saved);
    c->result->text = slice_of(to, size);
    return UPW_OK;
}

static upw_status bind_encoding(binder *b, const sql_function *f, term **args, size_t count,
                                term **out) {
    char *name;
    TRY(constant_name(b, args[count - 1], "the encoding", &name));
    bool encodes = f->result == TYPE_STRING, padded = strcmp(name, "base64pad") == 0;
    if (strcmp(name, "hex") == 0)
        return bind_call(b, encodes ? encode_hex : decode_hex, 0, plain_type(f->result), args, 1,
                         out);
    if (!padded && strcmp(name, "base64") != 0)
        return REFUSE(b, "the encodings are 'hex', 'base64' and 'base64pad'");
    return bind_with_glib(b, encodes ? encode_base64 : decode_base64, padded, f->result, args[0],
                          out);
}

/* A negative number is written as its 64 bits. */
static upw_status to_hex(call *c) {
    char text[NUMBER_TEXT_BYTES];
    snprintf(text, sizeof text, "%llx", (unsigned long long)c->args[0].exact);
    return keep_text(c, slice_of_text(text), c->result);
}

/* ---- Digests ---- */

static upw_status digest(call *c) {
    const glib *g = c->term->call.state;
    slice from = c->args[0].text;
    uint8_t *to;
    size_t size = MAX_DIGEST_BYTES;
    TRY(call_room(c, size, &to));
    glib_checksum *sum = g->checksum_new((int)c->term->call.option);
    for (size_t at = 0; at < from.size; at += TEXT_BLOCK_BYTES) {
        slice block = block_at(from, at);
        g->checksum_update(sum, block.data, (ptrdiff_t)block.size);
        if (eval_stops(c->run, block.size)) break;
    }
    g->checksum_get_digest(sum, to, &size);
    g->checksum_free(sum);
    c->result->text = slice_of(to, size);
    return UPW_OK;
}

/* digest(x, 'md5') gives bytes, as sha256(x) does. Only md5(x) gives text. */
static upw_status bind_digest(binder *b, const sql_function *f, term **args, size_t count,
                              term **out) {
    static const char *const names[] = {[GLIB_MD5] = "md5",
                                        [GLIB_SHA1] = "sha1",
                                        [GLIB_SHA256] = "sha256",
                                        [GLIB_SHA384] = "sha384",
                                        [GLIB_SHA512] = "sha512"};
    char *given = NULL;
    if (count == 2) TRY(constant_name(b, args[1], "the digest's name", &given));
    size_t kind = 0;
    while (kind < COUNT_OF(names) && strcmp(given ? given : f->name, names[kind]) != 0) kind++;
    if (kind == COUNT_OF(names))
        return REFUSE(b, "the digests are 'md5', 'sha1', 'sha256', 'sha384' and 'sha512'");
    TRY(bind_with_glib(b, digest, (int64_t)kind, TYPE_BINARY, args[0], out));
    if (f->result != TYPE_STRING) return UPW_OK;
    term *sum = *out;
    return bind_call(b, encode_hex, 0, plain_type(TYPE_STRING), &sum, 1, out);
}

const sql_function encoding_functions[] = {
    {"encode", "bt", TYPE_STRING, .bind = bind_encoding},
    {"decode", "tt", TYPE_BINARY, .bind = bind_encoding},
    {"to_hex", "i", TYPE_STRING, to_hex},
    {"md5", "b", TYPE_STRING, .bind = bind_digest},
    {"sha256", "b", .bind = bind_digest},
    {"sha384", "b", .bind = bind_digest},
    {"sha512", "b", .bind = bind_digest},
    {"digest", "bt", .bind = bind_digest},
    {0},
};
