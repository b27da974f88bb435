#include "lance/file/encoding_hints.h"

#include "arrow/number.h"

typedef enum {
    HINT_COMPRESSION,
    HINT_LEVEL,
    HINT_LAYOUT,
    HINT_SPLIT,
    HINT_RUN_THRESHOLD,
    HINT_DIVISOR,
    HINT_RATIO,
    HINT_DICTIONARY_COMPRESSION,
    HINT_DICTIONARY_LEVEL,
    HINT_CHUNK_BYTES,
    HINT_COUNT
} hint;

#define KEY(name) "lance-encoding:" name

/* A hint is a number from `least` to `most`, or one of some words, which stand for their places. */
static const struct {
    const char *key, *expected;
    double unset, least, most;
    const char *words[5];
} hints[HINT_COUNT] = {
    [HINT_COMPRESSION] = {KEY("compression"), "none, fsst, lz4 or zstd",
                          .words = {NULL, "none", "fsst", "lz4", "zstd"}},
    [HINT_LEVEL] = {KEY("compression-level"), "a number up to 22", 0, -(1 << 17), 22},
    [HINT_LAYOUT] = {KEY("structural-encoding"), "miniblock or fullzip",
                     .words = {NULL, "miniblock", "fullzip"}},
    [HINT_SPLIT] = {KEY("bss"), "auto, off or on", .words = {"auto", "off", "on"}},
    [HINT_RUN_THRESHOLD] = {KEY("rle-threshold"), "a number, 0 or more", -1, 0, 1e18},
    [HINT_DIVISOR] = {KEY("dict-divisor"), "a number, 0 or more", 2, 0, 1e20},
    [HINT_RATIO] = {KEY("dict-size-ratio"), "a number above 0, up to 1", 0.8, 1e-300, 1},
    [HINT_DICTIONARY_COMPRESSION] =
        {KEY("dict-values-compression"), "none, lz4 or zstd",
         .words = {[SCHEME_NONE] = "none", [SCHEME_LZ4] = "lz4", [SCHEME_ZSTD] = "zstd"}},
    [HINT_DICTIONARY_LEVEL] = {KEY("dict-values-compression-level"), "a number up to 22", 0,
                               -(1 << 17), 22},
    [HINT_CHUNK_BYTES] = {KEY("minichunk-size"), "a number of bytes", 0, 1, 1e18},
};

static bool parse_hint(hint h, const char *text, double *out) {
    /* Lance refuses to write a table that names a scheme in capitals. */
    bool is_scheme = h == HINT_COMPRESSION || h == HINT_DICTIONARY_COMPRESSION;
    for (size_t i = 0; i < COUNT_OF(hints[h].words); i++) {
        const char *word = hints[h].words[i];
        *out = (double)i;
        if (word && (is_scheme ? !strcmp(text, word) : is_word(slice_of_text(text), word)))
            return true;
    }
    return hints[h].most > 0 && parse_double(slice_of_text(text), out) && *out >= hints[h].least &&
           *out <= hints[h].most;
}

static double hint_of(const leaf *l, hint h) {
    for (unsigned i = l->depth; i-- > 0;) {
        const char *text = metadata_get(&l->path[i].meta, hints[h].key);
        double value;
        if (text && parse_hint(h, text, &value)) return value;
    }
    return hints[h].unset;
}

encoding_hints encoding_hints_of(const leaf *l) {
    asked_compression asked = (asked_compression)hint_of(l, HINT_COMPRESSION);
    compression_scheme scheme = asked == ASKED_LZ4    ? SCHEME_LZ4
                                : asked == ASKED_ZSTD ? SCHEME_ZSTD
                                                      : SCHEME_NONE;
    return (encoding_hints){
        .compression = asked,
        .general = {scheme, (int)hint_of(l, HINT_LEVEL)},
        .layout = (asked_layout)hint_of(l, HINT_LAYOUT),
        .split = (asked_split)hint_of(l, HINT_SPLIT),
        .run_threshold = hint_of(l, HINT_RUN_THRESHOLD),
        .dictionary_divisor = MAX(hint_of(l, HINT_DIVISOR), 1),
        .dictionary_ratio = hint_of(l, HINT_RATIO),
        .of_dictionary = {(compression_scheme)hint_of(l, HINT_DICTIONARY_COMPRESSION),
                          (int)hint_of(l, HINT_DICTIONARY_LEVEL)},
        .chunk_bytes = (size_t)hint_of(l, HINT_CHUNK_BYTES),
    };
}

upw_status encoding_hints_check(const field *f, upw_error *err) {
    for (hint h = 0; h < HINT_COUNT; h++) {
        const char *text = metadata_get(&f->meta, hints[h].key);
        double value;
        if (text && !parse_hint(h, text, &value))
            return FAIL(err, UPW_INVALID, "field \"%s\": %s is \"%s\", but must be %s", f->name,
                        hints[h].key, text, hints[h].expected);
    }
    for (size_t i = 0; i < f->child_count; i++) TRY(encoding_hints_check(&f->children[i], err));
    return UPW_OK;
}
