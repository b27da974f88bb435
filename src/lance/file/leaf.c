#include "lance/file/leaf.h"

#include <stdio.h>

static upw_status refuse(const field *f, const char *why, upw_error *err) {
    return FAIL(err, UPW_UNSUPPORTED, "type %s cannot be stored: %s", field_type_name(f).text, why);
}

upw_status value_shape_of(const field *f, value_shape *out, upw_error *err) {
    value_shape s = {.item = f, .items = {1}};
    uint64_t items = 1;
    for (; s.item->type == TYPE_FIXED_LIST; s.item = &s.item->children[0]) {
        if (s.list_depth == MAX_LIST_DEPTH) return refuse(f, "it nests too many fixed lists", err);
        items *= (uint32_t)s.item->size;
        if (items == 0 || items > MAX_VALUE_BYTES)
            return refuse(f, "a fixed list is empty or too long", err);
        s.items[++s.list_depth] = (uint32_t)items;
    }
    s.layout = layout_of(s.item->type);
    if (s.layout == LAYOUT_FIXED) {
        uint64_t width = field_width(s.item);
        if (width == 0 || width * items > MAX_VALUE_BYTES)
            return refuse(f, "its values are empty or too large", err);
        s.item_bits = (uint32_t)width * 8;
    } else if (s.layout == LAYOUT_BITS) {
        s.item_bits = 1;
    } else if (s.list_depth) {
        return refuse(f, "Lance's fixed lists hold only structs or values of one width", err);
    }
    s.bits = s.item_bits * (uint32_t)items;
    *out = s;
    return UPW_OK;
}

upw_status leaf_init(leaf *l, const field *const *path, unsigned depth, upw_error *err) {
    *l = (leaf){.depth = depth, .scale = 1};
    TRY(ALLOC(l->path, depth, err));
    for (unsigned i = 0; i < depth; i++) l->path[i] = *path[i];
    bool has_fixed_list = false;
    for (field *f = l->path; f < leaf_field(l); f++) {
        f->children = f + 1;
        f->child_count = 1;
        if (f->type == TYPE_MAP) f->type = TYPE_LIST;
        l->lists += layout_of(f->type) == LAYOUT_LIST;
        if (f->type != TYPE_FIXED_LIST) continue;
        has_fixed_list = true;
        uint64_t scale = (uint64_t)l->scale * (uint32_t)f->size;
        if (scale == 0 || scale > UPW_MAX_DIMENSION)
            return refuse(path[0], "a fixed list of structs is empty or too long", err);
        l->scale = (uint32_t)scale;
    }
    if (has_fixed_list && l->lists)
        return refuse(path[0], "Lance cannot nest lists and fixed lists of structs", err);
    return value_shape_of(path[depth - 1], &l->shape, err);
}

void leaf_free(leaf *l) {
    mem_free(l->path);
    l->path = NULL;
}

upw_status list_rebase_offsets(const array *from, array *to, upw_error *err) {
    bool is_large = type_is_large(to->type);
    size_t first = array_offset(from, 0), count = from->length + 1;
    if (first == 0 && is_large == type_is_large(from->type)) {
        to->offsets = from->offsets;
        to->owners[OWNER_OFFSETS] = buffer_ref(from->owners[OWNER_OFFSETS]);
        return UPW_OK;
    }
    TRY(buffer_new(count * (is_large ? 8 : 4), &to->owners[OWNER_OFFSETS], err));
    void *offsets = to->owners[OWNER_OFFSETS]->data;
    for (size_t i = 0; i < count; i++) {
        if (is_large)
            ((uint64_t *)offsets)[i] = array_offset(from, i) - first;
        else
            ((uint32_t *)offsets)[i] = (uint32_t)(array_offset(from, i) - first);
    }
    to->offsets = offsets;
    return UPW_OK;
}

type_name leaf_name(const leaf *l) {
    type_name name = {""};
    size_t used = 0;
    for (unsigned i = 0; l->path && i < l->depth && used < sizeof name.text; i++)
        used += (size_t)snprintf(name.text + used, sizeof name.text - used, "%s%s", i ? "." : "",
                                 l->path[i].name);
    return name;
}
