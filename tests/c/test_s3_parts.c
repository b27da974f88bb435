/* The parts of the S3 store that need no server. Nothing here sends a request. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/kinds.h"
#include "store/prefetcher.h"
#include "store/s3/cache.h"
#include "store/s3/http.h"
#include "store/s3/profile.h"
#include "store/s3/xml.h"
#include "support/check.h"

#define SETTINGS(...) ((const upw_setting[]){__VA_ARGS__, {0}})

static upw_status read_settings(const upw_setting *given, storage_settings *out) {
    size_t count = 0;
    while (given[count].key) count++;
    return storage_settings_read(given, count, out, &test_err);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void expect_profile(const char *text, const char *name, const char *key) {
    aws_profile p = {0};
    OK(aws_profile_parse(slice_of_text(text), name, &p, &test_err));
    assert_true(p.found);
    assert_string_equal(p.key ? p.key : "-", key);
    aws_profile_free(&p);
}

static void profiles_are_read_as_aws_reads_them(void **state) {
    (void)state;
#define KEY "aws_access_key_id"
#define LONG_NAME "123456789012_AWSReservedSSO_AdministratorAccess_eu-west-1_"
    expect_profile("\xef\xbb\xbf[a]\r\n" KEY "=k\r\n", "a", "k");
    expect_profile("[ profile  a ] # note\nAWS_ACCESS_KEY_ID: k", "a", "k");
    expect_profile("[a]\n" KEY " = k;1 ;2 #3=:\n", "a", "k;1 ;2 #3=:");
    expect_profile("[a]\n" KEY "=k\n;" KEY "=x\n  #" KEY "=x\nnonsense\n", "a", "k");
    expect_profile("[a]\n" KEY "=k\ns3 =\n  a = b\n\n  " KEY " = x\n", "a", "k");
    expect_profile("[a]\ns3 =\n  a = b\n" KEY " = k\n", "a", "k");
    expect_profile("[a]\n# s3 =\n  region = r\n  " KEY " = k\n", "a", "k");
    expect_profile("[a]\n[b]\n" KEY "=x\n", "a", "-");
    expect_profile("[profile \"a b\"]\n" KEY "=k\n", "a b", "k");
    expect_profile("[" LONG_NAME "a]\n" KEY "=k\n[" LONG_NAME "b]\n" KEY "=x\n", LONG_NAME "a",
                   "k");

    char *value = mem_format("%02000d", 7), *text = mem_format("[a]\n" KEY " = %s\n", value);
    expect_profile(text, "a", value);
    mem_free(value);
    mem_free(text);
    aws_profile p = {0};
    text = mem_format("[a]\n" KEY "=%0*d\n[b]\n" KEY "=k\n", PROFILE_LINE_BYTES, 7);
    FAILS(aws_profile_parse(slice_of_text(text), "a", &p, &test_err), UPW_LIMIT,
          "line 2 is longer");
    assert_null(p.key);
    expect_profile(text, "b", "k");
    mem_free(text);
}

static s3_summary summary_of(const char *body) {
    s3_summary s;
    OK(s3_read_summary(slice_of_text(body), "Done", &s, &test_err));
    return s;
}

static void a_reply_gives_the_elements_that_are_whole(void **state) {
    (void)state;
    s3_summary s =
        summary_of(" \n<?xml version=\"1.0\"?>\n <Done><ETag>&#34;e&quot;</ETag></Done>");
    assert_true(s.has_result);
    assert_string_equal(s.etag, "\"e\"");
    s = summary_of("<Done><Code><![CDATA[a<b]]></Code><Message>cut sh");
    assert_false(s.has_result || *s.message);
    assert_string_equal(s.code, "a<b");
    assert_false(summary_of("<Error><!-- <Done/> --></Error>").has_result);
    assert_false(summary_of("<!DOCTYPE Done [<!ENTITY a 'b'>]><Done>&a;</Done>").has_result);
    assert_false(summary_of("Bad Gateway").has_result);
}

static upw_status parse_texts(void *context) {
    (void)context;
    aws_profile p = {0};
    upw_status rc = aws_profile_parse(slice_of_text("[a]\nregion=r\n"), "a", &p, &test_err);
    assert_true(rc != UPW_OK || p.region);
    aws_profile_free(&p);
    TRY(rc);
    s3_summary s;
    TRY(s3_read_summary(slice_of_text("<a b='c'><Code>d</Code></a>"), "a", &s, &test_err));
    assert_true(s.has_result);
    return UPW_OK;
}

static void any_allocation_of_a_parser_may_fail(void **state) {
    (void)state;
    sweep_allocations(parse_texts, NULL);
}

static upw_status read_page(slice page, store_listing *out, char *token) {
    *out = (store_listing){0};
    upw_status rc = s3_read_listing(page, "a b/", out, token, &test_err);
    if (rc != UPW_OK) store_listing_free(out);
    return rc;
}

static void a_listing_is_read_whole_or_refused(void **state) {
    (void)state;
#define OBJECT(key)                                                                                \
    "<Contents><Key>" key "</Key><LastModified>1970-01-02T00:00:01.25Z</LastModified>"             \
    "<Size>7</Size></Contents>"
    slice page = slice_of_text(
        "<?xml version=\"1.0\"?><ListBucketResult xmlns=\"x\"><Prefix>a+b/</Prefix><KeyCount>3"
        "</KeyCount><NextContinuationToken>t&amp;&#x3D;</NextContinuationToken><IsTruncated>true"
        "</IsTruncated>" OBJECT("a+b/")
            OBJECT("a+b/c%2B%C3%A9") "<CommonPrefixes><Prefix>a%20b/d/</Prefix></CommonPrefixes>"
                                     "<EncodingType>url</EncodingType></ListBucketResult>");
    store_listing found;
    char token[S3_TOKEN_BYTES];
    OK(read_page(page, &found, token));
    assert_string_equal(token, "t&=");
    assert_int_equal(found.count, 2);
    assert_string_equal(found.at[0].name, "c+\xc3\xa9");
    assert_int_equal(found.at[0].size, 7);
    assert_int_equal(found.at[0].modified_ns, 86401250 * NS_PER_MS);
    assert_true(found.at[1].is_directory && strcmp(found.at[1].name, "d") == 0);
    store_listing_free(&found);
    while (page.size--) FAILS(read_page(page, &found, token), UPW_IO, "not a listing");
}

/* ---- The cache ---- */

static disk_cache *open_cache(const char *folder) {
    storage_settings settings;
    disk_cache *c;
    OK(read_settings(SETTINGS({"cache_directory", folder}, {"cache_size", "4M"}), &settings));
    OK(cache_open(&settings, &c, &test_err));
    return c;
}

enum { ENTRY_BYTES = 1 << 20 };

static void fill(cache_entry *e, uint8_t byte) {
    static uint8_t chunk[ENTRY_BYTES];
    memset(chunk, byte, sizeof chunk);
    OK(cache_fill(e, 0, slice_of(chunk, sizeof chunk), &test_err));
    assert_memory_equal(e->data, chunk, sizeof chunk);
}

static cache_entry map_entry(disk_cache *c, uint64_t number) {
    cache_entry e;
    OK(cache_map(c, (entry_key){{0, number}}, ENTRY_BYTES, &e, &test_err));
    return e;
}

static store_path entry_path(const char *folder, unsigned number) {
    return store_join(folder, "%032x.upw2", number);
}

static void the_cache_drops_only_its_own_unused_files(void **state) {
    (void)state;
    const char *folder = test_directory();
    store_path foreign = store_join(folder, "notes.txt"),
               stale = store_join(folder, "%032x.part", 1);
    write_file(foreign.text, "mine");
    write_file(stale.text, "what a killed writer left");
    disk_cache *c = open_cache(folder), *other = open_cache(folder);
    cache_entry held = map_entry(other, 0);
    fill(&held, 9);
    size_t kept = 0;
    for (uint8_t n = 1; n <= 12; n++) {
        cache_entry e = map_entry(c, n);
        fill(&e, n);
        cache_unmap(&e);
    }
    for (unsigned n = 0; n <= 12; n++) kept += access(entry_path(folder, n).text, F_OK) == 0;
    assert_int_equal(kept, 3);
    assert_int_equal(access(entry_path(folder, 0).text, F_OK), 0);
    assert_int_equal(access(entry_path(folder, 12).text, F_OK), 0);
    assert_int_equal(access(foreign.text, F_OK), 0);
    assert_int_not_equal(access(stale.text, F_OK), 0);
    cache_unmap(&held);
    cache_free(other);
    cache_free(c);
}

static void a_damaged_or_removed_entry_is_only_a_miss(void **state) {
    (void)state;
    const char *folder = test_directory();
    disk_cache *c = open_cache(folder);
    cache_entry e = map_entry(c, 1);
    assert_false(cache_use_chunk(&e, 0));
    fill(&e, 5);
    cache_unmap(&e);
    e = map_entry(c, 1);
    assert_true(cache_use_chunk(&e, 0));
    cache_unmap(&e);
    int file = open(entry_path(folder, 1).text, O_WRONLY);
    assert_int_equal(pwrite(file, "x", 1, 7000), 1);
    close(file);
    e = map_entry(c, 1);
    assert_false(cache_use_chunk(&e, 0));
    assert_int_equal(unlink(entry_path(folder, 1).text), 0);
    fill(&e, 5);
    cache_unmap(&e);
    cache_free(c);
}

/* ---- Prefetchers ---- */

static bool is_there(store *s, const char *path) {
    bool found;
    OK(store_exists(s, path, &found, &test_err));
    return found;
}

static void a_prefetcher_answers_until_a_read_differs(void **state) {
    (void)state;
    store *inner, *prefetcher;
    OK(memory_store_open("", env_system(), &inner, &test_err));
    OK(prefetcher_new(inner, &prefetcher, &test_err));
    assert_false(is_there(prefetcher, "a") || is_there(prefetcher, "b") ||
                 is_there(prefetcher, "d"));
    store_path paths[] = {{"a"}, {"b"}, {"c"}, {"d"}};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (i != 2) OK(store_put(inner, paths[i].text, NULL, 0, 0, &test_err));
    prefetcher_replay(prefetcher);
    assert_false(is_there(prefetcher, "a"));
    assert_true(is_there(prefetcher, "d"));
    assert_true(is_there(prefetcher, "b"));

    OK(prefetcher_load(prefetcher, paths, COUNT_OF(paths), &test_err));
    OK(store_remove_tree(inner, "", &test_err));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        buffer *content = NULL;
        assert_int_equal(store_get(prefetcher, paths[i].text, &content, NULL),
                         i < 2 ? UPW_OK : UPW_NOT_FOUND);
        buffer_unref(content);
    }
    store_unref(prefetcher);
    store_unref(inner);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_are_read_as_aws_reads_them),
        cmocka_unit_test(a_reply_gives_the_elements_that_are_whole),
        cmocka_unit_test(any_allocation_of_a_parser_may_fail),
        cmocka_unit_test(a_listing_is_read_whole_or_refused),
        cmocka_unit_test(the_cache_drops_only_its_own_unused_files),
        cmocka_unit_test(a_damaged_or_removed_entry_is_only_a_miss),
        cmocka_unit_test(a_prefetcher_answers_until_a_read_differs),
    };
    return RUN_TESTS(tests, argc, argv);
}
