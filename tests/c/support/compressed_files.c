#include "support/compressed_files.h"

#include "support/check.h"

void set_encoding_hint(field *f, size_t choice) {
    static const char *const hints[HINT_CHOICES][2] = {
        {NULL},
        {"lance-encoding:compression", "none"},
        {"lance-encoding:compression", "fsst"},
        {"lance-encoding:compression", "lz4"},
        {"lance-encoding:compression", "zstd"},
        {"lance-encoding:structural-encoding", "fullzip"},
        {"lance-encoding:structural-encoding", "miniblock"},
        {"lance-encoding:bss", "on"},
        {"lance-encoding:rle-threshold", "1"},
        {"lance-encoding:dict-divisor", "1000000"},
        {"lance-encoding:dict-size-ratio", "1"},
        {"lance-encoding:dict-values-compression", "lz4"},
        {"lance-encoding:minichunk-size", "1"},
        {"lance-encoding:minichunk-size", "1000000"},
    };
    if (choice)
        OK(metadata_set(&f->meta, hints[choice][0], slice_of_text(hints[choice][1]), &test_err));
}

upw_status write_compressed_file(store *st, const schema *s, file_version version,
                                 const array *rows, upw_error *err) {
    file_writer *w;
    TRY(file_writer_begin(st, "a", s, version, &w, err));
    file_writer_compress(w);
    upw_status rc = file_writer_append(w, rows, err);
    if (rc == UPW_OK) return file_writer_finish(w, 0, NULL, err);
    file_writer_abort(w);
    return rc;
}

fragment *expect_compressed_rows_back(const schema *s, file_version version, const array *rows,
                                      uint64_t *seed) {
    store *st = scratch_store();
    fragment *f;
    OK(write_compressed_file(st, s, version, rows, &test_err));
    OK(fragment_open_file(st, "a", NULL, &f, &test_err));
    for (size_t i = 0; i < rows->child_count; i++)
        expect_column(f, &s->root.children[i], rows->children[i], seed);
    OK(fragment_verify(f, &test_err));
    store_unref(st);
    return f;
}
