#include "options/reader.h"

#include <stdalign.h>

enum { BLOCK_BYTES = 1024, MAX_NAME_BYTES = 64, MAX_ROWS = 64, MAX_DEPTH = 200 };

/* The first block starts with the struct, and leads to the others. */
typedef struct options_block {
    struct options_block *next;
    size_t used, size;
    max_align_t bytes[];
} options_block;

upw_status options_allocate(option_reader *r, size_t count, size_t size, void *pointer) {
    size_t wanted;
    if (__builtin_mul_overflow(count, size, &wanted) || wanted > SIZE_MAX / 2)
        return FAIL_MEMORY(r->err);
    wanted = round_up(MAX(wanted, 1), alignof(max_align_t));
    options_block *first = r->blocks, *b = first && first->next ? first->next : first;
    if (!b || wanted > b->size - b->used) {
        size_t room = MAX(wanted, BLOCK_BYTES);
        if (!(b = mem_alloc(sizeof *b + room, 1))) return FAIL_MEMORY(r->err);
        *b = (options_block){.next = first ? first->next : NULL, .size = room};
        *(first ? &first->next : &r->blocks) = b;
    }
    void *memory = memset((char *)b->bytes + b->used, 0, wanted);
    b->used += wanted;
    memcpy(pointer, &memory, sizeof memory);
    return UPW_OK;
}

static void free_blocks(options_block *b) {
    for (options_block *next; b; b = next) {
        next = b->next;
        mem_free(b);
    }
}

void options_free(void *options) {
    if (options) free_blocks((options_block *)((char *)options - offsetof(options_block, bytes)));
}

static int lower(int c) {
    return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
}

static bool starts_with_word(const char *words, slice word) {
    for (size_t i = 0;; i++, words++) {
        while (*words == '_') words++;
        while (i < word.size && word.data[i] == '_') i++;
        bool ended = *words == '|' || !*words;
        if (ended || i == word.size) return ended && i == word.size;
        if (lower(word.data[i]) != *words) return false;
    }
}

int option_word_index(slice word, const char *words) {
    for (int index = 0; words; index++) {
        if (starts_with_word(words, word)) return index;
        if ((words = strchr(words, '|'))) words++;
    }
    return -1;
}

static upw_status find_row(option_reader *r, const option *rows, const upw_value *key,
                           char name[MAX_NAME_BYTES], size_t *out) {
    if (key->kind != UPW_TEXT || !key->as.bytes.data)
        return FAIL(r->err, UPW_INVALID, "an option's name must be text");
    slice text = slice_of(key->as.bytes.data, key->as.bytes.size);
    size_t shown = MIN(text.size, MAX_NAME_BYTES - 1);
    while (shown && shown < text.size && (text.data[shown] & 0xc0) == 0x80) shown--;
    for (size_t i = 0; i < shown; i++) name[i] = text.data[i] < ' ' ? '?' : (char)text.data[i];
    name[shown] = 0;
    for (*out = 0; shown == text.size && rows[*out].names; ++*out)
        if (option_word_index(text, rows[*out].names) >= 0) return UPW_OK;
    /* To a newer client even false or null may ask for something, as `use_rte` false does. */
    return FAIL(r->err, UPW_UNSUPPORTED, "the option '%s' is not supported", name);
}

static upw_status read_members(const given_option *map, const option *rows, void *target) {
    option_reader *r = map->reader;
    const upw_value *items = map->value->as.list.items, *set_by[MAX_ROWS] = {0};
    for (size_t i = 0, at; i < map->value->as.list.count; i += 2) {
        char name[MAX_NAME_BYTES];
        TRY(find_row(r, rows, &items[i], name, &at));
        given_option o = {r, &rows[at], name, &items[i + 1], target};
        if (!o.row->read || (o.value->kind == UPW_NULL && !o.row->null_matters)) continue;
        ASSERT(at < MAX_ROWS);
        if (set_by[at] && o.row->read != read_only_words)
            return FAIL(r->err, UPW_INVALID, "'%.*s' and '%s' are the same option; give one",
                        (int)set_by[at]->as.bytes.size, set_by[at]->as.bytes.data, name);
        set_by[at] = &items[i];
        TRY(o.row->read(&o));
    }
    return UPW_OK;
}

upw_status option_read_map(const given_option *o, const option *rows, void *target) {
    const upw_value *v = o->value;
    if (v->kind != UPW_MAP || v->as.list.count % 2 || (v->as.list.count && !v->as.list.items))
        return OPTION_MUST_BE(o, "an object of named options");
    if (o->reader->depth == MAX_DEPTH)
        return FAIL(o->reader->err, UPW_LIMIT, "options nest at most %d deep", MAX_DEPTH);
    o->reader->depth++;
    upw_status rc = read_members(o, rows, target);
    o->reader->depth--;
    return rc;
}

upw_status option_read_struct(const given_option *o, const option_table *table, void *pointer) {
    void *target;
    TRY(options_allocate(o->reader, 1, table->size, &target));
    memcpy(target, table->defaults, table->size);
    memcpy(pointer, &target, sizeof target);
    TRY(option_read_map(o, table->rows, target));
    return table->finish ? table->finish(o->reader, target) : UPW_OK;
}

upw_status options_by_name(const option_table *table, const upw_value *given, void **out,
                           upw_error *err) {
    static const upw_value none = {.kind = UPW_MAP};
    option_reader r = {.err = err};
    given_option all = {&r, NULL, "options", given && given->kind != UPW_NULL ? given : &none};
    void *made;
    upw_status rc = option_read_struct(&all, table, &made);
    if (rc == UPW_OK)
        *out = made;
    else
        free_blocks(r.blocks);
    return rc;
}
