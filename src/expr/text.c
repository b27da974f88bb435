#include "expr/text.h"

#include <utf8proc.h>

#include "arrow/utf8.h"
#include "expr/byte_pattern.h"

static size_t block_end(slice text, size_t at) {
    return at + MIN(text.size - at, TEXT_BLOCK_BYTES);
}

int64_t count_characters(call *c, slice text) {
    int64_t count = 0;
    for (size_t at = 0; at < text.size;) {
        size_t end = block_end(text, at);
        if (eval_stops(c->run, end - at)) break;
        for (; at < end; at++) count += (text.data[at] & 0xc0) != 0x80;
    }
    return count;
}

size_t skip_characters(call *c, slice text, size_t at, int64_t count) {
    while (count > 0 && at < text.size) {
        size_t start = at, end = block_end(text, at);
        for (; count > 0 && at < end; count--) at = character_end(text, at);
        if (eval_stops(c->run, at - start)) break;
    }
    return at;
}

int32_t next_code_point(slice text, size_t *at) {
    utf8proc_int32_t point;
    utf8proc_ssize_t read = utf8proc_iterate(text.data + *at, text.size - *at, &point);
    if (read <= 0) return -text.data[(*at)++];
    *at += (size_t)read;
    return point;
}

bool is_letter_or_digit(int32_t point) {
    utf8proc_category_t category = utf8proc_category(MAX(point, 0));
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

bool text_is_utf8(call *c, slice text) {
    for (size_t at = 0, end; at < text.size; at = end) {
        end = character_end(text, block_end(text, at) - 1);
        if (!utf8_is_valid(part_of(text, at, end)) || eval_stops(c->run, end - at)) return false;
    }
    return true;
}

void copy_text(call *c, uint8_t *to, slice from) {
    for (size_t at = 0, end; at < from.size; at = end) {
        end = block_end(from, at);
        memcpy(to + at, from.data + at, end - at);
        if (eval_stops(c->run, end - at)) break;
    }
}

size_t find_in_long_text(call *c, slice text, size_t from, slice needle) {
    enum { SHORT_OF_MEMMEM = 1024 }; /* Its table costs more than a search of fewer bytes. */
    if (needle.size <= MAX_PATTERN_BYTES && text.size - from < SHORT_OF_MEMMEM) {
        byte_pattern p;
        byte_pattern_init(&p, needle);
        byte_pattern_finish(&p);
        size_t stop = text.size - needle.size + 1, found = byte_pattern_find(&p, text, from, stop);
        return eval_stops(c->run, found - from) || found == stop ? SIZE_MAX : found;
    }
    /* A window holds every match that starts in its first `step` bytes. */
    size_t step = MAX(TEXT_BLOCK_BYTES, needle.size);
    for (; from < text.size; from += step) {
        size_t size = MIN(text.size - from, step + needle.size - 1);
        const uint8_t *window = text.data + from;
        const uint8_t *found = memmem(window, size, needle.data, needle.size);
        if (eval_stops(c->run, needle.size + (found ? (size_t)(found - window) : size))) break;
        if (found) return (size_t)(found - text.data);
    }
    return SIZE_MAX;
}

upw_status keep_text(call *c, slice text, datum *out) {
    uint8_t *kept;
    TRY(call_room(c, text.size, &kept));
    copy_text(c, kept, text);
    out->text = slice_of(kept, text.size);
    return eval_spend(c->run, 0);
}

upw_status text_write(text_writer *w, slice piece) {
    if (!w->data || piece.size > w->capacity - w->size) {
        uint8_t *grown;
        w->capacity = MAX(2 * w->capacity, w->size + piece.size + 16);
        TRY(call_room(w->call, w->capacity, &grown));
        if (w->data) copy_text(w->call, grown, slice_of(w->data, w->size));
        w->data = grown;
    }
    copy_text(w->call, w->data + w->size, piece);
    w->size += piece.size;
    w->call->result->text = slice_of(w->data, w->size);
    return eval_spend(w->call->run, 1);
}
