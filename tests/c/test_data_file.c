/* Our writer against our reader. tests/python/test_data_files.py holds both against pylance. */
#include "lance/fields.h"
#include "support/check.h"
#include "support/data_files.h"
#include "support/random_rows.h"

/* Draws until the version can hold both the schema and the rows. */
static void random_table(uint64_t *seed, file_version version, size_t rows, schema **s,
                         array **batch) {
    for (;;) {
        random_types types = {.depth = (unsigned)random_below(seed, 4), .dictionaries = true};
        *s = random_schema(seed, 1 + random_below(seed, 2), types);
        if (file_version_holds(version, *s, NULL) == UPW_OK) {
            *batch = random_array(seed, &(*s)->root, rows);
            if (file_version_holds_rows(version, *s, *batch, NULL) == UPW_OK) return;
            array_unref(*batch);
        }
        schema_unref(*s);
    }
}

static void random_tables_come_back(void **state) {
    (void)state;
    store *st = scratch_store();
    uint64_t first = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = first; round < first + test_setting("UPWELL_ROUNDS", 300); round++) {
        uint64_t seed = round;
        file_version version = round % 3;
        size_t rows = random_below(&seed, random_below(&seed, 10) ? 200 : 9000);
        schema *s;
        array *batch;
        data_file_ref ref;
        fragment *f;
        random_table(&seed, version, rows, &s, &batch);
        OK(write_data_file(st, "data/a", s, version, batch, 1 + random_below(&seed, rows + 1), &ref,
                           &test_err));
        OK(fragment_open(st, "data", &ref, 1, rows, NULL, &f, &test_err));
        expect_column(f, &s->root, batch, &seed);
        for (size_t i = 0; i < batch->child_count; i++)
            expect_column(f, &s->root.children[i], batch->children[i], &seed);
        OK(fragment_verify(f, &test_err));
        fragment_unref(f);
        data_file_ref_free(&ref);
        array_unref(batch);
        schema_unref(s);
    }
    store_unref(st);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_tables_come_back),
    };
    return RUN_TESTS(tests, argc, argv);
}
