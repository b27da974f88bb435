/* Finding a field's children by name and by id, against a plain scan. */
#include <stdio.h>

#include "arrow/type_text.h"
#include "support/check.h"
#include "support/random_rows.h"

enum { NAMES = 300 };

static type_name name_of(uint64_t number) {
    type_name name;
    snprintf(name.text, sizeof name.text, "c%u", (unsigned)number);
    return name;
}

static void expect_lookups_agree(const field *parent) {
    for (int32_t n = 0; n < NAMES; n++) {
        type_name name = name_of((uint64_t)n);
        ptrdiff_t named = -1, with_id = -1;
        for (size_t i = parent->child_count; i-- > 0;) {
            if (strcmp(parent->children[i].name, name.text) == 0) named = (ptrdiff_t)i;
            if (parent->children[i].id == n) with_id = (ptrdiff_t)i;
        }
        assert_int_equal(field_child_named(parent, name.text), named);
        assert_int_equal(field_child_with_id(parent, n), with_id);
    }
}

/* Names repeat, and ids are distinct but out of order. */
static void lookups_follow_every_change(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    field parent, other;
    OK(field_init(&parent, "", TYPE_STRUCT, false, &test_err));
    for (int32_t step = 0; step < NAMES; step++) {
        uint64_t choice = parent.child_count ? random_below(&seed, 10) : 9;
        size_t at = parent.child_count ? random_below(&seed, parent.child_count) : 0;
        type_name name = name_of(random_below(&seed, NAMES));
        if (choice == 0) {
            field_remove_child(&parent, at);
        } else if (choice == 1) {
            OK(field_rename_child(&parent, at, name.text, &test_err));
        } else if (choice == 2) {
            OK(field_copy(&parent, &other, &test_err));
            field_free(&parent);
            parent = other;
        } else {
            OK(field_init(&other, name.text, TYPE_INT8, true, &test_err));
            other.id = step ^ 4;
            OK(field_add_child(&parent, &other, &test_err));
        }
        expect_lookups_agree(&parent);
    }
    assert_true(parent.child_count > 128);
    field_free(&parent);
}

static void a_wide_parsed_schema_and_parts_of_it_are_searched(void **state) {
    (void)state;
    bytes text = {0};
    for (int i = 0; i < 100; i++) OK(bytes_format(&text, &test_err, "%sc%d int8", i ? "," : "", i));
    schema *s, *copy;
    OK(schema_parse((const char *)text.data, &s, &test_err));
    OK(schema_copy(s, &copy, &test_err));
    expect_lookups_agree(&s->root);
    field part = copy->root;
    part.child_count = 50;
    expect_lookups_agree(&part);
    part.children += 50;
    expect_lookups_agree(&part);
    schema_unref(copy);
    schema_unref(s);
    bytes_free(&text);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_follow_every_change),
        cmocka_unit_test(a_wide_parsed_schema_and_parts_of_it_are_searched),
    };
    return RUN_TESTS(tests, argc, argv);
}
