/* A quick way to append the commonest scalars, for loaders that build millions of rows. It applies
 * when the value needs no closer look and the buffers have room. Otherwise it changes
 * nothing and returns false, which leaves value_append to do the work or to word the error. */
#ifndef UPW_API_ROWS_QUICK_H
#define UPW_API_ROWS_QUICK_H

#include <float.h>
#include <math.h>

#include "arrow/utf8.h"
#include "arrow/value.h"

static inline bool has_room(const bytes *b, size_t extra) {
    return extra < b->capacity - b->size;
}

static inline bool quick_cell(builder *b, const void *cell, size_t width) {
    if (!has_room(&b->values, width)) return false;
    memcpy(b->values.data + b->values.size, cell, width);
    b->values.size += width;
    return true;
}

static inline bool quick_bit(bytes *bitmap, size_t index, bool value) {
    if (index % 8 == 0) {
        if (!has_room(bitmap, 1)) return false;
        bitmap->size = index / 8 + 1;
    }
    uint8_t *byte = &bitmap->data[index / 8];
    uint8_t earlier = index % 8 ? *byte & ((1u << index % 8) - 1) : 0;
    *byte = (uint8_t)(earlier | value << index % 8);
    return true;
}

static inline bool is_ascii(slice text) {
    uint64_t any = 0;
    if (text.size < 8) {
        for (size_t i = 0; i < text.size; i++) any |= text.data[i];
    } else {
        for (size_t i = 0; i + 8 < text.size; i += 8) any |= load_u64(text.data + i);
        any |= load_u64(text.data + text.size - 8);
    }
    return !(any & UINT64_C(0x8080808080808080));
}

static inline bool quick_string(builder *b, slice text) {
    if (b->length == 0 || !has_room(&b->offsets, 4) || !has_room(&b->values, text.size) ||
        b->values.size + text.size > INT32_MAX || !(is_ascii(text) || utf8_is_valid(text)))
        return false;
    uint8_t *to = b->values.data + b->values.size;
    b->values.size += text.size;
    store_u32(b->offsets.data + b->offsets.size, (uint32_t)b->values.size);
    b->offsets.size += 4;
    memcpy(to, text.data, text.size);
    return true;
}

static inline bool quick_contents(builder *b, const upw_value *v) {
    bool is_text = v->kind == UPW_TEXT && v->as.bytes.data;
    int64_t count;
    float single;
    switch (b->field->type) {
    case TYPE_BOOL: return v->kind == UPW_BOOL && quick_bit(&b->values, b->length, v->as.boolean);
    case TYPE_INT64: return v->kind == UPW_INT && quick_cell(b, &v->as.integer, 8);
    case TYPE_FLOAT64: return v->kind == UPW_FLOAT && quick_cell(b, &v->as.real, 8);
    case TYPE_STRING: return is_text && quick_string(b, value_bytes(v));
    case TYPE_FLOAT32:
        if (v->kind == UPW_FLOAT && fabs(v->as.real) <= FLT_MAX)
            single = (float)v->as.real;
        else if (!is_text || !parse_float(value_bytes(v), &single) || fabsf(single) >= 0x1p24f)
            return false;
        return quick_cell(b, &single, 4);
    case TYPE_DATE32:
        return is_text && temporal_parse(b->field, value_bytes(v), &count) &&
               quick_cell(b, &count, 4);
    case TYPE_TIMESTAMP:
        return is_text && temporal_parse(b->field, value_bytes(v), &count) &&
               quick_cell(b, &count, 8);
    default: return false;
    }
}

static inline bool quick_append(builder *b, const upw_value *v) {
    if (b->null_count && !has_room(&b->validity, 1)) return false;
    if (!quick_contents(b, v)) return false;
    if (b->null_count) quick_bit(&b->validity, b->length, true);
    b->length++;
    return true;
}

#endif
