#include "support/index_files.h"

#include "lance/file/writer.h"

store_path index_file_path(const index_info *index, const char *name) {
    return store_join("_indices", "%s/%s", lance_uuid_text(index->id).text, name);
}

upw_status index_file_put(store *st, const index_info *index, const char *name, const char *key,
                          slice value, upw_error *err) {
    upw_status rc;
    schema *s = NULL;
    field f = {0};
    file_writer *w;
    CHECK(schema_new(&s, err));
    CHECK(field_init(&f, "unused", TYPE_UINT64, false, err));
    f.id = 0;
    CHECK(field_add_child(&s->root, &f, err));
    CHECK(metadata_set(&s->root.meta, key, value, err));
    CHECK(file_writer_begin(st, index_file_path(index, name).text, s, FILE_V2_0, &w, err));
    rc = file_writer_finish(w, 0, NULL, err);
done:
    field_free(&f);
    schema_unref(s);
    return rc;
}
