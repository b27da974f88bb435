#include "wal/files.h"

#include <stdlib.h>

#define EXTENSION ".arrow"

store_path wal_directory(shard_address shard) {
    return shard_path(shard, "/wal");
}

store_path wal_entry_path(shard_address shard, uint64_t position) {
    return shard_numbered_path(shard, "/wal/", position, EXTENSION);
}

bool wal_entry_parse(const char *name, uint64_t *position) {
    return shard_parse_numbered(name, EXTENSION, position);
}

upw_status wal_has_entry(store *st, shard_address shard, uint64_t position, bool *out,
                         upw_error *err) {
    return store_exists(st, wal_entry_path(shard, position).text, out, err);
}

upw_status wal_positions(store *st, shard_address shard, number_list *out, upw_error *err) {
    return shard_list_numbered(st, wal_directory(shard).text, EXTENSION, out, err);
}

static int compare_files(const void *left, const void *right) {
    const wal_file *a = left, *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

upw_status wal_list(store *st, shard_address shard, wal_files *out, upw_error *err) {
    store_listing listing;
    TRY(store_list(st, wal_directory(shard).text, LIST_DETAILS, &listing, err));
    out->count = 0;
    upw_status rc = VEC_RESERVE(*out, listing.count, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++) {
        wal_file file = {.size = listing.at[i].size, .modified_ns = listing.at[i].modified_ns};
        if (wal_entry_parse(listing.at[i].name, &file.position)) out->at[out->count++] = file;
    }
    if (out->count) qsort(out->at, out->count, sizeof *out->at, compare_files);
    store_listing_free(&listing);
    return rc;
}

const wal_file *wal_files_find(const wal_files *files, uint64_t position) {
    if (!files->count) return NULL;
    return bsearch(&(wal_file){position}, files->at, files->count, sizeof *files->at,
                   compare_files);
}
