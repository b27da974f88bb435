#include "lance/file/output.h"

#include "container.pb-c.h"
#include "lance/protobuf.h"

/* A step is summed and then written while it is still in the processor's cache. */
enum { LARGE_PIECE_BYTES = 32 << 10, STEP_BYTES = 512 << 10 };

/* Serialized messages merge when they are joined, so a Column grows by a page at a time. */
static upw_status extend_column(bytes *column, Pb__Container__Page *stored, const char *type_url,
                                slice described, upw_error *err) {
    Pb__Any any = PB__ANY__INIT;
    Pb__Container__Direct direct = PB__CONTAINER__DIRECT__INIT;
    Pb__Container__Encoding encoding = PB__CONTAINER__ENCODING__INIT;
    Pb__Container__Column m = PB__CONTAINER__COLUMN__INIT;
    any.type_url = (char *)type_url;
    any.value = pb_borrow(described);
    direct.described = &any;
    encoding.direct = &direct;
    if (!stored) {
        m.encoding = &encoding;
        return pb_pack(&m.base, column, err);
    }
    bytes packed = {0};
    upw_status rc = pb_pack(&encoding.base, &packed, err);
    Pb__Container__Page whole = *stored, *pages = &whole;
    whole.encoding = pb_borrow(bytes_slice(&packed));
    m.n_pages = 1;
    m.pages = &pages;
    if (rc == UPW_OK) rc = pb_pack(&m.base, column, err);
    bytes_free(&packed);
    return rc;
}

upw_status output_begin(file_output *o, store *st, const char *path, file_version version,
                        size_t column_count, upw_error *err) {
    o->version = version;
    TRY(NEW(o->columns, column_count, err));
    o->column_count = column_count;
    for (size_t i = 0; i < column_count; i++)
        TRY(extend_column(&o->columns[i], NULL, COLUMN_TYPE_URL, PLAIN_COLUMN, err));
    return store_begin(st, path, &o->upload, err);
}

void output_free(file_output *o) {
    if (o->upload) o->upload->abort(o->upload);
    for (size_t i = 0; i < o->column_count; i++) bytes_free(&o->columns[i]);
    bytes_free(&o->staged);
    block_sums_free(&o->sums);
    mem_free(o->columns);
    mem_free(o->globals.at);
    mem_free(o->starts.at);
    mem_free(o->sizes.at);
}

/* Sends what is staged, and then `data`. */
static upw_status send_step(file_output *o, slice data, upw_error *err) {
    const slice parts[] = {bytes_slice(&o->staged), data};
    for (size_t i = 0; i < COUNT_OF(parts); i++) TRY(block_sums_add(&o->sums, parts[i], err));
    o->staged.size = 0;
    return o->upload->write(o->upload, parts, COUNT_OF(parts), err);
}

upw_status output_write(file_output *o, slice data, upw_error *err) {
    o->position += data.size;
    if (o->sizes.count) o->sizes.at[o->sizes.count - 1] += data.size;
    if (data.size < LARGE_PIECE_BYTES && o->staged.size < STEP_BYTES)
        return bytes_append(&o->staged, data.data, data.size, err);
    for (size_t at = 0; at < data.size; at += STEP_BYTES)
        TRY(send_step(o, slice_of(data.data + at, MIN(data.size - at, (size_t)STEP_BYTES)), err));
    return UPW_OK;
}

upw_status output_pad(file_output *o, size_t alignment, upw_error *err) {
    static const uint8_t zeros[BUFFER_ALIGNMENT];
    return output_write(o, slice_of(zeros, round_up(o->position, alignment) - o->position), err);
}

/* Pads outside any buffer. */
static upw_status skip_to_boundary(file_output *o, upw_error *err) {
    size_t size = round_up(o->position, BUFFER_ALIGNMENT) - o->position;
    o->position += size;
    return bytes_append_zeros(&o->staged, size, err);
}

upw_status output_begin_buffer(file_output *o, upw_error *err) {
    TRY(skip_to_boundary(o, err));
    TRY(VEC_PUSH(o->starts, o->position, err));
    return VEC_PUSH(o->sizes, 0, err);
}

upw_status output_buffer(file_output *o, slice data, upw_error *err) {
    TRY(output_begin_buffer(o, err));
    return output_write(o, data, err);
}

upw_status output_end_page(file_output *o, page_place place, uint64_t length,
                           const ProtobufCMessage *layout, upw_error *err) {
    Pb__Container__Page m = PB__CONTAINER__PAGE__INIT;
    m.n_buffer_offsets = m.n_buffer_sizes = o->starts.count;
    m.buffer_offsets = o->starts.at;
    m.buffer_sizes = o->sizes.at;
    m.length = length;
    m.first_row = place.first_row;
    o->starts.count = o->sizes.count = 0;
    const char *type_url = o->version == FILE_V2_0 ? PAGE_V20_TYPE_URL : PAGE_TYPE_URL;
    bytes described = {0};
    upw_status rc = pb_pack(layout, &described, err);
    if (rc == UPW_OK)
        rc = extend_column(&o->columns[place.column], &m, type_url, bytes_slice(&described), err);
    bytes_free(&described);
    return rc;
}

upw_status output_global_buffer(file_output *o, slice data, upw_error *err) {
    TRY(skip_to_boundary(o, err));
    TRY(VEC_PUSH(o->globals, ((extent){o->position, data.size}), err));
    return output_write(o, data, err);
}

static upw_status append_extent(bytes *to, uint64_t offset, uint64_t size, upw_error *err) {
    const uint64_t words[] = {offset, size};
    return bytes_append(to, words, sizeof words, err);
}

/* Everything after the seal, which ends at `start`. */
static upw_status build_metadata(const file_output *o, slice descriptor, uint64_t start, bytes *to,
                                 upw_error *err) {
    TRY(bytes_append(to, descriptor.data, descriptor.size, err));
    uint8_t footer[FOOTER_BYTES];
    uint64_t position = start + to->size;
    store_u64(footer, position);
    for (size_t i = 0; i < o->column_count; i++)
        TRY(bytes_append(to, o->columns[i].data, o->columns[i].size, err));
    store_u64(footer + 8, start + to->size);
    for (size_t i = 0; i < o->column_count; position += o->columns[i++].size)
        TRY(append_extent(to, position, o->columns[i].size, err));
    store_u64(footer + 16, start + to->size);
    TRY(append_extent(to, start, descriptor.size, err));
    for (size_t i = 0; i < o->globals.count; i++)
        TRY(append_extent(to, o->globals.at[i].offset, o->globals.at[i].size, err));
    store_u32(footer + 24, (uint32_t)o->globals.count + 1);
    store_u32(footer + 28, (uint32_t)o->column_count);
    store_u16(footer + 32, o->version == FILE_V2_0 ? 0 : 2);
    store_u16(footer + 34, o->version == FILE_V2_0 ? 3 : (uint16_t)o->version);
    store_u32(footer + 36, load_u32("LANC"));
    return bytes_append(to, footer, sizeof footer, err);
}

upw_status output_finish(file_output *o, slice descriptor, unsigned flags, upw_error *err) {
    TRY(skip_to_boundary(o, err));
    TRY(send_step(o, slice_of("", 0), err));
    TRY(block_sums_finish(&o->sums, err));
    uint64_t covered = o->position, sums_size = o->sums.sums.size;
    uint64_t sealed_size = round_up(sums_size + FILE_SEAL_BYTES, BUFFER_ALIGNMENT);
    TRY(VEC_PUSH(o->globals, ((extent){covered, sealed_size}), err));

    bytes *tail = &o->staged;
    size_t seal_end = sealed_size - sums_size;
    bytes described = {0};
    upw_status rc;
    CHECK(build_metadata(o, descriptor, covered + sealed_size, &described, err));
    CHECK(bytes_append_zeros(tail, seal_end, err));
    store_u64(tail->data + seal_end - 24, FILE_SEAL_MAGIC);
    store_u64(tail->data + seal_end - 16, covered);
    store_u64(tail->data + seal_end - 8,
              seal_hash(slice_of(tail->data, seal_end - 8), bytes_slice(&described)));
    const slice parts[] = {bytes_slice(&o->sums.sums), bytes_slice(tail), bytes_slice(&described)};
    CHECK(o->upload->write(o->upload, parts, COUNT_OF(parts), err));
    o->position += sealed_size + described.size;
    rc = o->upload->complete(o->upload, flags, err);
    o->upload = NULL;
done:
    bytes_free(&described);
    return rc;
}
