/* Layout, little-endian and without alignment:
 *
 *   header  u32 type, rows of a block; u64 rows
 *   zones   one stored_zone for each block
 *
 * Long text is cut short. A least value that is cut is still a lower bound; a greatest value that
 * is cut stands for everything that starts with it. */
#include "index/scalar/zone_map.h"

#include "base/interrupt.h"
#include "expr/ranges.h"

enum { HEADER_BYTES = 16, BOUND_BYTES = 30, READ_ROWS = 1024 };
enum { HAS_NULLS = 1, HAS_VALUES = 2, GREATEST_IS_CUT = 4 };

/* The first bytes of a text, or an ordinal in 16 bytes. */
typedef struct stored_bound {
    uint8_t size, bytes[BOUND_BYTES];
} stored_bound;

typedef struct stored_zone {
    uint8_t flags, unused;
    stored_bound least, greatest;
} stored_zone;
_Static_assert(sizeof(stored_zone) == 64, "zones are stored as they lie in memory");

static size_t count_blocks(size_t rows) {
    return rows / ZONE_ROWS + (rows % ZONE_ROWS != 0);
}

size_t zone_map_size(size_t rows) {
    return HEADER_BYTES + count_blocks(rows) * sizeof(stored_zone);
}

static void store_bound(bool by_bytes, const datum *key, stored_bound *bound) {
    slice whole = by_bytes ? key->text : slice_of(&key->exact, sizeof key->exact);
    bound->size = (uint8_t)MIN(whole.size, BOUND_BYTES);
    memcpy(bound->bytes, whole.data, bound->size);
}

static datum load_bound(bool by_bytes, const stored_bound *bound) {
    datum key = {.text = slice_of(bound->bytes, MIN(bound->size, BOUND_BYTES))};
    if (!by_bytes) memcpy(&key.exact, bound->bytes, sizeof key.exact);
    return key;
}

static stored_zone summarise(const array *block) {
    bool by_bytes = keys_are_bytes(block->type), seen = false;
    datum keys[READ_ROWS], least = {0}, greatest = {0};
    for (size_t done = 0; done < block->length; done += READ_ROWS) {
        size_t count = MIN(READ_ROWS, block->length - done);
        sort_keys_load(block, done, count, keys);
        for (size_t i = 0; i < count; i++) {
            if (array_is_null(block, done + i)) continue;
            if (!seen || sort_key_compare(by_bytes, &keys[i], &least) < 0) least = keys[i];
            if (!seen || sort_key_compare(by_bytes, &keys[i], &greatest) > 0) greatest = keys[i];
            seen = true;
        }
    }
    stored_zone zone = {.flags = block->null_count ? HAS_NULLS : 0};
    if (!seen) return zone;
    zone.flags |= HAS_VALUES | (by_bytes && greatest.text.size > BOUND_BYTES ? GREATEST_IS_CUT : 0);
    store_bound(by_bytes, &least, &zone.least);
    store_bound(by_bytes, &greatest, &zone.greatest);
    return zone;
}

/* Extends a zone over the rows of another. */
static void widen(bool by_bytes, stored_zone *zone, stored_zone other) {
    if (zone->flags & other.flags & HAS_VALUES) {
        datum least[] = {load_bound(by_bytes, &zone->least), load_bound(by_bytes, &other.least)};
        datum most[] = {load_bound(by_bytes, &zone->greatest),
                        load_bound(by_bytes, &other.greatest)};
        if (sort_key_compare(by_bytes, &least[1], &least[0]) < 0) zone->least = other.least;
        int order = sort_key_compare(by_bytes, &most[1], &most[0]);
        if (order < 0) other.flags &= (uint8_t)~GREATEST_IS_CUT;
        if (order > 0) {
            zone->greatest = other.greatest;
            zone->flags &= (uint8_t)~GREATEST_IS_CUT;
        }
    } else if (other.flags & HAS_VALUES) {
        zone->least = other.least;
        zone->greatest = other.greatest;
    }
    zone->flags |= other.flags;
}

/* Reads a page at a time, since a block of long values may not fit one array. */
static upw_status write_zones(column *c, stored_zone *zones, upw_error *err) {
    memset(zones, 0, count_blocks(c->rows) * sizeof *zones);
    for (size_t row = 0; row < c->rows;) {
        array *run;
        if (row) TRY(interrupt_check(err));
        TRY(column_read(c, row, MIN(c->rows - row, ZONE_ROWS - row % ZONE_ROWS), &run, err));
        widen(keys_are_bytes(run->type), &zones[row / ZONE_ROWS], summarise(run));
        row += run->length;
        array_unref(run);
    }
    return UPW_OK;
}

upw_status zone_map_build(column *c, buffer **out, upw_error *err) {
    if (!type_has_keys(c->field->type))
        return FAIL(err, UPW_UNSUPPORTED, "a zone map cannot hold values of %s",
                    field_type_name(c->field).text);
    buffer *stored;
    TRY(buffer_new(zone_map_size(c->rows), &stored, err));
    store_u32(stored->data, c->field->type);
    store_u32(stored->data + 4, ZONE_ROWS);
    store_u64(stored->data + 8, c->rows);
    upw_status rc = write_zones(c, (stored_zone *)(stored->data + HEADER_BYTES), err);
    if (rc == UPW_OK)
        *out = stored;
    else
        buffer_unref(stored);
    return rc;
}

upw_status zone_map_open(slice stored, const field *f, size_t rows, zone_map *out, upw_error *err) {
    size_t blocks = count_blocks(rows);
    if (!type_has_keys(f->type) || stored.size != zone_map_size(rows) ||
        load_u32(stored.data) != f->type || load_u32(stored.data + 4) != ZONE_ROWS ||
        load_u64(stored.data + 8) != rows)
        return FAIL(err, UPW_CORRUPT, "the zone map is not one of %zu rows of %s", rows,
                    field_type_name(f).text);
    *out = (zone_map){f->type, rows, blocks, stored.data + HEADER_BYTES};
    return UPW_OK;
}

static bool may_pass(const stored_zone *zone, const column_ranges *ranges, bool by_bytes) {
    if (zone->flags & HAS_NULLS && ranges->nulls) return true;
    if (!(zone->flags & HAS_VALUES)) return false;
    datum least = load_bound(by_bytes, &zone->least);
    datum greatest = load_bound(by_bytes, &zone->greatest);

    size_t first = 0; /* The first range that ends after the least value. */
    for (size_t high = ranges->count; first < high;) {
        size_t middle = first + (high - first) / 2;
        if (cut_precedes(by_bytes, &ranges->at[middle].high, &least))
            first = middle + 1;
        else
            high = middle;
    }
    if (first == ranges->count) return false;
    cut low = ranges->at[first].low;
    if (by_bytes && zone->flags & GREATEST_IS_CUT && low.side != CUT_FIRST) {
        low.key.text.size = MIN(low.key.text.size, BOUND_BYTES);
        low.side = CUT_BEFORE;
    }
    return cut_precedes(by_bytes, &low, &greatest);
}

bool zone_may_pass(const zone_map *map, size_t block, const column_ranges *ranges) {
    return may_pass((const stored_zone *)map->zones + block, ranges, keys_are_bytes(map->type));
}

upw_status zone_map_check(const zone_map *map, column *values, upw_error *err) {
    if (values->rows != map->rows || values->field->type != map->type)
        return FAIL(err, UPW_CORRUPT, "the zone map is not that of its column");
    stored_zone *zones;
    TRY(ALLOC(zones, map->blocks, err));
    upw_status rc = write_zones(values, zones, err);
    for (size_t i = 0; i < map->blocks && rc == UPW_OK; i++)
        if (memcmp(&zones[i], map->zones + i * sizeof *zones, sizeof *zones) != 0)
            rc = FAIL(err, UPW_CORRUPT, "the zone map has the wrong bounds for block %zu", i);
    mem_free(zones);
    return rc;
}
