/* Usage: write_seeds DIRECTORY
 * Writes the first inputs of each fuzz target into DIRECTORY/fuzz_NAME/. The binary ones are what
 * this build's own writers make, so they follow the formats as those change. */
#include <stdio.h>

#include "arrow/cdata.h"
#include "arrow/ipc_write.h"
#include "arrow/jsonb.h"
#include "arrow/type_text.h"
#include "arrow/value.h"
#include "index/kind.h"
#include "index/scalar/scalar_index.h"
#include "index/scalar/zone_map.h"
#include "lance/deletions.h"
#include "parsers/parsers.h"
#include "segment/sidecar.h"
#include "support/data_files.h"
#include "support/ipc_bytes.h"
#include "support/random_rows.h"
#include "support/sample_table.h"
#include "support/texts.h"
#include "support/vectors.h"

static store *corpus;

/* A target, and the first byte of its input, if that is a choice. */
typedef struct parser {
    const char *target;
    int choice;
} parser;

enum { NO_CHOICE = -1 };

static void seed_parts(parser p, slice head, slice rest) {
    static unsigned count;
    uint8_t choice = (uint8_t)p.choice;
    slice parts[] = {slice_of(&choice, p.choice != NO_CHOICE), head, rest};
    OK(store_put(corpus, store_join("", "fuzz_%s/seed-%u", p.target, count++).text, parts,
                 COUNT_OF(parts), 0, &test_err));
}

static void seed(parser p, slice content) {
    seed_parts(p, slice_of_text(""), content);
}

static void seed_buffer(parser p, buffer *taken) {
    seed(p, buffer_slice(taken));
    buffer_unref(taken);
}

static void seed_object(parser p, store *st, const char *path) {
    buffer *content;
    OK(store_get(st, path, &content, &test_err));
    seed_buffer(p, content);
}

static void seed_table_files(void) {
    static const struct {
        const char *in_path;
        parser parser;
    } kinds[] = {{".manifest", {"metadata", METADATA_MANIFEST}},
                 {"_deletions/", {"metadata", METADATA_DELETIONS}},
                 {"/manifest/", {"metadata", METADATA_SHARD_MANIFEST}},
                 {"/wal/", {"arrow", ARROW_WAL_ENTRY}},
                 {SIDECAR_DIRECTORY, {"sidecars", SIDECAR_CONTAINER}},
                 {".lance", {"data_file", NO_CHOICE}}};
    const sample_files *files = sample_table();
    for (size_t i = 0; i < files->count; i++) {
        slice content = buffer_slice(files->at[i].content);
        seed((parser){"table", (int)i}, content);
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            if (strstr(files->at[i].path, kinds[k].in_path)) seed(kinds[k].parser, content);
    }
}

static void seed_deletions(store *scratch) {
    enum { ROWS = 140001 };
    static uint64_t deleted[(ROWS + 63) / 64];
    deleted[3] = deleted[2000] = 0x8421;
    memset(deleted + 1024, 0xff, 512);
    deletion_ref file;
    OK(deletions_write(scratch, env_system(), "", 0, 0, deleted, ROWS, 0, &file, &test_err));
    seed_object((parser){"metadata", METADATA_DELETIONS}, scratch,
                deletions_path("", 0, &file).text);
}

static void seed_listing(void) {
    seed((parser){"metadata", METADATA_S3_LISTING},
         slice_of_text("<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>"
                       "t&amp;&#61;</NextContinuationToken><EncodingType>url</EncodingType>"
                       "<Contents><Key>a+%2B</Key><LastModified>2025-01-02T03:04:05.678Z"
                       "</LastModified><Size>7</Size></Contents><CommonPrefixes><Prefix>b/"
                       "</Prefix></CommonPrefixes></ListBucketResult>"));
}

static void seed_profile(void) {
    seed((parser){"metadata", METADATA_AWS_PROFILE},
         slice_of_text("[profile a]\r\n# b\naws_access_key_id = k\ns3 =\n  region: r\n[b]\n"));
    static const char *const keys[] = {
        "<a><b><Credentials><AccessKeyId>k</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
        "<Expiration>2030-01-31T12:00:00.5Z</Expiration></Credentials></b></a>",
        "{\"Version\":1,\"AccessKeyId\":\"k\",\"SecretAccessKey\":\"s\",\"Token\":\"t\","
        "\"Expiration\":\"2030-01-31T12:00:00+01:00\"}",
        "{\"roleCredentials\":{\"accessKeyId\":\"k\",\"secretAccessKey\":\"s\",\"expiration\":7}}",
        "http://[::1]:80/a?b=c"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        seed((parser){"metadata", METADATA_AWS_KEYS}, slice_of_text(keys[i]));
}

static void seed_baseline(void) {
    static const uint64_t words[] = {
        7, 1,  1, 1, /* a column */ 1, 99, /* a generation */ 5, 6, 1, 3, 3,
        1, 77, 1, 2, /* a state */ 11, 12};
    seed((parser){"sidecars", SIDECAR_BASELINE}, slice_of(words, sizeof words));
}

static void seed_kill_list(void) {
    static const uint32_t words[] = {1, 0, 2, /* rows */ 5, 999, /* another segment */ 3, 0, 0};
    seed((parser){"sidecars", SIDECAR_KILL_LIST}, slice_of(words, sizeof words));
}

static void seed_ipc(const schema *s, const array *rows) {
    ipc_output o = {0};
    buffer *joined;
    OK(ipc_write_schema(&o, s, IPC_FIELD_IDS, &test_err));
    OK(ipc_write_batch(&o, s, rows, &test_err));
    OK(ipc_write_end(&o, &test_err));
    OK(ipc_output_join(&o, &joined, &test_err));
    seed((parser){"cli_input", 0}, buffer_slice(joined));
    seed_buffer((parser){"arrow", ARROW_IPC}, joined);

    ipc_output_free(&o);
}

static void seed_type(const field *f, const array *values) {
    bytes type = {0};
    value_text room;
    struct ArrowSchema exported;
    OK(field_type_format(f, &type, &test_err));
    bool has_text = !f->child_count && !array_is_null(values, 0);
    seed_parts((parser){"languages", LANGUAGE_TYPE}, slice_of(type.data, type.size + 1),
               has_text ? value_format(f, values, 0, &room) : slice_of_text("f.`c0`"));
    bytes_free(&type);
    OK(cdata_export_field(f, &exported, &test_err));
    seed((parser){"languages", LANGUAGE_TYPE}, slice_of_text(exported.format));
    exported.release(&exported);
}

static void seed_random_rows(store *scratch, uint64_t round) {
    uint64_t state = round;
    schema *s = random_schema(&state, 1, (random_types){round % 3, .dictionaries = true});
    array *rows = random_array(&state, &s->root, 1 + random_below(&state, 20));
    seed_ipc(s, rows);
    seed_type(&s->root.children[0], rows->children[0]);
    /* The older file versions cannot hold every type. */
    for (file_version version = FILE_V2_0; version <= FILE_V2_2; version += FILE_V2_2) {
        store_path path = store_join("", "%u-%u", (unsigned)round, version);
        if (write_data_file(scratch, path.text, s, version, rows, 100, NULL, NULL) == UPW_OK)
            seed_object((parser){"data_file", NO_CHOICE}, scratch, path.text);
    }
    array_unref(rows);
    schema_unref(s);
}

static void seed_scalar_indexes(void) {
    schema *s = schema_with_ids("i int8, s string");
    for (uint64_t round = 0; round < 6; round++) {
        const field *f = &s->root.children[round % 2];
        uint64_t state = round;
        array *values = random_array(&state, f, 10 + 30 * round);
        column *c;
        buffer *built;
        OK(column_of_array(f, values, &c, &test_err));
        OK(scalar_index_build(c, ONE_ENTRY_EACH, NULL, NULL, &built, &test_err));
        seed_buffer((parser){"sidecars", SIDECAR_SCALAR}, built);
        OK(zone_map_build(c, &built, &test_err));
        seed_buffer((parser){"sidecars", SIDECAR_SCALAR}, built);
        column_free(c);
        array_unref(values);
    }
    schema_unref(s);
}

static void seed_scalar_sections(void) {
    static char numbers[SCALAR_SIDECAR_ROWS][8];
    const char *rows[SCALAR_SIDECAR_ROWS];
    for (unsigned i = 0; i < SCALAR_SIDECAR_ROWS; i++) {
        snprintf(numbers[i], sizeof numbers[i], "%u", i);
        rows[i] = i % 100 ? numbers[i] : NULL;
    }
    test_texts texts;
    built_index *index;
    OK(texts_init(&texts, rows, COUNT_OF(rows), &test_err));
    index_input in = {&(index_def){.type = UPW_INDEX_SCALAR}, texts.column, 0, COUNT_OF(rows)};
    OK(scalar_index_kind.build(&in, &index, &test_err));
    seed((parser){"sidecars", SIDECAR_SCALAR_SECTIONS}, index->scalar_bytes);
    built_index_unref(index);
    texts_free(&texts);
}

static void seed_search_indexes(uint32_t rows) {
    test_texts texts;
    text_part *part;
    OK(texts_init_random(&texts, rows, rows, &test_err));
    OK(text_part_build(&(text_options){0}, texts.column, 0, rows, NULL, &part, &test_err));
    seed((parser){"sidecars", SIDECAR_TEXT}, text_part_bytes(part));
    text_part_unref(part);
    texts_free(&texts);

    vector_set vectors;
    buffer *built;
    set_init(&vectors, rows / 4, 4);
    set_fill(&vectors, &(uint64_t){rows});
    set_seal(&vectors, TYPE_FLOAT32, 0);
    OK(vector_index_build(&(vector_options){UPW_METRIC_L2, 2, 8}, vectors.column, 0, rows / 4,
                          &(build_control){.threads = 1}, &built, &test_err));
    seed_buffer((parser){"sidecars", SIDECAR_VECTOR}, built);
    set_free(&vectors);
}

static const char *const expressions[] = {
    "to_char(z + INTERVAL '1 month 2 days', '%F %-d %.3f %:z %s') < to_char(t, '%+')",
    "to_timestamp('1 Mar 24 1:02:03.5 PM +0100', '%d %b %y %I:%M:%S%.f %p %z') > z",
    "arrow_cast([t], 'FixedSizeList(1 x Timestamp(Second, Some(\"+05:30\")))') = [z]",
    "CAST(CAST({a: i} AS json) AS struct<a: int8>) = p OR array_union(l, [g]) = map_keys(m)",
    "i BETWEEN -1 AND 7 OR u NOT IN (0, 1, NULL) AND NOT b IS TRUE",
    "s LIKE 'é%' ESCAPE '!' OR lower(s) || 'x' ILIKE '_2\\%' OR s IS NOT DISTINCT FROM x",
    "CASE WHEN f > 1e3 THEN n * 2 WHEN b THEN n / 3 ELSE -n % 7 END >= CAST(i AS decimal(38, 2))",
    "d < DATE '2024-02-29' AND t + INTERVAL '1 day' > TIMESTAMP '2024-01-01 00:00:00'",
    "date_part('year', t) = EXTRACT(month FROM d) OR date_trunc('day', t) - t < e",
    "array_has(l, 'a') OR array_length(l) > 0 OR l[1] = s OR p.a = m['k'] OR `i`::float = \"f\"",
    "regexp_like(s, '^(a|b)+$') AND substr(trim(s), 2, 3) <> replace(s, 'a', concat(s, X'ff'))",
    "coalesce(nullif(abs(i), 7), round(f, 1), power(u, 2), TRY_CAST(s AS bigint)) IS NULL",
    "json_get_int(json_get(s, 'a'), 0) > json_array_length(x, '$.b') OR CAST(i AS json) = '1'",
    "json_extract_with_type('[1]', s)['value'] IS NULL OR json_array_contains(s, '$', u)",
    "TRY_CAST(s AS uuid) = '3f2b8c1e-0a4d-4e6f-9b7a-5c1d2e3f4a5b' OR json_extract(s, s) = s",
};

static const char *const text_queries[] = {
    "+red -green \"red blue\"~2 blu*\nred blue\ngreen red",
    "a:(red OR bleu^2) AND NOT b:gren~1\nRéd éléphants\ngreen, l'éléphant 東京 3.14",
};

static const char *const input_files[] = {
    "id,f,s,d,v,op\n1,2.5,\"a \"\"b\"\"\nc\",2024-02-29,\"[1,2]\",u\r\n2,,x,,,d\n",
    "\xef\xbb\xbfsep=;\nid;n;d;t;b\n1;1.234,50;29.02.2024;01/02/2024 1:45 PM;yes\n",
    "id\tc\te\tx\n1\t13:45:00\tPT1S\tAAEC\n",
    "{\"id\":1,\"s\":\"\\u00e9\\n\",\"l\":[\"a\",null],\"v\":[1,2e0]}\n{\"id\":2,\"op\":\"d\"}\n",
    "[{\"id\":1,\"p\":{\"a\":1,\"b\":[0.5]},\"m\":{\"k\":1},\"t\":\"2024-02-29T13:45:00Z\"}]",
};

static void seed_texts(void) {
    for (size_t i = 0; i < COUNT_OF(expressions); i++)
        seed((parser){"languages", LANGUAGE_SQL}, slice_of_text(expressions[i]));
    for (size_t i = 0; i < COUNT_OF(text_queries); i++)
        seed_parts((parser){"languages", LANGUAGE_TEXT_QUERY}, slice_of("", 1),
                   slice_of_text(text_queries[i]));
    for (size_t i = 0; i < 2 * COUNT_OF(input_files); i++)
        seed((parser){"cli_input", (int)(i % 2)}, slice_of_text(input_files[i / 2]));
}

static const char *const json_texts[] = {
    "{\"b\": [1, -300, 2.5e-7, 18446744073709551616, 0.12345678901234567891], \"a\": {}}",
    "[true, false, null, \"\\u00e9\\ud83d\\ude00\\n\", [{\"n\": 5, \"t\": \"red\"}]]",
    "-1234567890123456789012345678901234567890.5",
};

static const char *const json_paths[] = {
    "$.b[0, 1 to last - 1]",
    "$.**{1 to 2}?(@.n > 1 && (@.t starts with \"r\" || exists(@.*)))",
    "$[\"b\"][0] * -2.5",
    "-$.b[*]",
};

static void seed_json(void) {
    jsonb_coder coder = {0};
    for (size_t i = 0; i < COUNT_OF(json_texts); i++) {
        slice text = slice_of_text(json_texts[i]), document;
        OK(jsonb_parse(&coder, text, &document, &test_err));
        seed((parser){"json", JSON_TEXT}, text);
        seed((parser){"json", JSON_STORED}, document);
        for (size_t k = 0; k < COUNT_OF(json_paths); k++)
            seed_parts((parser){"json", JSON_PATH},
                       slice_of(json_paths[k], strlen(json_paths[k]) + 1), document);
    }
    jsonb_coder_free(&coder);
}

/* A version, a type, two hints, and text, whose letters serve as steps. */
static void seed_encoders(void) {
    static const char steps[] = "\4\377\40\1the quick brown fox jumps over the lazy dog\6\310\30\0";
    for (unsigned i = 0; i < 54; i++) {
        const uint8_t head[] = {(uint8_t)(i / 9), (uint8_t)i, (uint8_t)(i < 27 ? 0 : i), 0};
        seed_parts((parser){"encoders", NO_CHOICE}, slice_of(head, sizeof head),
                   slice_of(steps, sizeof steps - 1));
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: write_seeds DIRECTORY\n", stderr);
        return 2;
    }
    OK(store_open(argv[1], env_system(), &corpus, &test_err));
    store *scratch = scratch_store();
    seed_table_files();
    seed_deletions(scratch);
    seed_listing();
    seed_profile();
    seed_baseline();
    seed_kill_list();
    for (uint64_t round = 0; round < 90; round++) seed_random_rows(scratch, round);
    seed_encoders();
    seed_scalar_indexes();
    seed_scalar_sections();
    seed_search_indexes(12);
    seed_search_indexes(200);
    seed_texts();
    seed_json();
    store_unref(scratch);
    store_unref(corpus);
    return 0;
}
