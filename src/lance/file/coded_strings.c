#include "lance/file/coded_strings.h"

upw_status coded_strings_init(coded_strings *c, const array *from, upw_error *err) {
    *c = (coded_strings){from, .offset_bytes = type_is_large(from->type) ? 8 : 4};
    TRY(bytes_reserve(&c->offsets, from->length * c->offset_bytes + sizeof(uint64_t), err));
    coded_strings_end_one(c, 0);
    return bytes_reserve(&c->data, text_bytes_of(from) / 2, err);
}

void coded_strings_free(coded_strings *c) {
    bytes_free(&c->offsets);
    bytes_free(&c->data);
}

upw_status coded_strings_finish(coded_strings *c, array **out, upw_error *err) {
    const array *from = c->from;
    array *a;
    TRY(array_new(&(field){.type = from->type}, from->length, &a, err));
    a->offsets = (a->owners[OWNER_OFFSETS] = bytes_finish(&c->offsets))->data;
    a->values = (a->owners[OWNER_VALUES] = bytes_finish(&c->data))->data;
    upw_status rc = array_set_validity(a, from->validity, 0, from->owners[OWNER_VALIDITY], err);
    return array_conclude(a, rc, out);
}
