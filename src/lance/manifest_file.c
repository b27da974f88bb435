#include "lance/manifest_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lance/fields.h"
#include "lance/mem_wal_index.h"
#include "lance/publish.h"

static const uint8_t footer_end[] = {0, 0, 2, 0, 'L', 'A', 'N', 'C'};
enum { FOOTER_BYTES = 8 + sizeof footer_end };

static const uint64_t readable_flags = FLAG_DELETIONS | FLAG_V2_FILES | FLAG_CONFIG |
                                       FLAG_NO_TRANSACTION_FILES | FLAG_COVERING_INDEXES |
                                       FLAG_MIXED_VERSIONS;

upw_status flags_check(uint64_t flags, uint64_t known, const char *verb, upw_error *err) {
    static const char *const names[] = {[1] = "stable row ids",
                                        [4] = "several base paths",
                                        [6] = "data overlay files",
                                        [7] = "covering indexes",
                                        [9] = "stable row ids with a fragment reuse index",
                                        [10] = "a tagged fragment reuse index",
                                        [11] = "row lineage in columns",
                                        [12] = "a fragment tree",
                                        [13] = "independent covering fields",
                                        [14] = "managed blobs",
                                        [15] = "field ids that are never reused",
                                        [16] = "zone statistics seeds",
                                        [17] = "object metadata or clustering"};
    if (!(flags & ~known)) return UPW_OK;
    size_t bit = (size_t)__builtin_ctzll(flags & ~known);
    return FAIL(err, UPW_UNSUPPORTED,
                "the table uses %s (Lance feature flag %" PRIu64 "), so Upwell cannot %s it",
                bit < COUNT_OF(names) && names[bit] ? names[bit] : "an unknown feature",
                UINT64_C(1) << bit, verb);
}

upw_status uuid_from_message(const Pb__Uuid *message, lance_uuid *out, upw_error *err) {
    if (!message || message->value.len != sizeof out->bytes)
        return FAIL(err, UPW_CORRUPT, "a UUID is missing, or is not 16 bytes");
    memcpy(out->bytes, message->value.data, sizeof out->bytes);
    return UPW_OK;
}

upw_status uuid_to_message(pb_pool *pool, lance_uuid id, Pb__Uuid **out, upw_error *err) {
    lance_uuid *copy;
    TRY(PB_NEW(pool, copy, 1, err));
    *copy = id;
    TRY(PB_MESSAGE(pool, *out, &pb__uuid__descriptor, err));
    (*out)->value = pb_borrow(slice_of(copy, sizeof *copy));
    return UPW_OK;
}

upw_status settings_from_message(pb_pool *pool, Pb__TextEntry *const *entries, size_t count,
                                 const setting **out, upw_error *err) {
    setting *settings;
    TRY(PB_NEW(pool, settings, count, err));
    for (size_t i = 0; i < count; i++) settings[i] = (setting){entries[i]->key, entries[i]->value};
    *out = settings;
    return UPW_OK;
}

upw_status entries_set(pb_pool *pool, Pb__TextEntry ***entries, size_t *count, setting s,
                       upw_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (strcmp((*entries)[i]->key, s.key) != 0) (*entries)[kept++] = (*entries)[i];
    *count = kept;
    if (!s.value) return UPW_OK;
    Pb__TextEntry *entry;
    TRY(PB_MESSAGE(pool, entry, &pb__text_entry__descriptor, err));
    entry->key = (char *)s.key;
    entry->value = (char *)s.value;
    return pb_append(pool, entries, count, entry, err);
}

/* ---- Sections ---- */

static upw_status find_section(slice file, uint64_t position, slice *out, upw_error *err) {
    size_t end = file.size - FOOTER_BYTES;
    if (!range_fits(position, 4, end) ||
        !range_fits(position + 4, load_u32(file.data + position), end))
        return FAIL(err, UPW_CORRUPT, "the section at %" PRIu64 " leaves the file", position);
    *out = slice_of(file.data + position + 4, load_u32(file.data + position));
    return UPW_OK;
}

/* Lance 0.15 recorded no data format, and 0.16 could record the legacy one for files of 2.0. As in
 * Lance, the files decide, or without any a flag does. A legacy file is refused later. */
static upw_status infer_data_format(pb_pool *pool, Pb__Manifest *m, upw_error *err) {
    if (m->data_format && strcmp(m->data_format->version, "0.1") != 0) return UPW_OK;
    if (!m->n_fragments && (m->data_format || !(m->writer_flags & FLAG_V2_FILES))) return UPW_OK;
    TRY(PB_MESSAGE(pool, m->data_format, &pb__data_format__descriptor, err));
    m->data_format->name = "lance";
    m->data_format->version = (char *)file_version_name(FILE_V2_0);
    return UPW_OK;
}

upw_status manifest_unpack(pb_pool *pool, slice file, manifest_messages *out, upw_error *err) {
    if (file.size < FOOTER_BYTES || memcmp(file.data + file.size - 4, "LANC", 4) != 0)
        return FAIL(err, UPW_CORRUPT, "it does not end as a Lance manifest does");
    const uint8_t *footer = file.data + file.size - FOOTER_BYTES;
    slice section;
    TRY(find_section(file, load_u64(footer), &section, err));
    if (section.data + section.size != footer)
        return FAIL(err, UPW_CORRUPT, "its last section does not reach the footer");
    TRY(seal_open(file, &section, &out->seal, err));
    TRY(pb_unpack(pool, &pb__manifest__descriptor, section, &out->manifest, err));
    TRY(infer_data_format(pool, out->manifest, err));
    if (!out->manifest->indexed_case)
        return PB_MESSAGE(pool, out->section, &pb__index_section__descriptor, err);
    TRY(find_section(file, out->manifest->index_position, &section, err));
    return pb_unpack(pool, &pb__index_section__descriptor, section, &out->section, err);
}

/* A section is sealed if `sealer` is not NULL. */
static upw_status append_section(bytes *file, const ProtobufCMessage *message, env *sealer,
                                 bool synced, upw_error *err) {
    size_t start = file->size;
    TRY(bytes_append_zeros(file, 4, err));
    if (sealer) TRY(seal_begin(file, sealer, synced, err));
    TRY(pb_pack(message, file, err));
    store_u32(file->data + start, file->size - start - 4);
    return UPW_OK;
}

upw_status manifest_pack(manifest_messages *m, const Pb__Transaction *transaction, env *e,
                         bool synced, buffer **out, upw_error *err) {
    bytes file = {0};
    upw_status rc;
    m->manifest->indexed_case = PB__MANIFEST__INDEXED__NOT_SET;
    if (m->section->n_indexes) {
        m->manifest->indexed_case = PB__MANIFEST__INDEXED_INDEX_POSITION;
        m->manifest->index_position = 0;
        CHECK(append_section(&file, &m->section->base, NULL, false, err));
    }
    m->manifest->recorded_case = PB__MANIFEST__RECORDED_TRANSACTION_POSITION;
    m->manifest->transaction_position = file.size;
    m->manifest->moved_case = PB__MANIFEST__MOVED__NOT_SET;
    CHECK(append_section(&file, &transaction->base, NULL, false, err));
    uint64_t position = file.size;
    CHECK(append_section(&file, &m->manifest->base, e, synced, err));
    CHECK(bytes_append(&file, &position, sizeof position, err));
    CHECK(bytes_append(&file, footer_end, sizeof footer_end, err));
    seal_finish(&file, position + 4);
    *out = bytes_finish(&file);
done:
    bytes_free(&file);
    return rc;
}

bool manifest_inline_transaction(const manifest *m, slice *out) {
    const Pb__Manifest *from = loaded(m)->messages.manifest;
    bool later = from->moved_case && !m->ours;
    return (later || from->recorded_case) &&
           find_section(buffer_slice(loaded(m)->file),
                        later ? from->later_transaction_position : from->transaction_position, out,
                        NULL) == UPW_OK;
}

upw_status manifest_repack(const manifest *m, env *e, buffer **out, upw_error *err) {
    slice record;
    if (!manifest_inline_transaction(m, &record))
        return FAIL(err, UPW_CORRUPT, "version %" PRIu64 " has no transaction", m->version);
    pb_pool pool = {0};
    manifest_messages messages;
    Pb__Transaction *transaction;
    upw_status rc;
    CHECK(manifest_unpack(&pool, buffer_slice(loaded(m)->file), &messages, err));
    CHECK(pb_unpack(&pool, &pb__transaction__descriptor, record, &transaction, err));
    rc = manifest_pack(&messages, transaction, e, m->synced, out, err);
done:
    pb_pool_free(&pool);
    return rc;
}

/* ---- From messages to structs ---- */

static upw_status refuse_legacy(upw_error *err) {
    return FAIL(err, UPW_UNSUPPORTED,
                "the table has files in Lance's legacy format (0.1); rewrite it with "
                "data_storage_version=\"2.2\"");
}

static upw_status refuse_elsewhere(uint64_t fragment, upw_error *err) {
    return FAIL(err, UPW_UNSUPPORTED,
                "fragment %" PRIu64 " has a file under another base path, which is not supported",
                fragment);
}

static upw_status decode_format(const Pb__DataFormat *format, file_version *out, upw_error *err) {
    if (!format || strcmp(format->version, "0.1") == 0) return refuse_legacy(err);
    for (file_version v = FILE_V2_0; v <= FILE_V2_2; v++) {
        *out = v;
        if (strcmp(format->name, "lance") == 0 &&
            strcmp(format->version, file_version_name(v)) == 0)
            return UPW_OK;
    }
    return FAIL(err, UPW_UNSUPPORTED,
                "the table's file format is %s %s, and only lance 2.0 to 2.2 are supported",
                format->name, format->version);
}

static upw_status decode_data_file(const Pb__DataFile *from, data_file_ref *to, upw_error *err) {
    uint32_t major = from->major_version, minor = from->minor_version;
    if (major == 0 && minor < 3) return refuse_legacy(err);
    bool early_2_0 = major == 0 && minor == 3;
    if (!early_2_0 && (major != 2 || minor > FILE_V2_2))
        return FAIL(err, UPW_UNSUPPORTED,
                    "data file %s has version %u.%u, and only 2.0 to 2.2 are supported", from->path,
                    major, minor);
    if (from->n_field_ids != from->n_column_indices)
        return FAIL(err, UPW_CORRUPT, "data file %s has %zu fields but %zu column indices",
                    from->path, from->n_field_ids, from->n_column_indices);
    *to = (data_file_ref){from->path,
                          from->field_ids,
                          from->column_indices,
                          from->n_field_ids,
                          early_2_0 ? FILE_V2_0 : (file_version)minor,
                          from->size};
    return UPW_OK;
}

static upw_status decode_fragment(pb_pool *pool, const Pb__Fragment *from, fragment_info *to,
                                  upw_error *err) {
    if (from->id > UINT32_MAX || from->physical_rows > UINT32_MAX)
        return FAIL(err, UPW_CORRUPT, "the id or the rows of fragment %" PRIu64 " pass 32 bits",
                    from->id);
    data_file_ref *files;
    TRY(PB_NEW(pool, files, from->n_files, err));
    *to = (fragment_info){from->id, from->physical_rows, files, from->n_files};
    for (size_t i = 0; i < from->n_files; i++) {
        if (from->files[i]->elsewhere_case) return refuse_elsewhere(from->id, err);
        TRY(decode_data_file(from->files[i], &files[i], err));
    }
    const Pb__DeletionFile *d = from->deletion_file;
    if (!d) return UPW_OK;
    if (d->elsewhere_case) return refuse_elsewhere(from->id, err);
    if (d->kind > 1)
        return FAIL(err, UPW_UNSUPPORTED, "fragment %" PRIu64 " has a deletion file of kind %u",
                    from->id, d->kind);
    if (d->rows > from->physical_rows)
        return FAIL(err, UPW_CORRUPT, "fragment %" PRIu64 " deletes more rows than it has",
                    from->id);
    to->deletions = (deletion_ref){d->kind ? DELETIONS_BITMAP : DELETIONS_ARROW, d->read_version,
                                   d->id, d->rows};
    return UPW_OK;
}

static int compare_fragments(const void *left, const void *right) {
    const fragment_info *const *a = left, *const *b = right;
    return ((*a)->id > (*b)->id) - ((*a)->id < (*b)->id);
}

static upw_status decode_fragments(loaded_manifest *m, upw_error *err) {
    const Pb__Manifest *from = m->messages.manifest;
    size_t count = from->n_fragments;
    fragment_info *fragments;
    TRY(PB_NEW(&m->pool, fragments, count, err));
    TRY(PB_NEW(&m->pool, m->by_id, count, err));
    uint64_t next = from->numbered_case ? from->max_fragment_id + UINT64_C(1) : 0;
    for (size_t i = 0; i < count; i++) {
        TRY(decode_fragment(&m->pool, from->fragments[i], &fragments[i], err));
        m->by_id[i] = &fragments[i];
        next = MAX(next, fragments[i].id + 1);
    }
    qsort(m->by_id, count, sizeof *m->by_id, compare_fragments);
    for (size_t i = 1; i < count; i++)
        if (m->by_id[i]->id == m->by_id[i - 1]->id)
            return FAIL(err, UPW_CORRUPT, "two fragments have the id %" PRIu64, m->by_id[i]->id);
    m->base.fragments = fragments;
    m->base.fragment_count = count;
    m->base.next_fragment_id = next;
    return UPW_OK;
}

/* Early releases recorded no type, and had no other kind of index on a fixed list. */
static bool is_vector_index(const index_info *index, const schema *s) {
    if (*index->type_url) return strstr(index->type_url, "VectorIndexDetails") != NULL;
    const field *f = index->field_count ? field_find_id(&s->root, index->field_ids[0]) : NULL;
    return f && f->type == TYPE_FIXED_LIST;
}

static upw_status decode_indexes(loaded_manifest *m, upw_error *err) {
    const Pb__IndexSection *section = m->messages.section;
    index_info *indexes;
    TRY(PB_NEW(&m->pool, indexes, section->n_indexes, err));
    m->base.indexes = indexes;
    for (size_t i = 0; i < section->n_indexes; i++) {
        const Pb__Index *from = section->indexes[i];
        lance_uuid id;
        TRY(uuid_from_message(from->id, &id, err));
        if (strcmp(from->name, MEM_WAL_INDEX_NAME) == 0) {
            if (m->base.mem_wal) return FAIL(err, UPW_CORRUPT, "it has two MemWAL indexes");
            TRY(mem_wal_decode(&m->pool, from, &m->base.mem_wal, &m->base.unknown, err));
            continue;
        }
        index_info *to = &indexes[m->base.index_count++];
        *to = (index_info){.name = from->name,
                           .id = id,
                           .field_ids = from->field_ids,
                           .field_count = from->n_field_ids,
                           .type_url = from->details ? from->details->type_url : "",
                           .built_from = from->dataset_version,
                           .coverage = pb_slice(from->fragment_bitmap)};
        if (from->details) to->details = pb_slice(from->details->value);
        to->is_vector = is_vector_index(to, m->base.schema);
    }
    return UPW_OK;
}

int32_t manifest_max_field_id(const Pb__Manifest *m) {
    int32_t highest = -1;
    for (size_t i = 0; i < m->n_fields; i++) highest = MAX(highest, m->fields[i]->id);
    for (size_t i = 0; i < m->n_fragments; i++)
        for (size_t j = 0; j < m->fragments[i]->n_files; j++) {
            const Pb__DataFile *file = m->fragments[i]->files[j];
            for (size_t k = 0; k < file->n_field_ids; k++)
                highest = MAX(highest, file->field_ids[k]);
        }
    for (size_t i = 0; i < m->n_config; i++) {
        uint64_t dropped_id;
        if (strcmp(m->config[i]->key, MAX_FIELD_ID_KEY) == 0 &&
            is_decimal(m->config[i]->value, &dropped_id) && dropped_id <= INT32_MAX)
            highest = MAX(highest, (int32_t)dropped_id);
    }
    return highest;
}

static int64_t decode_timestamp(const Pb__Timestamp *t) {
    int64_t most = INT64_MAX / NS_PER_SECOND - 3;
    return t ? MIN(MAX(t->seconds, 0), most) * NS_PER_SECOND + t->nanos : 0;
}

/* Who made the version, and which other tools came before. The config is decoded by then. */
static void decode_upkeep(manifest *m) {
    uint64_t marked, user, since;
    bool is_upkeep = m->ours && is_decimal(manifest_config(m, UPKEEP_KEY), &marked) &&
                     marked == m->version &&
                     is_decimal(manifest_config(m, USER_VERSION_KEY), &user) && user < marked &&
                     is_decimal(manifest_config(m, UPKEEP_SINCE_KEY), &since) && since <= INT64_MAX;
    m->user_version = is_upkeep ? user : m->version;
    m->upkeep_since_ns = is_upkeep ? (int64_t)since : 0;
}

static upw_status decode_provenance(loaded_manifest *m, upw_error *err) {
    enum { WRITER_BYTES = 96, LANCE_OF_RELEASE_0_1 = 13 };
    manifest *to = &m->base;
    const Pb__WriterVersion *w = m->messages.manifest->writer;
    char *writer;
    TRY(PB_NEW(&m->pool, writer, WRITER_BYTES, err));
    snprintf(writer, WRITER_BYTES, "%s %s", w ? w->library : "an unnamed", w ? w->version : "tool");
    to->writer = writer;

    const char *foreign = manifest_config(to, FOREIGN_VERSION_KEY);
    if (!to->ours || (foreign && !is_decimal(foreign, &to->foreign_version)))
        to->foreign_version = to->version;

    if (!is_decimal(manifest_config(to, REPLACED_KEY), &to->replaced_version))
        to->replaced_version = 0;
    decode_upkeep(to);

    if (w && strcmp(w->library, "lance") == 0 &&
        read_decimal(slice_of_text(w->version), &to->lance_release))
        to->lance_release = MAX(to->lance_release, 1);
    else if (!is_decimal(manifest_config(to, LANCE_RELEASE_KEY), &to->lance_release))
        to->lance_release = to->foreign_version ? LANCE_OF_RELEASE_0_1 : 0;
    return UPW_OK;
}

static upw_status decode(loaded_manifest *m, const char *root, upw_error *err) {
    manifest *to = &m->base;
    TRY(manifest_unpack(&m->pool, buffer_slice(m->file), &m->messages, err));
    const Pb__Manifest *from = m->messages.manifest;
    if (from->version == 0 || from->version > INT64_MAX)
        return FAIL(err, UPW_CORRUPT, "its version is %" PRIu64, from->version);
    TRY(flags_check(from->reader_flags, readable_flags, "read", err));
    TRY(decode_format(from->data_format, &to->file_version, err));
    if (!(to->root = pb_strdup(&m->pool, root))) return FAIL_MEMORY(err);
    to->version = from->version;
    to->timestamp_ns = decode_timestamp(from->timestamp);
    to->ours = m->messages.seal & SEAL_PRESENT;
    to->synced = m->messages.seal & SEAL_SYNCED;
    to->reader_flags = from->reader_flags;
    to->writer_flags = from->writer_flags;
    to->config_count = from->n_config;
    TRY(settings_from_message(&m->pool, from->config, from->n_config, &to->config, err));
    TRY(decode_provenance(m, err));
    unknown_field_find(&from->base, &to->unknown);
    unknown_field_find(&m->messages.section->base, &to->unknown);
    to->misplaced_transaction = to->ours && from->moved_case &&
                                from->later_transaction_position != from->transaction_position;

    Pb__Schema fields = {.n_fields = from->n_fields,
                         .fields = from->fields,
                         .n_metadata = from->n_schema_metadata,
                         .metadata = from->schema_metadata};
    schema *s;
    TRY(fields_from_message(&fields, &s, err));
    to->schema = s;
    TRY(fields_check_readable(&s->root, err));
    int32_t highest = manifest_max_field_id(from);
    to->next_field_id = highest + (highest < INT32_MAX);
    TRY(decode_fragments(m, err));
    return decode_indexes(m, err);
}

upw_status manifest_decode(buffer *file, const char *root, bool plain_naming, manifest **out,
                           upw_error *err) {
    loaded_manifest *m;
    TRY(NEW(m, 1, err));
    refs_init(&m->base.refs);
    m->file = buffer_ref(file);
    m->plain_naming = plain_naming;
    upw_status rc = decode(m, root, err);
    if (rc == UPW_OK)
        *out = &m->base;
    else
        manifest_unref(&m->base);
    return rc;
}
