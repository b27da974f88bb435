#include "arrow/name_index.h"

#include "base/hash.h"

enum { FEWEST_INDEXED = 32 };

/* Open addressing, at most half full. */
struct name_index {
    const field *children; /* A shallow copy of the parent may have others. */
    size_t count, mask;
    uint32_t slots[]; /* A child's position plus one, or 0. */
};

/* The slot of the first child with that name, or the empty one where it belongs. */
static uint32_t *slot_of(struct name_index *index, const char *name) {
    size_t at = hash_bytes(name, strlen(name), 0) & index->mask;
    while (index->slots[at] && strcmp(index->children[index->slots[at] - 1].name, name) != 0)
        at = (at + 1) & index->mask;
    return &index->slots[at];
}

static struct name_index *index_with_room(size_t children) {
    size_t slots = 2;
    while (slots < 2 * children) slots *= 2;
    struct name_index *index = mem_zalloc(1, sizeof *index + slots * sizeof *index->slots);
    if (index) index->mask = slots - 1;
    return index;
}

void name_index_extend(field *parent) {
    size_t count = parent->child_count;
    if (count < FEWEST_INDEXED) return;
    if (parent->names && 2 * count > parent->names->mask + 1) name_index_drop(parent);
    if (!parent->names && !(parent->names = index_with_room(count))) return;
    struct name_index *index = parent->names;
    index->children = parent->children;
    /* A parser may name a child after adding it. */
    while (index->count < count && parent->children[index->count].name) {
        uint32_t *slot = slot_of(index, parent->children[index->count++].name);
        if (!*slot) *slot = (uint32_t)index->count;
    }
}

void name_index_drop(field *parent) {
    mem_free(parent->names);
    parent->names = NULL;
}

ptrdiff_t field_child_named(const field *parent, const char *name) {
    struct name_index *index = parent->names;
    if (index && index->children == parent->children && index->count == parent->child_count)
        return (ptrdiff_t)*slot_of(index, name) - 1;
    for (size_t i = 0; i < parent->child_count; i++)
        if (strcmp(parent->children[i].name, name) == 0) return (ptrdiff_t)i;
    return -1;
}
