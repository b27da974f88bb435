/* The settings of Lance's indexes. The first byte picks the kind of index, and whether the rest is
 * its details, the JSON in its file, or the whole file. */
#include "lance/index_details.h"
#include "parsers/parsers.h"
#include "support/index_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { DETAILS, JSON, FILE_BYTES, PLACES };
    if (size == 0) return 0;
    slice rest = slice_of(data + 1, size - 1);
    index_info index = {.type_url = "/lance.table.InvertedIndexDetails", .is_vector = data[0] & 1};
    const char *name = index.is_vector ? "index.idx" : "metadata.lance";
    store *st;
    ASSERT(store_open("memory://details", env_system(), &st, NULL) == UPW_OK);
    upw_status rc = UPW_OK;
    int place = data[0] / 2 % PLACES;
    if (place == DETAILS)
        index.details = rest;
    else if (place == JSON)
        rc = index_file_put(st, &index, name, index.is_vector ? "lance:index" : "params", rest,
                            NULL);
    else
        rc = store_put(st, index_file_path(&index, name).text, &rest, 1, 0, NULL);
    if (rc == UPW_OK) {
        index_details *d;
        ASSERT(index_details_read(st, &index, &(field){.type = TYPE_STRING}, &d, NULL) == UPW_OK);
        ASSERT(d->problem.code != UPW_OK || !index.is_vector || d->metric);
        index_details_unref(d);
    }
    store_unref(st);
    return 0;
}
