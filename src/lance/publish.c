#include "lance/publish.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

static const uint8_t seal_prefix[] = {0x82, 0xd3, 0x0e, 23, 'u', 'p', 'w', 'e', 'l', 'l'};
enum { MARKS_AT = sizeof seal_prefix, NONCE_AT = MARKS_AT + 1, HASH_AT = NONCE_AT + 8 };
_Static_assert(HASH_AT + 8 == SEAL_BYTES, "the seal ends with its hash");

enum { PUT_ATTEMPTS = 3 };

static uint64_t hash_around(slice file, size_t position) {
    size_t end = position + SEAL_BYTES;
    return hash_bytes(file.data + end, file.size - end,
                      hash_bytes(file.data, position + HASH_AT, 0));
}

upw_status seal_begin(bytes *file, env *e, bool synced, upw_error *err) {
    uint8_t seal[SEAL_BYTES] = {[MARKS_AT] = SEAL_PRESENT | (synced ? SEAL_SYNCED : 0)};
    memcpy(seal, seal_prefix, sizeof seal_prefix);
    store_u64(seal + NONCE_AT, e->random(e));
    return bytes_append(file, seal, sizeof seal, err);
}

void seal_finish(bytes *file, size_t position) {
    store_u64(file->data + position + HASH_AT, hash_around(bytes_slice(file), position));
}

/* Say that a bit flips in the seal's length. If the seal were then taken for an unknown field,
 * protobuf would skip it and some real fields with it, and no checksum would be verified. So a
 * prefix with up to two wrong bytes counts as a seal, and fails its checksum. */
static bool resembles_seal(slice message) {
    size_t matches = 0;
    for (size_t i = 0; i < MIN(message.size, sizeof seal_prefix); i++)
        matches += message.data[i] == seal_prefix[i];
    return matches >= sizeof seal_prefix - 2;
}

upw_status seal_open(slice file, slice *message, unsigned *marks, upw_error *err) {
    *marks = 0;
    if (!resembles_seal(*message)) return UPW_OK;
    if (message->size < SEAL_BYTES ||
        load_u64(message->data + HASH_AT) != hash_around(file, (size_t)(message->data - file.data)))
        return FAIL(err, UPW_CORRUPT, "it fails its checksum");
    *marks = message->data[MARKS_AT];
    *message = slice_of(message->data + SEAL_BYTES, message->size - SEAL_BYTES);
    return UPW_OK;
}

/* UPW_OK if the stored file is this one, and UPW_CONFLICT if it is another. */
static upw_status compare_stored(store *st, const char *path, slice file, upw_error *err) {
    buffer *stored;
    TRY(store_get(st, path, &stored, err));
    bool same = slice_equal(buffer_slice(stored), file);
    buffer_unref(stored);
    return same ? UPW_OK : FAIL(err, UPW_CONFLICT, "another writer published %s first", path);
}

upw_status publish_sealed(store *st, const char *path, slice file, bool sync, upw_error *err) {
    bool in_doubt = false; /* A put of ours may have landed, or may still. */
    for (int attempt = 0; attempt < PUT_ATTEMPTS; attempt++) {
        upw_status put = store_put(st, path, &file, 1, PUT_IF_ABSENT | (sync ? PUT_SYNC : 0), err);
        if (put == UPW_OK) return UPW_OK;
        in_doubt |= put == UPW_OUTCOME_UNKNOWN;
        if (!in_doubt && put != UPW_EXISTS) return put;
        /* Even UPW_EXISTS may be the work of a store that repeated our own request. */
        upw_status rc = compare_stored(st, path, file, err);
        if (rc == UPW_CONFLICT) return rc;
        if (rc == UPW_OK && (!sync || store_sync(st, &path, 1, err) == UPW_OK)) return UPW_OK;
        if (put == UPW_EXISTS && !in_doubt && rc == UPW_NOT_FOUND)
            return FAIL(err, UPW_CONFLICT, "%s was published and removed by others", path);
        in_doubt = true;
        if (put == UPW_EXISTS && rc == UPW_NOT_FOUND) break;
    }
    if (err) err->code = UPW_OUTCOME_UNKNOWN;
    error_prefix(err, "%s may or may not have been published", path);
    return UPW_OUTCOME_UNKNOWN;
}

size_t read_decimal(slice text, uint64_t *value) {
    size_t used = 0;
    for (*value = 0; used < text.size && text.data[used] >= '0' && text.data[used] <= '9'; used++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text.data[used] - '0', value))
            return 0;
    return used;
}

bool is_decimal(const char *text, uint64_t *value) {
    return text && *text && read_decimal(slice_of_text(text), value) == strlen(text);
}

static int compare_numbers(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

size_t sort_distinct(uint64_t *numbers, size_t count) {
    if (count == 0) return 0;
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (numbers[i] != numbers[kept - 1]) numbers[kept++] = numbers[i];
    return kept;
}

upw_status hint_read(store *st, const char *path, uint64_t *version, upw_error *err) {
    *version = 0;
    buffer *hint;
    upw_status rc = store_get(st, path, &hint, err);
    if (rc != UPW_OK) return rc == UPW_NOT_FOUND ? UPW_OK : rc;
    size_t at = 0;
    while (at < hint->size && !read_decimal(slice_of(hint->data + at, 1), version)) at++;
    if (!read_decimal(slice_of(hint->data + at, hint->size - at), version)) *version = 0;
    buffer_unref(hint);
    return UPW_OK;
}

upw_status hint_put(store *st, const char *path, uint64_t version, unsigned flags, upw_error *err) {
    char text[40];
    slice hint =
        slice_of(text, (size_t)snprintf(text, sizeof text, "{\"version\":%" PRIu64 "}", version));
    return store_put(st, path, &hint, 1, flags, err);
}

void hint_write(store *st, const char *path, uint64_t version) {
    (void)!hint_put(st, path, version, 0, NULL);
}
