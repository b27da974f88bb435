#include "query/batch_size.h"

static bool has_varying_size(const field *f) {
    bool varies = layout_of(f->type) == LAYOUT_VARIABLE || layout_of(f->type) == LAYOUT_LIST;
    for (size_t i = 0; i < f->child_count && !varies; i++)
        varies = has_varying_size(&f->children[i]);
    return varies;
}

void row_size_add(row_size *size, const field *f) {
    size->fixed_bytes += field_fixed_bytes(f);
    size->varies = size->varies || has_varying_size(f);
}

size_t row_size_in(row_size size, const view *v) {
    size_t average = size.varies ? view_bytes(v) / MAX(v->rows, 1) : 0;
    return MAX(size.fixed_bytes, average);
}

size_t builder_size(const builder *b) {
    size_t size = b->length / 8 + b->offsets.size + b->values.size;
    for (size_t i = 0; i < b->field->child_count; i++) size += builder_size(&b->children[i]);
    return size;
}
