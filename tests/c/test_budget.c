/* The memory budget: its shares, its spills, and tables that are far larger than it. */
#include <jansson.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/budget.h"
#include "base/buffer.h"
#include "base/parallel.h"
#include "base/thread.h"
#include "lance/file/page_cache.h"
#include "support/shop.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static memory_budget *budget_of(uint64_t limit_bytes) {
    memory_budget *b;
    OK(budget_new((budget_options){limit_bytes, test_directory()}, &b, &test_err));
    return b;
}

static void each_use_has_its_share_and_borrows_the_rest(void **state) {
    (void)state;
    memory_budget *b = budget_of(16 * MIB);
    assert_int_equal(budget_room(b, BUDGET_MEMTABLES), 8 * MIB);
    assert_int_equal(budget_room(b, BUDGET_CACHE), 4 * MIB);
    assert_int_equal(budget_room(b, BUDGET_WORK), 11 * MIB);
    budget_note(b, BUDGET_MEMTABLES, 8 * MIB);
    budget_note(b, BUDGET_CACHE, 3 * MIB);
    assert_int_equal(budget_room(b, BUDGET_WORK), 5 * MIB);
    budget_note(b, BUDGET_MEMTABLES, 100 * MIB);
    assert_int_equal(budget_room(b, BUDGET_WORK), 4 * MIB);
    assert_int_equal(budget_room(b, BUDGET_CACHE), MIB);

    budget_note(b, BUDGET_MEMTABLES, 0);
    budget_note(b, BUDGET_CACHE, 0);
    memory_budget *outer = budget_enter(b);
    void *block = mem_alloc(9, MIB);
    OK(budget_leave(outer, UPW_OK, NULL));
    assert_int_equal(budget_held_bytes(b), 9 * MIB);
    assert_int_equal(budget_room(b, BUDGET_MEMTABLES), 6 * MIB);
    assert_int_equal(budget_room(b, BUDGET_CACHE), 3 * MIB);
    budget_unref(b);
    mem_free(block);
}

static void the_cache_yields_to_the_other_uses(void **state) {
    (void)state;
    memory_budget *b = budget_of(16 * MIB);
    page_cache *cache;
    buffer *page;
    OK(page_cache_within(b, &cache, &test_err));
    OK(buffer_new(100 * KIB, &page, &test_err));
    for (uint64_t i = 0; i < 100; i++) page_cache_keep(cache, (cache_key){i}, (cached){NULL, page});
    assert_in_range(budget_held_bytes(b), 3 * MIB, 4 * MIB);
    budget_note(b, BUDGET_MEMTABLES, 11 * MIB);
    page_cache_keep(cache, (cache_key){100}, (cached){NULL, page});
    assert_in_range(budget_held_bytes(b) - 11 * MIB, MIB / 2, MIB);
    buffer_unref(page);
    page_cache_unref(cache);
    budget_unref(b);
}

static void a_growing_list_keeps_its_items_as_it_spills(void **state) {
    (void)state;
    memory_budget *b = budget_of(MIB), *outer = budget_enter(b);
    VEC(uint64_t) list = {0};
    for (uint64_t i = 0; i < 200000; i++) {
        OK(VEC_PUSH(list, hash_u64(i), &test_err));
        if (i == 100) assert_int_equal(budget_held_bytes(b), 0);
        if (i == 20000) assert_int_equal(budget_held_bytes(b), 256 * KIB);
    }
    assert_int_equal(budget_held_bytes(b), 0);
    assert_int_equal(budget_spilled_bytes(b), 2 * MIB);
    OK(budget_leave(outer, UPW_OK, NULL));
    OK(VEC_RESERVE(list, list.capacity, &test_err));
    assert_int_equal(budget_spilled_bytes(b), 0);
    for (uint64_t i = 0; i < list.count; i++) assert_int_equal(list.at[i], hash_u64(i));
    mem_free(list.at);
    budget_unref(b);
}

static upw_status allocate_block(void *blocks, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    return NEW(((uint8_t **)blocks)[index], 128 * KIB, err);
}

static upw_status share_out_blocks(void *context) {
    (void)context;
    uint8_t *blocks[12] = {0};
    memory_budget *b;
    TRY(budget_new((budget_options){MIB}, &b, &test_err));
    memory_budget *outer = budget_enter(b);
    upw_status rc = budget_leave(
        outer, parallel_for(3, COUNT_OF(blocks), allocate_block, blocks, &test_err), &test_err);
    if (rc == UPW_OK) {
        assert_int_equal(budget_held_bytes(b), KIB * 128 * 4);
        assert_int_equal(budget_spilled_bytes(b), KIB * 128 * 8);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++) mem_free(blocks[i]);
    assert_int_equal(budget_held_bytes(b) + budget_spilled_bytes(b), 0);
    budget_unref(b);
    return rc;
}

static void parallel_tasks_are_charged_and_failures_refunded(void **state) {
    (void)state;
    sweep_allocations(share_out_blocks, NULL);
}

static void a_spill_that_no_disk_takes_names_the_cause(void **state) {
    (void)state;
    memory_budget *b = budget_of(MIB), *outer = budget_enter(b);
    uint8_t *block;
    FAILS(budget_leave(outer, ALLOC(block, MIB << 40, &test_err), &test_err), UPW_NO_MEMORY,
          "does not fit the memory budget");

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, usual.rlim_max});
    outer = budget_enter(b);
    upw_status rc = budget_leave(outer, ALLOC(block, 2 * MIB, &test_err), &test_err);
    setrlimit(RLIMIT_FSIZE, &usual);
    FAILS(rc, UPW_NO_MEMORY, "File too large");
    assert_int_equal(budget_spilled_bytes(b), 0);
    budget_unref(b);
}

/* ---- Tables ---- */

static atomic_llong heap_bytes, peak_heap_bytes;

static void *counted(void *memory) {
    long long size = (long long)malloc_usable_size(memory);
    long long now = atomic_fetch_add(&heap_bytes, size) + size, peak = peak_heap_bytes;
    while (now > peak && !atomic_compare_exchange_weak(&peak_heap_bytes, &peak, now)) continue;
    return memory;
}

static void *counting_allocate(size_t size) {
    return counted(malloc(size));
}

static void *counting_reallocate(void *memory, size_t size) {
    heap_bytes -= (long long)malloc_usable_size(memory);
    return counted(realloc(memory, size));
}

static void counting_release(void *memory) {
    heap_bytes -= (long long)malloc_usable_size(memory);
    free(memory);
}

static void reopen(shop *s, upw_open_options options) {
    OK(upw_close(s->table, &test_err));
    heap_bytes = peak_heap_bytes = 0;
    options.struct_size = sizeof options;
    options.manual_maintenance = true;
    options.threads = 2;
    OK(upw_open(s->path, &options, &s->table, &test_err));
}

static uint64_t statistic(const shop *s, const char *name) {
    char *text;
    OK(upw_stats(s->table, &text, &test_err));
    json_t *stats = json_loads(text, 0, NULL), *value = json_object_get(stats, name);
    assert_true(json_is_integer(value));
    uint64_t number = (uint64_t)json_integer_value(value);
    json_decref(stats);
    upw_free(text);
    return number;
}

static void expect_products(const shop *s, upw_query query, size_t rows) {
    upw_batch *found = shop_query(s, query);
    assert_int_equal(upw_batch_rows(found), rows);
    shop_expect_products(s, found);
    upw_batch_free(found);
}

static void expect_answers(const shop *s) {
    const product *last = &s->products[s->size - 1];
    expect_products(
        s, (upw_query){.text = &(upw_text_search){sizeof(upw_text_search), last->title}}, 10);
    upw_vector_search near = {sizeof near, .vectors = last->vector, .dimension = SHOP_DIMENSION};
    expect_products(s, (upw_query){.near = &near}, 10);
    upw_order order[] = {{"title"}, {"color"}};
    expect_products(s, (upw_query){.order_by = order, .order_by_count = 2, .offset = s->size - 5},
                    5);
}

/* Gives the most that the heap held. */
static uint64_t live_a_life(uint64_t memory_bytes) {
    enum { ROWS = 30000, BATCH_ROWS = 1000 };
    shop s = shop_create(IN_MEMTABLE, ROWS, 0);
    shop_invent(&s, 0, ROWS);
    reopen(&s, (upw_open_options){.durability = UPW_DURABILITY_OS, .memory_bytes = memory_bytes});
    for (size_t first = 0; first < ROWS; first += BATCH_ROWS) {
        shop_write(&s, first, first + BATCH_ROWS);
        assert_in_range(statistic(&s, "memory_bytes"), 1, memory_bytes);
    }
    OK(upw_optimize(s.table, &test_err));
    upw_index vectors = {sizeof vectors, UPW_INDEX_VECTOR, "emb"};
    OK(upw_create_index(s.table, &vectors, &test_err));
    shop_index(&s, UPW_INDEX_TEXT, "title");
    shop_index(&s, UPW_INDEX_SCALAR, "price");
    OK(upw_update(s.table, "id % 4 = 0", &(upw_setting){"price", "price"}, 1, NULL, NULL,
                  &test_err));
    OK(upw_optimize(s.table, &test_err));
    expect_answers(&s);
    assert_int_equal(statistic(&s, "spilled_bytes"), 0);
    uint64_t peak = (uint64_t)peak_heap_bytes;
    shop_close(&s);
    return peak;
}

static void a_table_is_loaded_indexed_and_merged_within_its_budget(void **state) {
    (void)state;
    upw_set_allocator(&(upw_allocator){counting_allocate, counting_reallocate, counting_release});
    uint64_t bounded = live_a_life(MIB), free_to_grow = live_a_life(1024 * MIB);
    upw_set_allocator(NULL);
    assert_in_range(bounded, 0, 3 * MIB / 2);
    assert_in_range(free_to_grow, 3 * MIB, UINT64_MAX);
}

static void a_readers_own_index_and_a_large_write_spill(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, 40000, 0);
    shop_invent(&s, 0, s.size);
    for (upw_durability d = UPW_DURABILITY_ASYNC; d <= UPW_DURABILITY_SYNC; d++) {
        reopen(&s, (upw_open_options){.durability = d, .memory_bytes = 256 * KIB});
        shop_write(&s, 0, s.size);
        assert_true(statistic(&s, "spilled_bytes") > MIB / 2);
        OK(upw_checkpoint(s.table, &test_err));
        assert_int_equal(statistic(&s, "spilled_bytes"), 0);
    }

    reopen(&s, (upw_open_options){.read_only = true, .memory_bytes = 256 * KIB});
    expect_answers(&s);
    assert_true(statistic(&s, "spilled_bytes") > 0);
    assert_in_range(statistic(&s, "memory_bytes"), 0, 256 * KIB);
    shop_close(&s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_use_has_its_share_and_borrows_the_rest),
        cmocka_unit_test(the_cache_yields_to_the_other_uses),
        cmocka_unit_test(a_growing_list_keeps_its_items_as_it_spills),
        cmocka_unit_test(parallel_tasks_are_charged_and_failures_refunded),
        cmocka_unit_test(a_spill_that_no_disk_takes_names_the_cause),
        cmocka_unit_test(a_table_is_loaded_indexed_and_merged_within_its_budget),
        cmocka_unit_test(a_readers_own_index_and_a_large_write_spill),
    };
    return RUN_TESTS(tests, argc, argv);
}
