#include "lance/file/page_v20.h"
#include "lance/protobuf.h"

typedef Pb__V20__Array array_message;

static upw_status unexpected(const array_message *m, upw_error *err) {
    if (m && (m->bit_packed || m->unsigned_packed))
        return FAIL(err, UPW_UNSUPPORTED, "bit-packing in version 2.0 is not implemented");
    if (m && m->fixed_binary)
        return FAIL(err, UPW_UNSUPPORTED, "the fixed-size encoding of strings is not implemented");
    if (m && m->base.n_unknown_fields)
        return FAIL(err, UPW_UNSUPPORTED, "encoding number %u of version 2.0 is not implemented",
                    m->base.unknown_fields[0].tag);
    return FAIL(err, UPW_CORRUPT, "a page's encoding does not fit its type");
}

static const array_message *without_nulls(const array_message *m) {
    return m && m->nullable && m->nullable->none ? m->nullable->none->values : m;
}

static upw_status parse_buffer(const page *p, const Pb__V20__Buffer *m, buffer_v20 *out,
                               upw_error *err) {
    if (m && m->owner)
        return FAIL(err, UPW_UNSUPPORTED, "buffers outside a page are not implemented");
    if (!m || m->index >= p->buffer_count) return FAIL(err, UPW_CORRUPT, "a page lacks a buffer");
    *out = (buffer_v20){.present = true, .index = (uint8_t)m->index};
    return UPW_OK;
}

static upw_status parse_flat(const page *p, const array_message *m, uint64_t bits, buffer_v20 *out,
                             upw_error *err) {
    m = without_nulls(m);
    if (!m || !m->flat || m->flat->bits != bits || bits == 0) return unexpected(m, err);
    TRY(parse_buffer(p, m->flat->buffer, out, err));
    const char *scheme = m->flat->compression ? m->flat->compression->scheme : "none";
    if (strcmp(scheme, "zstd") == 0)
        out->scheme = SCHEME_ZSTD;
    else if (strcmp(scheme, "lz4") == 0)
        out->scheme = SCHEME_LZ4;
    else if (strcmp(scheme, "none") != 0)
        return FAIL(err, UPW_UNSUPPORTED, "compression \"%s\" is not implemented", scheme);
    return UPW_OK;
}

static upw_status parse_strings(const page *p, const array_message *m, array_v20 *a,
                                upw_error *err) {
    if (m && m->fsst) {
        TRY(fsst_table_parse(pb_slice(m->fsst->symbols), &a->symbols, err));
        m = m->fsst->binary;
    }
    if (!m || !m->binary || m->binary->null_shift == 0) return unexpected(m, err);
    a->null_shift = m->binary->null_shift;
    TRY(parse_flat(p, m->binary->ends, 64, &a->ends, err));
    return parse_flat(p, m->binary->contents, 8, &a->values, err);
}

static upw_status parse_array(const page *p, const array_message *m, const field *f, array_v20 *a,
                              upw_error *err) {
    *a = (array_v20){.field = f, .null_depth = -1};
    for (int depth = 0;; depth++, f = f->children) {
        m = without_nulls(m);
        if (m && m->nullable && m->nullable->all) {
            a->null_depth = depth;
            return UPW_OK;
        }
        if (layout_of(f->type) == LAYOUT_VARIABLE) return parse_strings(p, m, a, err);
        if (m && m->nullable && m->nullable->some) {
            TRY(parse_flat(p, m->nullable->some->validity, 1, &a->validity[depth], err));
            m = m->nullable->some->values;
        }
        if (f->type != TYPE_FIXED_LIST) break;
        if (!m || !m->fixed_list || m->fixed_list->size != (uint32_t)f->size)
            return unexpected(m, err);
        m = m->fixed_list->items;
    }
    return parse_flat(p, m, f->type == TYPE_BOOL ? 1 : field_width(f) * UINT64_C(8), &a->values,
                      err);
}

static upw_status parse_dictionary(page_v20 *p, const Pb__V20__Dictionary *m, upw_error *err) {
    const array_message *indices = without_nulls(m->indices);
    if (indices && indices->nullable && indices->nullable->some)
        indices = indices->nullable->some->values;
    uint64_t bits = indices && indices->flat ? indices->flat->bits : 0;
    if (bits != 8 && bits != 16 && bits != 32 && bits != 64) return unexpected(indices, err);
    p->dictionary_size = m->entry_count;
    TRY(parse_array(&p->base, m->indices, unsigned_field((unsigned)bits), &p->rows, err));
    TRY(parse_array(&p->base, m->entries, p->base.leaf->path, &p->dictionary, err));
    return p->dictionary.null_depth >= 0 && m->entry_count > 1 ? unexpected(NULL, err) : UPW_OK;
}

static upw_status parse_packed(page_v20 *p, const Pb__V20__PackedStruct *m, upw_error *err) {
    const field *f = p->rows.field;
    if (f->type != TYPE_STRUCT || m->n_members != f->child_count || !f->child_count)
        return unexpected(NULL, err);
    TRY(codec_of_flat_struct(f, &p->packed, err));
    for (size_t i = 0; i < f->child_count; i++) {
        array_v20 member;
        TRY(parse_array(&p->base, m->members[i], &f->children[i], &member, err));
        if (member.null_depth >= 0 || member.validity[0].present || member.validity[1].present)
            return FAIL(err, UPW_UNSUPPORTED, "nulls in a packed struct are not implemented");
    }
    return parse_buffer(&p->base, m->buffer, &p->rows.values, err);
}

upw_status page_v20_parse(page_v20 *p, const array_message *m, upw_error *err) {
    const field *f = p->base.leaf->path;
    p->rows = (array_v20){.field = f, .null_depth = -1};
    if (f->type == TYPE_LARGE_LIST) {
        if (!m->list || m->list->null_shift == 0) return unexpected(m, err);
        p->rows.null_shift = m->list->null_shift;
        p->item_count = m->list->item_count;
        return parse_flat(&p->base, m->list->ends, 64, &p->rows.ends, err);
    }
    if (m->packed_struct) return parse_packed(p, m->packed_struct, err);
    if (f->type == TYPE_STRUCT) return m->parent && !f->child_count ? UPW_OK : unexpected(m, err);
    if (m->dictionary) return parse_dictionary(p, m->dictionary, err);
    return parse_array(&p->base, m, f, &p->rows, err);
}
