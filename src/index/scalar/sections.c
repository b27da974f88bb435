#include "index/scalar/sections.h"

/* No size that release 0.1.0 wrote in its place is as large. The low bits are a version. */
#define SECTIONS_MARK UINT64_C(0xffffffff00000002)

enum { NUMBER_BYTES = 8 };

static size_t count_sections(const scalar_sections *s) {
    return 1 + 2 * s->index_count;
}

static const slice *section_at(const scalar_sections *s, size_t at) {
    if (at == 0) return &s->zones;
    return at <= s->index_count ? &s->summaries[at - 1] : &s->indexes[at - 1 - s->index_count];
}

upw_status scalar_sections_join(const scalar_sections *sections, buffer **out, upw_error *err) {
    size_t count = count_sections(sections), used = (1 + count) * NUMBER_BYTES, total = used;
    for (size_t i = 0; i < count; i++) total += section_at(sections, i)->size;
    TRY(buffer_new(total, out, err));
    uint8_t *to = (*out)->data;
    store_u64(to, SECTIONS_MARK);
    for (size_t i = 0; i < count; i++) {
        slice section = *section_at(sections, i);
        store_u64(to + (1 + i) * NUMBER_BYTES, section.size);
        if (section.size) memcpy(to + used, section.data, section.size);
        used += section.size;
    }
    return UPW_OK;
}

static upw_status fail_cut_short(upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "a scalar index is cut short");
}

static upw_status split_first_format(blob *source, slice stored, scalar_sections *out,
                                     upw_error *err) {
    uint64_t zone_bytes = load_u64(stored.data);
    if (!range_fits(NUMBER_BYTES, zone_bytes, stored.size)) return fail_cut_short(err);
    out->is_outdated = true;
    out->zones = slice_of(stored.data + NUMBER_BYTES, zone_bytes);
    out->indexes[0] =
        slice_of(out->zones.data + zone_bytes, stored.size - NUMBER_BYTES - zone_bytes);
    return source ? blob_need_all(source, err) : UPW_OK;
}

upw_status scalar_sections_split(blob *source, slice stored, size_t index_count,
                                 scalar_sections *out, upw_error *err) {
    *out = (scalar_sections){index_count};
    size_t count = count_sections(out), used = (1 + count) * NUMBER_BYTES;
    if (stored.size < used) return fail_cut_short(err);
    TRY(bytes_make_ready(source, slice_of(stored.data, used), err));
    if (load_u64(stored.data) != SECTIONS_MARK) return split_first_format(source, stored, out, err);
    for (size_t i = 0; i < count; i++) {
        uint64_t size = load_u64(stored.data + (1 + i) * NUMBER_BYTES);
        if (!range_fits(used, size, stored.size)) return fail_cut_short(err);
        *(slice *)section_at(out, i) = slice_of(stored.data + used, size);
        used += size;
    }
    if (used != stored.size) return FAIL(err, UPW_CORRUPT, "a scalar index has spare bytes");
    return bytes_make_ready(source, slice_of(stored.data, out->indexes[0].data - stored.data), err);
}
