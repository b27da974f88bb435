#include "lance/file/encoded_values.h"

#include "arrow/dictionary.h"
#include "lance/file/coded_strings.h"
#include "lance/file/fsst_encoder.h"
#include "lance/file/number_encoder.h"
#include "lance/file/page_dictionary.h"

enum {
    LEAST_SAVING = 64, /* An encoding's description and padding take about as much. */
    LEAST_FSST_BYTES = 8 * FSST_STORED_BYTES,
    /* From this average size on, zstd takes much less room than FSST. Below it, starting its
     * decoder would be most of what reading a row costs. */
    LONG_VALUE_BYTES = 4 << 10,
    WIDE_VALUE_BYTES = 256, /* Values are worth compressing alone, if a hint names a scheme. */
    QUICK_ZSTD_LEVEL = 1,
};

void leaf_encoder_init(leaf_encoder *e, const leaf *l) {
    *e = (leaf_encoder){.hints = encoding_hints_of(l)};
    e->compresses = e->hints.compression != ASKED_PLAIN &&
                    (!l->path[0].key_position || e->hints.compression != ASKED_NOTHING);
}

void leaf_encoder_free(leaf_encoder *e) {
    mem_free(e->symbols);
    e->symbols = NULL;
}

void encoded_values_free(encoded_values *v) {
    array_unref(v->values);
    array_unref(v->dictionary);
    v->values = v->dictionary = NULL;
}

static bool is_worthwhile(size_t size, size_t plain_size) {
    return size + LEAST_SAVING <= plain_size - plain_size / 8;
}

/* Takes over the reference. */
static void replace_values(encoded_values *v, array *values) {
    array_unref(v->values);
    v->values = values;
}

/* ---- Numbers ---- */

static bool has_word_width(const array *a) {
    return a->width == 1 || a->width == 2 || a->width == 4 || a->width == 8;
}

/* Whatever lies under a null could widen a block or end a run, so it repeats the value before. */
static upw_status smooth_nulls(encoded_values *v, upw_error *err) {
    const array *from = v->values;
    size_t width = from->width;
    array *a;
    TRY(array_new(unsigned_field((unsigned)width * 8), from->length, &a, err));
    upw_status rc;
    CHECK(buffer_copy(slice_of(from->values, from->length * width), &a->owners[OWNER_VALUES], err));
    uint8_t *data = a->owners[OWNER_VALUES]->data;
    if (array_is_null(from, 0)) memset(data, 0, width);
    for (size_t i = 1; i < from->length; i++)
        if (!bit_get(from->validity, i)) memcpy(data + i * width, data + (i - 1) * width, width);
    a->values = data;
    replace_values(v, array_ref(a));
done:
    array_unref(a);
    return rc;
}

/* A row is found among runs by adding up their lengths, so they must be much the smaller. */
static upw_status choose_for_numbers(const encoding_hints *hints, encoded_values *v,
                                     upw_error *err) {
    if (v->values->null_count) TRY(smooth_nulls(v, err));
    numbers n = {v->values->values, v->values->length, v->values->width};
    size_t packed = packed_size(n), runs = count_runs(n);
    size_t as_runs = (runs + n.count / UINT8_MAX) * (n.width + 1);
    v->size = n.count * n.width;
    if (is_worthwhile(packed, v->size)) {
        v->kind = CODEC_INLINE_PACKED;
        v->size = packed;
    }
    if (hints->run_threshold < 0
            ? is_worthwhile(2 * as_runs, v->size)
            : (double)runs < (double)n.count * hints->run_threshold && as_runs < v->size) {
        v->kind = CODEC_RUNS;
        v->size = as_runs;
    }
    return UPW_OK;
}

/* ---- Dictionaries ---- */

/* Replaces `v` if the values have a dictionary that takes less than `size`, indices included. */
static upw_status try_dictionary(const encoding_hints *hints, const array *values, size_t size,
                                 encoded_values *v, upw_error *err) {
    size_t count = values->length, goal = (size_t)((double)size * hints->dictionary_ratio);
    dictionary_limits most = {(size_t)((double)count / hints->dictionary_divisor),
                              MIN(goal, (size_t)MAX_DICTIONARY_BYTES)};
    size_t index_bits = goal * 8 / count;
    if (index_bits < 16) most.entries = MIN(most.entries, (size_t)1 << index_bits);
    encoded_values d = {.kind = CODEC_FLAT};
    TRY(page_dictionary_build(values, most, &d.values, &d.dictionary, err));
    if (!d.values) return UPW_OK;
    upw_status rc = choose_for_numbers(hints, &d, err);
    d.size += array_bytes(d.dictionary);
    if (rc == UPW_OK && d.size + LEAST_SAVING <= goal) {
        encoded_values_free(v);
        *v = d;
    } else {
        encoded_values_free(&d);
    }
    return rc;
}

/* In 2.1 Lance gives no dictionary to fixed values of another width, so we give none either. */
static upw_status choose_for_fixed(const encoding_hints *hints, file_version version,
                                   const array *values, encoded_values *v, upw_error *err) {
    bool can_split = hints->general.scheme && (values->width == 4 || values->width == 8);
    if (has_word_width(values)) TRY(choose_for_numbers(hints, v, err));
    if (can_split && hints->split == SPLIT_ON) {
        v->kind = CODEC_SPLIT;
        return UPW_OK;
    }
    bool takes_a_bit_each = v->size > values->length / 8;
    if (takes_a_bit_each && (version > FILE_V2_1 || values->width == 16))
        TRY(try_dictionary(hints, values, v->size, v, err));
    if (can_split && hints->split == SPLIT_AUTO && v->kind == CODEC_FLAT && !v->dictionary)
        v->kind = CODEC_SPLIT;
    return UPW_OK;
}

/* ---- Strings ---- */

static upw_status encode_with_new_symbols(leaf_encoder *e, const array *strings, array **out,
                                          upw_error *err) {
    if (!e->symbols) TRY(NEW(e->symbols, 1, err));
    TRY(fsst_train(strings, e->symbols, err));
    TRY(fsst_encode(e->symbols, strings, out, err));
    e->trained_ratio = (double)text_bytes_of(*out) / (double)text_bytes_of(strings);
    return UPW_OK;
}

/* Training costs about as much as encoding a megabyte. */
upw_status encode_with_symbols(leaf_encoder *e, const array *strings, array **out, upw_error *err) {
    static const double TOLERANCE = 1.05;
    size_t text = text_bytes_of(strings);
    bool is_asked = e->hints.compression == ASKED_FSST;
    array *codes = *out = NULL;
    if (text < (is_asked ? 1 : LEAST_FSST_BYTES) || text > MAX_COMPRESSED_BYTES) return UPW_OK;
    if (e->symbols) TRY(fsst_encode(e->symbols, strings, &codes, err));
    if (!codes || (double)text_bytes_of(codes) > (double)text * e->trained_ratio * TOLERANCE) {
        array_unref(codes);
        TRY(encode_with_new_symbols(e, strings, &codes, err));
    }
    if (is_asked || is_worthwhile(array_bytes(codes) + FSST_STORED_BYTES, array_bytes(strings)))
        *out = codes;
    else
        array_unref(codes);
    return UPW_OK;
}

static upw_status try_symbols(leaf_encoder *e, const array *strings, encoded_values *v,
                              upw_error *err) {
    array *codes;
    TRY(encode_with_symbols(e, strings, &codes, err));
    if (!codes) return UPW_OK;
    size_t size = array_bytes(codes) + FSST_STORED_BYTES;
    if (v->dictionary && v->size <= size) {
        array_unref(codes);
        return UPW_OK;
    }
    encoded_values_free(v);
    *v = (encoded_values){codes, .symbols = e->symbols, .kind = CODEC_FLAT, .size = size};
    return UPW_OK;
}

/* Unless it is asked for, it stops at the first sign that the values are compressed already. As in
 * Lance, the scheme is zstd even if LZ4 is asked for: Lance 13 cannot read a null among the latter.
 */
static upw_status try_each_value(int level, bool is_asked, encoded_values *v, upw_error *err) {
    enum { TRIAL_BYTES = 256 << 10 };
    const array *strings = v->values;
    compression how = {SCHEME_ZSTD, level};
    coded_strings to;
    deflater d = {0};
    array *frames;
    upw_status rc;
    CHECK(coded_strings_init(&to, strings, err));
    for (size_t i = 0, plain = 0; i < strings->length; i++) {
        slice value = array_value(strings, i);
        if (value.size > MAX_COMPRESSED_BYTES) goto done;
        if (!array_is_null(strings, i)) CHECK(deflater_run(&d, how, value, &to.data, err));
        coded_strings_end_one(&to, to.data.size);
        plain += value.size;
        bool is_judged = !is_asked && (plain >= TRIAL_BYTES || i + 1 == strings->length);
        if (is_judged && !is_worthwhile(to.data.size, plain)) goto done;
    }
    CHECK(coded_strings_finish(&to, &frames, err));
    replace_values(v, frames);
    v->of_values = how;
    v->size = array_bytes(frames);
done:
    coded_strings_free(&to);
    deflater_free(&d);
    return rc;
}

static upw_status choose_for_strings(leaf_encoder *e, asked_layout layout, const array *strings,
                                     encoded_values *v, upw_error *err) {
    enum { BEST_OF_SYMBOLS = 4 }; /* FSST seldom divides a size by more. */
    const encoding_hints *hints = &e->hints;
    bool is_zipped = layout == ASKED_FULL_ZIP, is_free = layout == ASKED_ANY_LAYOUT;
    size_t text = text_bytes_of(strings), offsets = v->size - text;
    size_t average = text / (strings->length - strings->null_count);
    if (!is_zipped) TRY(try_dictionary(hints, strings, v->size, v, err));
    if (v->dictionary && (v->size <= offsets + text / BEST_OF_SYMBOLS || hints->general.scheme ||
                          average >= LONG_VALUE_BYTES))
        return UPW_OK;
    if (hints->general.scheme) {
        bool is_alone = is_zipped || (is_free && average >= WIDE_VALUE_BYTES);
        return is_alone ? try_each_value(hints->general.level, true, v, err) : UPW_OK;
    }
    if (average >= LONG_VALUE_BYTES && !hints->compression && (is_zipped || is_free)) {
        int level = hints->general.level ? hints->general.level : QUICK_ZSTD_LEVEL;
        return try_each_value(level, false, v, err);
    }
    return try_symbols(e, strings, v, err);
}

/* ---- Any values ---- */

static bool are_sparse_vectors(const value_shape *shape, const array *values) {
    enum { LEAST_VECTOR_BYTES = 32, LEAST_NULL_BYTES = 16 << 10 };
    size_t width = shape->bits / 8;
    return shape->list_depth == 1 && shape->layout == LAYOUT_FIXED && width >= LEAST_VECTOR_BYTES &&
           values->null_count * 3 >= values->length &&
           values->null_count * width >= LEAST_NULL_BYTES;
}

/* See page_writer.h on lists in 2.1. */
static asked_layout layout_for(const leaf_encoder *e, const leaf *l, file_version version) {
    return l->lists && version == FILE_V2_1 ? ASKED_MINI_BLOCK : e->hints.layout;
}

static upw_status choose(leaf_encoder *e, const leaf *l, file_version version, const array *values,
                         encoded_values *v, upw_error *err) {
    const encoding_hints *hints = &e->hints;
    asked_layout layout = layout_for(e, l, version);
    bool is_zipped = layout == ASKED_FULL_ZIP;
    if (l->shape.list_depth) {
        if (!is_zipped && are_sparse_vectors(&l->shape, values)) v->of_chunks.scheme = SCHEME_LZ4;
        return UPW_OK;
    }
    if (v->dictionary)
        TRY(choose_for_numbers(hints, v, err));
    else if (l->shape.layout == LAYOUT_VARIABLE)
        TRY(choose_for_strings(e, layout, values, v, err));
    else if (l->shape.layout == LAYOUT_FIXED && !is_zipped)
        TRY(choose_for_fixed(hints, version, values, v, err));
    v->packs_levels = true;
    if (!is_zipped && !v->of_values.scheme) v->of_chunks = hints->general;
    if (version > FILE_V2_1 && v->dictionary && array_bytes(v->dictionary) <= MAX_COMPRESSED_BYTES)
        v->of_dictionary = hints->of_dictionary;
    return UPW_OK;
}

upw_status encode_values(leaf_encoder *e, const leaf *l, file_version version, const array *values,
                         encoded_values *v, upw_error *err) {
    *v = (encoded_values){.kind = CODEC_FLAT, .size = array_bytes(values)};
    if (leaf_field(l)->dictionary_index == TYPE_NULL)
        v->values = array_ref(values);
    else
        TRY(dictionary_encode(leaf_field(l), values, &v->values, &v->dictionary, err));
    if (e->compresses && !array_is_all_null(values)) TRY(choose(e, l, version, values, v, err));
    v->chunk_bytes = e->hints.chunk_bytes;
    v->layout = layout_for(e, l, version);
    if (v->of_values.scheme)
        v->layout = ASKED_FULL_ZIP;
    else if (v->dictionary || v->kind != CODEC_FLAT || v->of_chunks.scheme ||
             l->shape.layout == LAYOUT_BITS || (v->symbols && !v->layout))
        v->layout = ASKED_MINI_BLOCK;
    return UPW_OK;
}
