#include "catalog/settings.h"

#include <errno.h>
#include <stdlib.h>

typedef enum { NUMBER, SPEED_ONLY, DURABILITY, DURABLE_WRITE, ENABLE_MEMTABLE } setting_kind;

static const struct {
    const char *key;
    setting_kind kind;
    size_t offset;
} known[] = {
    {"durable_write", DURABLE_WRITE},
    {"durability", DURABILITY}, /* After durable_write, which it overrides. */
    {"enable_memtable", ENABLE_MEMTABLE},
    {"max_memtable_size", NUMBER, offsetof(writer_settings, memtable_bytes)},
    {"max_memtable_rows", NUMBER, offsetof(writer_settings, memtable_rows)},
    {"max_memtable_batches", NUMBER, offsetof(writer_settings, memtable_batches)},
    {"max_memtable_age_ms", NUMBER, offsetof(writer_settings, memtable_age_ms)},
    {"max_unflushed_memtable_bytes", NUMBER, offsetof(writer_settings, unflushed_bytes)},
    {"max_retained_bytes", NUMBER, offsetof(writer_settings, retained_bytes)},
    /* These tune parts of LanceDB's writer that ours does without. */
    {"max_wal_buffer_size", SPEED_ONLY},
    {"max_wal_flush_interval_ms", SPEED_ONLY},
    {"manifest_scan_batch_size", SPEED_ONLY},
    {"backpressure_log_interval_ms", SPEED_ONLY},
    {"stats_log_interval_ms", SPEED_ONLY},
};

static bool parse_number(const char *text, uint64_t *out) {
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}

/* Returns what the value should have been, or NULL. */
static const char *apply(size_t which, const char *value, writer_settings *out) {
    setting_kind kind = known[which].kind;
    if (kind == NUMBER || kind == SPEED_ONLY) {
        uint64_t number;
        if (!parse_number(value, &number)) return "a whole number";
        if (kind == SPEED_ONLY) return NULL;
        if (number == 0) return "above 0";
        store_u64((uint8_t *)out + known[which].offset, number);
    } else if (kind == DURABILITY) {
        if (strcmp(value, "sync") == 0)
            out->durability = UPW_DURABILITY_SYNC;
        else if (strcmp(value, "os") == 0)
            out->durability = UPW_DURABILITY_OS;
        else if (strcmp(value, "async") == 0)
            out->durability = UPW_DURABILITY_ASYNC;
        else
            return "sync, os or async";
    } else {
        bool on = strcmp(value, "true") == 0;
        if (!on && strcmp(value, "false") != 0) return "true or false";
        if (kind == ENABLE_MEMTABLE)
            out->wal_only = !on;
        else if (!on)
            out->durability = UPW_DURABILITY_ASYNC;
    }
    return NULL;
}

static upw_status refuse_unknown(const setting *settings, size_t count, upw_error *err) {
    for (size_t i = 0; i < count; i++) {
        size_t k = 0;
        while (k < COUNT_OF(known) && strcmp(known[k].key, settings[i].key) != 0) k++;
        if (k < COUNT_OF(known)) continue;
        error_set(err, UPW_INVALID, "unknown writer default '%s'; the keys are", settings[i].key);
        for (k = 0; k < COUNT_OF(known); k++)
            error_append(err, "%s %s", k ? "," : "", known[k].key);
        return UPW_INVALID;
    }
    return UPW_OK;
}

upw_status writer_settings_parse(const setting *settings, size_t count, bool strict,
                                 writer_settings *out, upw_error *err) {
    *out = (writer_settings){
        .durability = UPW_DURABILITY_SYNC,
        .memtable_bytes = 32 << 20,
        .memtable_rows = 1 << 20,
        .memtable_batches = 8000, /* Bounds the WAL's files, and the time to replay them. */
        .memtable_age_ms = 60000,
    };
    if (strict) TRY(refuse_unknown(settings, count, err));
    for (size_t k = 0; k < COUNT_OF(known); k++) {
        const char *value = settings_get(settings, count, known[k].key);
        const char *wanted = value ? apply(k, value, out) : NULL;
        if (wanted && strict)
            return FAIL(err, UPW_INVALID, "writer default %s must be %s, not '%s'", known[k].key,
                        wanted, value);
    }
    return UPW_OK;
}
