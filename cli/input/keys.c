#include "input/keys.h"

#include <xxhash.h>

#include "input/names.h"

enum { FIRST_SLOTS = 64, BLOCK_ROWS = 32 };

static size_t key_fields(const upw_schema *schema, const upw_field *out[UPW_MAX_KEY_COLUMNS]) {
    const upw_field *root = upw_schema_root(schema);
    size_t count = 0;
    for (size_t i = 0; i < upw_field_child_count(root) && count < UPW_MAX_KEY_COLUMNS; i++) {
        const upw_field *field = upw_field_child(root, i);
        int32_t position = upw_field_key_position(field);
        if (position == 0) continue;
        size_t at = count++;
        for (; at && upw_field_key_position(out[at - 1]) > position; at--) out[at] = out[at - 1];
        out[at] = field;
    }
    return count;
}

bool has_key(const upw_schema *schema) {
    const upw_field *fields[UPW_MAX_KEY_COLUMNS];
    return key_fields(schema, fields) > 0;
}

upw_status key_schema(const upw_schema *schema, upw_schema **out, upw_error *err) {
    const upw_field *fields[UPW_MAX_KEY_COLUMNS];
    size_t count = key_fields(schema, fields);
    if (count) return upw_schema_of(fields, count, out, err);
    return INVALID(err, "the table has no primary key; use --where, or declare one with `upwell "
                        "enable TABLE --key COL`");
}

/* Never 0. */
static uint64_t hash_key(const upw_array *const *columns, size_t count, size_t row) {
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        upw_value v = upw_array_value(columns[i], row);
        if (v.kind == UPW_TEXT || v.kind == UPW_BYTES)
            hash = XXH3_64bits_withSeed(v.as.bytes.data, v.as.bytes.size, hash);
        else
            hash = XXH3_64bits_withSeed(&v.as.integer, sizeof v.as.integer, hash);
    }
    return hash ? hash : 1;
}

/* The slot that holds the hash, or the empty one where it belongs. */
static uint64_t *find_slot(const repeats *r, uint64_t hash) {
    size_t at = hash & (r->capacity - 1);
    while (r->slots[at] && r->slots[at] != hash) at = (at + 1) & (r->capacity - 1);
    return &r->slots[at];
}

static bool is_full(const repeats *r) {
    return r->used >= r->capacity / 4 * 3;
}

static void grow_if_allowed(repeats *r) {
    uint64_t *old = r->slots;
    size_t count = r->capacity;
    if (count && 2 * count * sizeof *old > r->max_bytes) return;
    r->capacity = count ? 2 * count : FIRST_SLOTS;
    r->slots = allocate(r->capacity, sizeof *r->slots);
    for (size_t i = 0; i < count; i++)
        if (old[i]) *find_slot(r, old[i]) = old[i];
    free(old);
}

static void add_hash(repeats *r, uint64_t hash, uint64_t line) {
    if (is_full(r)) grow_if_allowed(r);
    uint64_t *slot = find_slot(r, hash);
    if (*slot) {
        if (r->count < TOLD_REPEATS) r->first_lines[r->count] = line;
        r->count++;
    } else if (is_full(r)) {
        r->incomplete = true;
    } else {
        *slot = hash;
        r->used++;
    }
}

void repeats_add(repeats *r, const upw_schema *schema, const upw_batch *rows,
                 const uint64_t *lines) {
    const upw_field *fields[UPW_MAX_KEY_COLUMNS], *given = upw_schema_root(upw_batch_schema(rows));
    const upw_array *columns[UPW_MAX_KEY_COLUMNS];
    size_t count = key_fields(schema, fields), total = upw_batch_rows(rows);
    for (size_t i = 0; i < count; i++) {
        columns[i] = upw_batch_column(rows, find_column(given, span_of(upw_field_name(fields[i]))));
        r->incomplete |= !columns[i];
        if (!columns[i]) return;
    }
    if (!r->slots) grow_if_allowed(r);
    /* The slots outgrow the cache, so those of a block of rows are fetched side by side. */
    for (size_t start = 0; start < total; start += BLOCK_ROWS) {
        uint64_t hashes[BLOCK_ROWS];
        size_t size = MIN(total - start, BLOCK_ROWS);
        for (size_t i = 0; i < size; i++) {
            hashes[i] = hash_key(columns, count, start + i);
            __builtin_prefetch(&r->slots[hashes[i] & (r->capacity - 1)]);
        }
        for (size_t i = 0; i < size; i++) add_hash(r, hashes[i], lines ? lines[start + i] : 0);
    }
}

void repeats_free(repeats *r) {
    free(r->slots);
    *r = (repeats){0};
}

upw_status count_live_keys(upw_table *table, const upw_schema *schema, const upw_batch *keys,
                           uint64_t *out, upw_error *err) {
    const upw_field *fields[UPW_MAX_KEY_COLUMNS];
    const char *names[UPW_MAX_KEY_COLUMNS];
    upw_get_options options = {sizeof options, .select = names,
                               .select_count = key_fields(schema, fields)};
    for (size_t i = 0; i < options.select_count; i++) names[i] = upw_field_name(fields[i]);
    upw_batch *live;
    TRY(upw_get_many(table, keys, &options, &live, NULL, err));
    repeats seen = {SIZE_MAX};
    repeats_add(&seen, schema, live, NULL);
    *out = upw_batch_rows(live) - seen.count;
    repeats_free(&seen);
    upw_batch_free(live);
    return UPW_OK;
}
