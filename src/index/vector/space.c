#include "index/vector/space.h"

const char *vector_metric_name(upw_metric metric) {
    static const char *const names[] = {"default", "l2", "cosine", "dot", "hamming"};
    return (size_t)metric < COUNT_OF(names) ? names[metric] : "unknown";
}

upw_status vector_metric_choose(const field *f, upw_metric *metric, upw_error *err) {
    if (!field_is_vector(f))
        return FAIL(err, UPW_INVALID, "column '%s' is %s, not a vector", f->name,
                    field_type_name(f).text);
    if (f->size > UPW_MAX_DIMENSION)
        return FAIL(err, UPW_LIMIT, "column '%s' has %d dimensions; a search takes 1 to %d",
                    f->name, f->size, UPW_MAX_DIMENSION);
    if ((unsigned)*metric > UPW_METRIC_HAMMING)
        return FAIL(err, UPW_INVALID, "unknown metric %d", (int)*metric);
    bool binary = f->children[0].type == TYPE_UINT8;
    if (*metric == UPW_METRIC_DEFAULT) *metric = binary ? UPW_METRIC_HAMMING : UPW_METRIC_L2;
    if (*metric == UPW_METRIC_HAMMING && !binary)
        return FAIL(err, UPW_INVALID, "the hamming metric needs uint8 items, but column '%s' is %s",
                    f->name, field_type_name(f).text);
    return UPW_OK;
}

upw_status space_init(vector_space *s, const field *f, upw_metric metric, upw_error *err) {
    TRY(vector_metric_choose(f, &metric, err));
    *s = (vector_space){.kernels = kernels_for(cpu_level()),
                        .metric = metric,
                        .item = f->children[0].type,
                        .dimension = (size_t)f->size,
                        .row_bytes = (size_t)f->size * field_width(&f->children[0])};
    return UPW_OK;
}

void space_widen(const vector_space *s, const uint8_t *row, float *out) {
    size_t count = s->dimension;
    if (s->item == TYPE_FLOAT32) {
        memcpy(out, row, s->row_bytes);
    } else if (s->item == TYPE_FLOAT16) {
        s->kernels->widen_f16(row, count, out);
    } else if (s->item == TYPE_UINT8) {
        for (size_t i = 0; i < count; i++) out[i] = row[i];
    } else {
        for (size_t i = 0; i < count; i++) {
            double value;
            memcpy(&value, row + i * sizeof value, sizeof value);
            out[i] = (float)value;
        }
    }
}

bool space_normalise(const vector_space *s, float *values) {
    size_t count = s->dimension;
    double squares = space_dot(s, values, values);
    if (!(squares > 1e-30 && squares < 1e30)) {
        squares = 0;
        for (size_t i = 0; i < count; i++) squares += (double)values[i] * values[i];
    }
    if (!(squares > 0 && isfinite(squares))) return false;
    double factor = 1 / sqrt(squares);
    for (size_t i = 0; i < count; i++) values[i] = (float)(values[i] * factor);
    return true;
}

upw_status space_fetch(const vector_space *s, column *c, const uint32_t *rows, size_t count,
                       const uint8_t **out, array **copies, upw_error *err) {
    uint32_t missing[FETCH_ROWS];
    size_t missing_count = 0;
    *copies = NULL;
    for (size_t i = 0; i < count; i++) {
        slice value;
        TRY(column_peek(c, rows[i], &value, err));
        out[i] = value.data;
        if (value.data) {
            /* Starts the page walks of all the rows at once. */
            __builtin_prefetch(value.data);
        } else {
            missing[missing_count++] = rows[i];
        }
    }
    if (!missing_count) return UPW_OK;
    TRY(column_gather(c, missing, missing_count, copies, err));
    for (size_t i = 0, copy = 0; i < count; i++)
        if (!out[i]) out[i] = space_row(s, *copies, copy++);
    return UPW_OK;
}

size_t mask_next_rows(const row_mask *mask, uint32_t *next, uint32_t end, uint32_t *rows) {
    size_t count = 0;
    uint64_t at = *next;
    for (; at < end && count + 64 <= FETCH_ROWS; at = (at | 63) + 1) {
        uint64_t word = mask_word(mask, at / 64) >> at % 64;
        if (end - at < 64) word &= (UINT64_C(1) << (end - at)) - 1;
        for (; word; word &= word - 1) rows[count++] = (uint32_t)at + __builtin_ctzll(word);
    }
    *next = (uint32_t)MIN(at, end);
    return count;
}
