#include "support/sample_table.h"

#include "support/bands.h"
#include "support/objects.h"

static void fill(upw_table *t) {
    bands_fill(t);
    OK(upw_checkpoint(t, &test_err));
    OK(band_write(t, 0, 1, UPW_DURABILITY_SYNC));
    OK(upw_checkpoint(t, &test_err));
    OK(collect_all_garbage(t, &test_err));
    OK(band_write(t, 1, 1, UPW_DURABILITY_SYNC));
    OK(band_write(t, 1, 2, UPW_DURABILITY_SYNC));
    OK(upw_flush(t, &test_err));
    OK(upw_maintain(t, &test_err));
    OK(band_write(t, 2, 1, UPW_DURABILITY_SYNC));
    upw_schema *added;
    OK(upw_schema_parse("more struct<tags: list<string>>", &added, &test_err));
    OK(upw_add_columns(t, NULL, added, &test_err));
    upw_schema_free(added);
    OK(band_write(t, 3, 1, UPW_DURABILITY_OS));
}

static void gather(store *st, const char *directory, sample_files *files) {
    store_listing listing;
    OK(store_list(st, directory, 0, &listing, &test_err));
    for (size_t i = 0; i < listing.count; i++) {
        store_path path = store_join(directory, "%s", listing.at[i].name);
        if (listing.at[i].is_directory) {
            gather(st, path.text, files);
            continue;
        }
        sample_file file;
        OK(STRDUP(file.path, path.text, &test_err));
        OK(store_get(st, file.path, &file.content, &test_err));
        OK(VEC_PUSH(*files, file, &test_err));
    }
    store_listing_free(&listing);
}

const sample_files *sample_table(void) {
    static sample_files files;
    if (files.count) return &files;
    sim_disk *disk = sim_disk_new(1);
    upw_schema *columns;
    actor writer;
    OK(upw_schema_parse(BAND_COLUMNS, &columns, &test_err));
    OK(sim_create_table(disk, columns, bands_options(false)));
    OK(actor_open(disk, (upw_open_options){.manual_maintenance = true}, &writer));
    fill(writer.table);
    OK(put_text(writer.store, "_refs/tags/kept.json", "{\"branch\":null,\"version\":6}", 0));
    gather(writer.store, "", &files);
    assert_in_range(files.count, 1, UINT8_MAX);
    OK(actor_close(&writer));
    upw_schema_free(columns);
    sim_disk_free(disk);
    return &files;
}

sim_disk *sample_table_with(size_t replaced, slice content) {
    const sample_files *files = sample_table();
    sim_disk *disk = sim_disk_new(2);
    sim_advance(disk, NS_PER_SECOND);
    store *st;
    OK(sim_open(disk, &st, &test_err));
    for (size_t i = 0; i < files->count; i++) {
        slice whole = i == replaced ? content : buffer_slice(files->at[i].content);
        OK(store_put(st, files->at[i].path, &whole, 1, 0, &test_err));
    }
    store_unref(st);
    return disk;
}
