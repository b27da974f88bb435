#include "input/records.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "input/csv.h"
#include "input/json.h"
#include "terminal.h"

enum {
    READ_BYTES = 256 << 10,
    USUAL_CHUNK_BYTES = 8 << 20,
    BULK_CHUNK_BYTES = 20 << 20,
    LARGEST_CHUNK_BYTES = 256 << 20,
    LARGEST_RECORD_BYTES = 256 << 20,
};

/* A trickle that never pauses is still committed this often. */
static const double MAX_WAIT_SECONDS = 1;

size_t count_line_breaks(span text) {
    const char *at = text.data, *end = at + text.size;
    size_t breaks = 0;
    for (; (at = find_any(at, end, '\n', '\r', '\r')) < end; at++)
        breaks += *at == '\r' || at == text.data || at[-1] != '\r';
    return breaks;
}

static bool is_filler(splitter *s, char c) {
    if (c == '\n' || c == '\r') return true;
    if (s->layout == LAYOUT_DELIMITED) return false;
    if (c == ' ' || c == '\t') return true;
    if (s->layout == LAYOUT_JSON_LINES) return false;
    if (c != (s->in_array ? ']' : '[')) return c == ',';
    s->in_array = !s->in_array;
    return true;
}

static void skip_filler(splitter *s, span text) {
    for (; s->at < text.size && is_filler(s, text.data[s->at]); s->at++) {
        char c = text.data[s->at];
        s->line += c == '\r' || (c == '\n' && !s->after_return);
        s->after_return = c == '\r';
    }
}

static const char *line_end(span text, bool at_end) {
    const char *end = text.data + text.size, *found = find_any(text.data, end, '\n', '\r', '\r');
    return found < end || at_end ? found : NULL;
}

static bool is_remark(const splitter *s, span text) {
    if (s->fenced && span_starts(text, "```")) return true;
    return s->layout != LAYOUT_DELIMITED && (span_starts(text, "//") || span_starts(text, "#"));
}

bool split_next(splitter *s, span text, bool at_end, record *out) {
    for (;;) {
        skip_filler(s, text);
        span rest = span_after(text, s->at);
        if (rest.size == 0) return false;
        bool remark = is_remark(s, rest), spans_lines = !remark && s->layout == LAYOUT_JSON_VALUES;
        const char *end;
        if (remark || s->layout == LAYOUT_JSON_LINES || s->unquoted)
            end = line_end(rest, at_end);
        else if (s->layout == LAYOUT_DELIMITED)
            end = csv_record_end(rest, s->delimiter, at_end && !s->whole_lines, &spans_lines);
        else /* The 6 of an array that ends with "[5, 6" may be the start of 67. */
            end = json_value_end(rest, at_end && !s->in_array);
        if (!end) return false;
        rest = span_between(rest.data, end);
        *out = (record){(uint32_t)s->at, (uint32_t)rest.size, s->line};
        if (spans_lines) s->line += count_line_breaks(rest);
        s->at += rest.size;
        s->after_return = false;
        if (!remark) return true;
    }
}

void chunk_free(chunk *c) {
    buffer_free(&c->text);
    free(c->records);
    *c = (chunk){0};
}

/* Reads once, and on until it has `wanted` more bytes or the input pauses. */
static upw_status read_text(record_reader *r, size_t wanted, upw_error *err) {
    size_t goal = r->text.size + wanted, got;
    do {
        TRY(source_read(r->source, buffer_room(&r->text, READ_BYTES), READ_BYTES, &got, err));
        r->text.size += got;
        r->ended = got == 0;
        r->reads++;
    } while (!r->ended && r->text.size < goal && !source_pauses(r->source));
    return UPW_OK;
}

static bool shows_layout(span head) {
    const char *end = head.data + head.size, *start = span_trim(head).data;
    return head.size >= READ_BYTES || find_any(start, end, '\n', '\r', '}') < end;
}

upw_status records_read_head(record_reader *r, upw_error *err) {
    r->text.size = 0;
    r->has_given_rows = false;
    r->splitter = (splitter){.line = 1};
    double deadline = seconds_now() + MAX_WAIT_SECONDS;
    for (bool enough = false; !enough;) {
        TRY(read_text(r, 0, err));
        bool waited = r->streamed && shows_layout(buffer_span(&r->text)) &&
                      (seconds_now() > deadline || source_pauses(r->source));
        enough = r->ended || r->text.size >= READ_BYTES || waited;
    }
    if (span_starts(buffer_span(&r->text), "\ufeff")) buffer_drop_front(&r->text, 3);
    return UPW_OK;
}

/* Adds the records that are at hand, and says whether the chunk is full. */
static bool gather(record_reader *r, size_t max_rows, chunk *out) {
    /* The first chunk is never large, so that committing starts early. */
    size_t max_bytes = r->bulk && r->has_given_rows ? BULK_CHUNK_BYTES : USUAL_CHUNK_BYTES;
    if (max_rows) max_bytes = LARGEST_CHUNK_BYTES;
    size_t first = r->splitter.at;
    span text = buffer_span(&r->text);
    bool full = false;
    for (record found; !full && split_next(&r->splitter, text, r->ended, &found);) {
        if (out->count == out->capacity)
            out->records = grow(out->records, out->count, &out->capacity, sizeof found);
        found.start = (uint32_t)(out->text.size + found.start - first);
        out->records[out->count++] = found;
        full = out->count == max_rows || found.start + found.size >= max_bytes;
    }
    if (out->count) buffer_add(&out->text, (span){text.data + first, r->splitter.at - first});
    return full || out->text.size >= max_bytes;
}

/* Faulting in this much memory a small page at a time takes longer than reading into it. */
static void reserve_bulk(buffer *text) {
    char *start = buffer_room(text, BULK_CHUNK_BYTES + 2 * READ_BYTES);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    madvise(start + (page - (uintptr_t)start % page), BULK_CHUNK_BYTES, MADV_HUGEPAGE);
}

upw_status records_next(record_reader *r, size_t max_rows, chunk *out, upw_error *err) {
    out->count = out->text.size = 0;
    if (r->bulk && !out->text.data) reserve_bulk(&out->text);
    double deadline = 0;
    while (!gather(r, max_rows, out)) {
        if (r->ended && r->splitter.in_array && !out->count)
            return INVALID(err, "line %" PRIu64 ": the text ends inside its JSON array",
                           r->splitter.line);
        if (r->ended && r->splitter.at < r->text.size && !out->count)
            return INVALID(err,
                           "line %" PRIu64 ": the export is cut off inside this row; if the row is "
                           "whole, end it with a line break",
                           r->splitter.line);
        if (r->ended) break;
        if (r->streamed && out->count) {
            if (deadline == 0) deadline = seconds_now() + MAX_WAIT_SECONDS;
            if (source_pauses(r->source) || seconds_now() > deadline) break;
        }
        buffer_drop_front(&r->text, r->splitter.at);
        r->splitter.at = 0;
        if (r->text.size > LARGEST_RECORD_BYTES)
            return INVALID(
                err, "line %" PRIu64 ": the row exceeds %d MiB; is a quote left open (--quoting)?",
                r->splitter.line, LARGEST_RECORD_BYTES >> 20);
        /* A long record is scanned again only when it has doubled. */
        TRY(read_text(r, r->text.size < READ_BYTES ? 0 : r->text.size, err));
    }
    r->has_given_rows = true;
    out->reads = r->reads;
    return UPW_OK;
}
