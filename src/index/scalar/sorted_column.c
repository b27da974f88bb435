/* Keys are sorted one 64-bit digit at a time, from the most significant: a stable radix sort on the
 * first, then on the next within each group that ties. A digit of text is 7 bytes and how many
 * bytes are left, up to 8, which orders a text before the longer ones that it begins. */
#include "index/scalar/sorted_column.h"

#include "base/interrupt.h"

enum { READ_ROWS = 1024, FEW_ENTRIES = 48, TEXT_DIGIT_BYTES = 7, ENTRY_COST = 128 };

/* Entries that tie on their first `depth` digits. */
typedef struct group {
    uint32_t start, count;
    size_t depth;
} group;

typedef struct radix_sorter {
    sorted_column *column;
    bool by_bytes;
    sort_entry *spare;
    VEC(group) pending; /* In place of recursion, which long texts would make deep. */
} radix_sorter;

static void insertion_sort(sort_entry *entries, size_t count) {
    for (size_t i = 1; i < count; i++) {
        sort_entry moved = entries[i];
        size_t at = i;
        for (; at > 0 && entries[at - 1].digit > moved.digit; at--) entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

static void sort_on_byte(const sort_entry *from, sort_entry *to, size_t count, unsigned shift) {
    uint32_t places[256] = {0};
    for (size_t i = 0; i < count; i++) places[from[i].digit >> shift & 0xff]++;
    for (uint32_t i = 0, total = 0; i < 256; i++) {
        total += places[i];
        places[i] = total - places[i];
    }
    for (size_t i = 0; i < count; i++) to[places[from[i].digit >> shift & 0xff]++] = from[i];
}

static void sort_on_digit(sort_entry *entries, sort_entry *spare, size_t count) {
    if (count <= FEW_ENTRIES) {
        insertion_sort(entries, count);
        return;
    }
    uint64_t varying = 0;
    bool in_order = true;
    for (size_t i = 1; i < count; i++) {
        varying |= entries[i].digit ^ entries[0].digit;
        in_order &= entries[i - 1].digit <= entries[i].digit;
    }
    sort_entry *from = entries;
    for (unsigned shift = 0; !in_order && shift < 64; shift += 8) {
        if (!(varying >> shift & 0xff)) continue;
        sort_entry *to = from == entries ? spare : entries;
        sort_on_byte(from, to, count, shift);
        from = to;
    }
    if (from != entries) memcpy(entries, from, count * sizeof *entries);
}

static uint64_t digit_of(bool by_bytes, const datum *key, size_t depth) {
    if (!by_bytes)
        return depth ? (uint64_t)key->exact : (uint64_t)(key->exact >> 64) ^ UINT64_C(1) << 63;
    size_t skipped = depth * TEXT_DIGIT_BYTES, left = key->text.size - skipped;
    uint8_t digit[8] = {0};
    memcpy(digit, key->text.data + skipped, MIN(left, TEXT_DIGIT_BYTES));
    digit[TEXT_DIGIT_BYTES] = (uint8_t)MIN(left, TEXT_DIGIT_BYTES + 1);
    return __builtin_bswap64(load_u64(digit));
}

static bool has_more_digits(const radix_sorter *s, uint64_t digit, size_t depth) {
    if (!s->column->keys) return false;
    return s->by_bytes ? (digit & 0xff) > TEXT_DIGIT_BYTES : depth == 0;
}

static upw_status sort_group(radix_sorter *s, group g, upw_error *err) {
    sort_entry *entries = s->column->entries + g.start;
    const datum *keys = s->column->keys;
    for (size_t i = 0; keys && i < g.count; i++)
        entries[i].digit = digit_of(s->by_bytes, &keys[entries[i].row], g.depth);
    sort_on_digit(entries, s->spare, g.count);
    for (uint32_t start = 0, end = 0; start < g.count; start = end) {
        while (end < g.count && entries[end].digit == entries[start].digit) end++;
        bit_set(s->column->starts_value, g.start + start);
        group tie = {g.start + start, end - start, g.depth + 1};
        if (tie.count > 1 && has_more_digits(s, entries[start].digit, g.depth))
            TRY(VEC_PUSH(s->pending, tie, err));
    }
    return UPW_OK;
}

/* Null rows go to the entries, and the others to `spare`. */
static void add_rows(radix_sorter *s, const array *page, size_t first) {
    sorted_column *to = s->column;
    datum narrow[READ_ROWS];
    for (size_t done = 0; done < page->length; done += READ_ROWS) {
        size_t count = MIN(READ_ROWS, page->length - done);
        sort_keys_load(page, done, count, to->keys ? to->keys + first + done : narrow);
        for (size_t i = 0; i < count; i++) {
            size_t row = first + done + i;
            sort_entry entry = {to->keys ? 0 : (uint64_t)(narrow[i].exact - to->least), row};
            if (array_is_null(page, done + i))
                to->entries[to->nulls++] = entry;
            else
                s->spare[row - to->nulls] = entry;
        }
    }
}

static upw_status read_rows(radix_sorter *s, column *c, const build_control *control,
                            upw_error *err) {
    sorted_column *to = s->column;
    for (size_t row = 0; row < c->rows;) {
        array *page;
        TRY(VEC_RESERVE(to->pages, 1, err));
        TRY(column_read(c, row, MIN(c->rows - row, 64 * READ_ROWS), &page, err));
        size_t count = page->length;
        add_rows(s, page, row);
        row += count;
        if (s->by_bytes)
            to->pages.at[to->pages.count++] = page; /* Its keys point into it. */
        else
            array_unref(page);
        TRY(interrupt_check(err));
        if (control && control->advance && !control->advance(control->context, count))
            return FAIL(err, UPW_CANCELLED, "building the scalar index was cancelled");
    }
    memcpy(to->entries + to->nulls, s->spare, (c->rows - to->nulls) * sizeof *s->spare);
    return UPW_OK;
}

upw_status sorted_column_build(column *c, const build_control *control, sorted_column *out,
                               upw_error *err) {
    upw_status rc;
    radix_sorter s = {.column = out, .by_bytes = keys_are_bytes(c->field->type)};
    int128 greatest;
    CHECK(ALLOC(out->entries, c->rows, err));
    CHECK(ALLOC(s.spare, c->rows, err));
    CHECK(NEW(out->starts_value, bit_words(c->rows), err));
    if (s.by_bytes || c->field->type == TYPE_DECIMAL128)
        CHECK(ALLOC(out->keys, c->rows, err));
    else
        sort_key_bounds(c->field, &out->least, &greatest);
    CHECK(read_rows(&s, c, control, err));
    CHECK(sort_group(&s, (group){out->nulls, c->rows - out->nulls, 0}, err));
    for (size_t work = 0; s.pending.count;) {
        group g = s.pending.at[--s.pending.count];
        CHECK(interrupt_pace(&work, (size_t)g.count * ENTRY_COST, err));
        CHECK(sort_group(&s, g, err));
    }
done:
    mem_free(s.pending.at);
    mem_free(s.spare);
    return rc;
}

void sorted_column_free(sorted_column *s) {
    for (size_t i = 0; i < s->pages.count; i++) array_unref(s->pages.at[i]);
    mem_free(s->pages.at);
    mem_free(s->keys);
    mem_free(s->starts_value);
    mem_free(s->entries);
    *s = (sorted_column){0};
}
