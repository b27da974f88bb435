/* The first byte picks a file of the sample table, and the rest replaces it. The table is then
 * verified, read, written and maintained; and if it is damaged, so is a copy after a repair. Any of
 * that may fail, but none may crash, leak or hang.
 *
 * This reaches what is parsed only on the way into a table (key indexes, index definitions, tags,
 * hints), and whatever believes one file about another. */
#include <stdlib.h>

#include "repair/repair.h"
#include "repair/verify.h"
#include "support/bands.h"
#include "support/sample_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A manifest may truthfully declare a fragment whose bitmaps are larger than the fuzzer's limit. */
enum { MAX_BYTES = 4 << 20 };

static void *allocate_little(size_t size) {
    return size > MAX_BYTES ? NULL : malloc(size);
}

static void *reallocate_little(void *memory, size_t size) {
    return size > MAX_BYTES ? NULL : realloc(memory, size);
}

static upw_status note_damage(void *damaged, const char *path, const char *problem,
                              bool rebuildable, upw_error *err) {
    (void)path, (void)problem, (void)rebuildable, (void)err;
    *(bool *)damaged = true;
    return UPW_OK;
}

static void explained(upw_status rc) {
    ASSERT(rc == UPW_OK || test_err.message[0]);
    test_err.message[0] = '\0';
}

static void use(upw_table *t) {
    int64_t versions[BANDS];
    char *stats = NULL;
    for (uint64_t way = 0; way < BAND_READS - 1; way++) explained(bands_read(t, way, versions));
    explained(upw_stats(t, &stats, &test_err));
    upw_free(stats);
    explained(band_write(t, 0, 2, UPW_DURABILITY_SYNC));
    explained(upw_optimize(t, &test_err));
    explained(collect_all_garbage(t, &test_err));
}

/* Says whether damage was found. */
static bool try_table(size_t file, slice content, bool repair_first) {
    static const upw_allocator little = {allocate_little, reallocate_little, free};
    sim_disk *disk = sample_table_with(file, content);
    upw_set_allocator(&little);
    store *st;
    verify_totals totals;
    bool damaged = false;
    OK(sim_open(disk, &st, &test_err));
    if (repair_first) {
        char *report = NULL;
        explained(repair_table(st, sim_env(disk), &(repair_request){0}, &report, &test_err));
        upw_free(report);
    }
    explained(verify_table(st, &(verify_request){note_damage, &damaged}, &totals, &test_err));
    store_unref(st);
    actor a;
    explained(actor_open(disk, (upw_open_options){.manual_maintenance = true}, &a));
    if (a.table) use(a.table);
    explained(actor_close(&a));
    upw_set_allocator(NULL);
    sim_disk_free(disk);
    return damaged;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    size_t file = data[0] % sample_table()->count;
    slice content = slice_of(data + 1, size - 1);
    if (try_table(file, content, false)) try_table(file, content, true);
    return 0;
}
