/* Schemas as Lance's messages, and the guards around protobuf-c. */
#include "arrow/type_text.h"
#include "file.pb-c.h"
#include "lance/fields.h"
#include "lance/protobuf.h"
#include "support/check.h"
#include "support/random_rows.h"

static upw_status pack_schema(const schema *s, bytes *out) {
    pb_pool pool = {0};
    Pb__Schema *message;
    upw_status rc = fields_to_message(&pool, &s->root, &message, &test_err);
    if (rc == UPW_OK) rc = pb_pack(&message->base, out, &test_err);
    pb_pool_free(&pool);
    return rc;
}

static upw_status unpack_schema(slice packed, schema **out) {
    pb_pool pool = {0};
    Pb__Schema *message;
    upw_status rc = pb_unpack(&pool, &pb__schema__descriptor, packed, &message, &test_err);
    if (rc == UPW_OK) rc = fields_from_message(message, out, &test_err);
    pb_pool_free(&pool);
    return rc;
}

static void expect_same_fields(const field *a, const field *b) {
    assert_true(a->id == b->id && a->key_position == b->key_position);
    assert_true(a->nullable == b->nullable && a->dictionary_index == b->dictionary_index);
    assert_string_equal(a->name, b->name);
    for (size_t i = 0; field_lists_children(a) && i < a->child_count; i++)
        expect_same_fields(&a->children[i], &b->children[i]);
}

static upw_status round_trip(void *context) {
    const schema *s = context;
    schema *back = NULL;
    bytes packed = {0};
    upw_status rc;
    CHECK(fields_check_storable(&s->root, FILE_V2_2, &test_err));
    CHECK(pack_schema(s, &packed));
    CHECK(unpack_schema(bytes_slice(&packed), &back));
    assert_true(field_same_type(&s->root, &back->root));
    expect_same_fields(&s->root, &back->root);
done:
    schema_unref(back);
    bytes_free(&packed);
    return rc;
}

static schema *numbered(schema *s) {
    int32_t next_id = 5;
    fields_assign_ids(&s->root, &next_id);
    assert_non_null(field_find_id(&s->root, next_id - 1));
    assert_null(field_find_id(&s->root, next_id));
    return s;
}

static schema *parsed(const char *text) {
    schema *s;
    OK(schema_parse(text, &s, &test_err));
    return numbered(s);
}

static void storable_schemas_come_back_the_same(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    int stored = 0;
    for (int round = 0; round < 600; round++) {
        schema *s = numbered(random_schema(&seed, 2, (random_types){3, 0, true}));
        upw_status rc = round_trip(s);
        if (rc != UPW_OK) FAILS(rc, UPW_UNSUPPORTED, "cannot store");
        stored += rc == UPW_OK;
        schema_unref(s);
    }
    assert_true(stored > 100);
}

static const char rich_schema[] = "t timestamp(us, UTC), b string primary key, v vector(3), "
                                  "m map<string, fixed_list<struct<d: decimal(5, 2)>, 2>>";

static void a_damaged_schema_is_an_error_or_a_schema(void **state) {
    (void)state;
    schema *s = parsed(rich_schema), *back;
    sweep_allocations(round_trip, s);
    bytes packed = {0}, again = {0};
    OK(pack_schema(s, &packed));
    size_t refused = 0;
    for (size_t bit = 0; bit < packed.size * 8; bit++) {
        packed.data[bit / 8] ^= 1 << bit % 8;
        if (unpack_schema(bytes_slice(&packed), &back) == UPW_OK) {
            OK(pack_schema(back, &again));
            schema_unref(back);
        } else {
            refused++;
        }
        packed.data[bit / 8] ^= 1 << bit % 8;
    }
    assert_true(refused > packed.size);
    bytes_free(&packed);
    bytes_free(&again);
    schema_unref(s);
}

static void what_cannot_be_stored_is_named(void **state) {
    (void)state;
    static const struct {
        const char *schema;
        file_version version;
        upw_status code;
        const char *words;
    } cases[] = {
        {"s struct<m: map<string, int8>>", FILE_V2_1, UPW_UNSUPPORTED, "\"s\": a Lance 2.1 file"},
        {"f fixed_list<struct<a: int8>, 2>", FILE_V2_0, UPW_UNSUPPORTED, "needs file version 2.2"},
        {"f fixed_list<string, 2>", FILE_V2_2, UPW_UNSUPPORTED, "fixed width"},
        {"d dictionary<int8, timestamp(s)>", FILE_V2_2, UPW_UNSUPPORTED, "dictionaries"},
        {"`a.b` int8", FILE_V2_2, UPW_INVALID, "no '.'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        schema *s = parsed(cases[i].schema);
        FAILS(fields_check_storable(&s->root, cases[i].version, &test_err), cases[i].code,
              cases[i].words);
        schema_unref(s);
    }
    schema *twins =
        parsed("s struct<a: int8, b: int8>"); /* Text cannot repeat a name; Arrow can. */
    OK(field_rename_child(twins->root.children, 1, "a", &test_err));
    FAILS(fields_check_storable(&twins->root, FILE_V2_2, &test_err), UPW_INVALID,
          "two columns are named \"a\"");
    schema_unref(twins);
}

static void a_key_declared_in_metadata_is_ordered_as_lance_orders_it(void **state) {
    (void)state;
    schema *s = parsed("a int8, b int8, c int8, d int8");
    field *f = s->root.children;
    OK(metadata_set(&f[0].meta, KEY_FLAG_METADATA, slice_of_text("true"), &test_err));
    OK(metadata_set(&f[1].meta, KEY_FLAG_METADATA, slice_of_text("false"), &test_err));
    OK(metadata_set(&f[2].meta, KEY_POSITION_METADATA, slice_of_text("7"), &test_err));
    OK(metadata_set(&f[3].meta, KEY_POSITION_METADATA, slice_of_text("2"), &test_err));
    OK(fields_apply_declared_key(&s->root, &test_err));
    const int32_t expected[] = {3, 0, 2, 1};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(f[i].key_position, expected[i]);
    schema_unref(s);
}

static void nesting_is_bounded(void **state) {
    (void)state;
    enum { DEPTH = UPW_MAX_NESTING + 1 };
    Pb__Field fields[DEPTH], *list[DEPTH];
    for (int i = 0; i < DEPTH; i++) {
        pb__field__init(list[i] = &fields[i]);
        fields[i].id = i;
        fields[i].parent_id = i - 1;
        fields[i].logical_type = "struct";
    }
    Pb__Schema message = {.n_fields = DEPTH, .fields = list};
    schema *s;
    FAILS(fields_from_message(&message, &s, &test_err), UPW_LIMIT, "nested over");
    fields[1].parent_id = 2;
    FAILS(fields_from_message(&message, &s, &test_err), UPW_CORRUPT, "follow its parent");

    /* A message that holds itself, as an encoding may. */
    ProtobufCMessageDescriptor type = pb__file_descriptor__descriptor;
    ProtobufCFieldDescriptor members[] = {type.fields[0], type.fields[1]};
    members[0].descriptor = &type;
    type.fields = members;
    uint8_t nested[3 * PB_MAX_DEPTH];
    for (size_t at = 0; at < sizeof nested; at += 3) {
        size_t rest = sizeof nested - at - 3;
        memcpy(nested + at, (uint8_t[]){0x0a, 0x80 | (rest & 127), rest >> 7}, 3);
    }
    pb_pool pool = {0};
    void *out;
    FAILS(pb_unpack(&pool, &type, slice_of(nested, sizeof nested), &out, &test_err), UPW_CORRUPT,
          "nested over");
    OK(pb_unpack(&pool, &type, slice_of(nested + 3, sizeof nested - 3), &out, &test_err));
    FAILS(pb_unpack(&pool, &type, slice_of("\x0a\0\x0a\0", 4), &out, &test_err), UPW_CORRUPT,
          "twice");
    pb_pool_free(&pool);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(storable_schemas_come_back_the_same),
        cmocka_unit_test(a_damaged_schema_is_an_error_or_a_schema),
        cmocka_unit_test(what_cannot_be_stored_is_named),
        cmocka_unit_test(a_key_declared_in_metadata_is_ordered_as_lance_orders_it),
        cmocka_unit_test(nesting_is_bounded),
    };
    return RUN_TESTS(tests, argc, argv);
}
