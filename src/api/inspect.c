/* upw_inspect. The kind of a file is told by its name, and a sidecar by its first bytes. */
#include <inttypes.h>

#include "api/arguments.h"
#include "api/handles.h"
#include "catalog/tombstones.h"
#include "lance/deletions.h"
#include "lance/file/fragment.h"
#include "lance/manifest_file.h"
#include "segment/sidecar.h"
#include "wal/entry.h"
#include "wal/files.h"

typedef struct inspection {
    store *store; /* The file's directory. */
    const char *name;
    bytes text;
} inspection;

static const char *origin(bool ours) {
    return ours ? "Upwell, and its checksum holds" : "another tool";
}

static upw_status describe_fields(const field *root, bytes *out, upw_error *err) {
    for (size_t i = 0; i < root->child_count; i++) {
        const field *f = &root->children[i];
        TRY(bytes_format(out, err, "column %s: %s%s", f->name, field_type_name(f).text,
                         f->nullable ? "" : " not null"));
        if (f->id != NO_FIELD_ID) TRY(bytes_format(out, err, ", field %d", (int)f->id));
        if (f->key_position) TRY(bytes_format(out, err, ", key column %d", (int)f->key_position));
        TRY(bytes_format(out, err, "\n"));
    }
    return UPW_OK;
}

static upw_status describe_entry(const wal_entry *entry, uint64_t position, bytes *out,
                                 upw_error *err) {
    TRY(bytes_format(
        out, err, "WAL entry %" PRIu64 "%s\nwritten by: %s\nwriter epoch: %" PRIu64 "\n", position,
        entry->sentinel ? ", a fence sentinel" : "", origin(!entry->foreign), entry->epoch));
    if (entry->sentinel) return UPW_OK;
    if (!entry->foreign)
        TRY(bytes_format(out, err, "base version: %" PRIu64 "\nsynced: %s\n", entry->base_version,
                         entry->synced || entry->bytes_synced ? "yes" : "no"));
    TRY(describe_fields(&entry->schema->root, out, err));
    ptrdiff_t marks = field_child_named(&entry->schema->root, TOMBSTONE_COLUMN);
    for (size_t i = 0; i < entry->batches.count; i++) {
        const array *batch = entry->batches.at[i],
                    *dead = marks < 0 ? NULL : batch->children[marks];
        size_t tombstones =
            dead && dead->type == TYPE_BOOL ? bits_count(dead->values, 0, dead->length) : 0;
        TRY(bytes_format(out, err, "batch %zu: %zu rows, of which %zu are tombstones\n", i,
                         batch->length, tombstones));
    }
    return UPW_OK;
}

static upw_status inspect_wal_entry(inspection *x, buffer *file, uint64_t position,
                                    upw_error *err) {
    wal_entry entry = {0};
    upw_status rc = wal_decode(file, position, &entry, err);
    if (rc == UPW_OK) rc = describe_entry(&entry, position, &x->text, err);
    wal_entry_free(&entry);
    return rc;
}

static upw_status describe_generations(const char *title, const shard_generation *list,
                                       size_t count, bytes *out, upw_error *err) {
    for (size_t i = 0; i < count; i++)
        TRY(bytes_format(out, err, "  %s: shard %s through generation %" PRIu64 "\n", title,
                         lance_uuid_text(list[i].shard).text, list[i].generation));
    return UPW_OK;
}

static upw_status describe_spec(const mem_wal_info *w, bytes *out, upw_error *err) {
    static const char *const kinds[] = {"unsharded", "bucket", "identity", "another tool's scheme"};
    const sharding *s = &w->sharding;
    TRY(bytes_format(out, err, "write spec: %s\n", kinds[s->kind]));
    if (s->kind == SHARDING_BUCKET || s->kind == SHARDING_IDENTITY)
        TRY(bytes_format(out, err, "  on field: %d\n", (int)s->field_id));
    if (s->kind == SHARDING_BUCKET) TRY(bytes_format(out, err, "  buckets: %u\n", s->buckets));
    TRY(bytes_format(out, err, "  directory: %s\n", w->directory.name));
    if (w->maintained_choice == MAINTAINS_ALL)
        TRY(bytes_format(out, err, "  maintains all indexes\n"));
    for (size_t i = 0; i < w->maintained_count; i++)
        TRY(bytes_format(out, err, "  maintained index: %s\n", w->maintained[i]));
    for (size_t i = 0; i < w->writer_default_count; i++)
        TRY(bytes_format(out, err, "  %s = %s\n", w->writer_defaults[i].key,
                         w->writer_defaults[i].value));
    TRY(describe_generations("compacted", w->compacted, w->compacted_count, out, err));
    for (const index_catchup *c = w->catchup; c < END_OF(w->catchup, w->catchup_count); c++)
        TRY(describe_generations(c->index, c->shards, c->shard_count, out, err));
    return UPW_OK;
}

static upw_status describe_fragment(const fragment_info *f, bytes *out, upw_error *err) {
    TRY(bytes_format(out, err, "fragment %" PRIu64 ": %" PRIu64 " rows\n", f->id,
                     f->physical_rows));
    for (const data_file_ref *file = f->files; file < END_OF(f->files, f->file_count); file++)
        TRY(bytes_format(out, err, "  data/%s: version %s, %" PRIu64 " bytes\n", file->path,
                         file_version_name(file->version), file->size));
    if (f->deletions.kind == DELETIONS_NONE) return UPW_OK;
    return bytes_format(out, err, "  %s: %" PRIu64 " rows\n",
                        deletions_path("", f->id, &f->deletions).text, f->deletions.rows);
}

static upw_status describe_manifest(const manifest *m, bytes *out, upw_error *err) {
    TRY(bytes_format(out, err,
                     "manifest of version %" PRIu64 "\nwritten by: %s\nUnix time: %" PRId64
                     "\nfile version: %s\nflags: reader %" PRIu64 ", writer %" PRIu64 "\n",
                     m->version, origin(m->ours), m->timestamp_ns / NS_PER_SECOND,
                     file_version_name(m->file_version), m->reader_flags, m->writer_flags));
    TRY(describe_fields(&m->schema->root, out, err));
    for (size_t i = 0; i < m->config_count; i++)
        TRY(bytes_format(out, err, "config %s = %s\n", m->config[i].key, m->config[i].value));
    for (const index_info *index = m->indexes; index < END_OF(m->indexes, m->index_count); index++)
        TRY(bytes_format(out, err, "Lance index %s: %s in _indices/%s\n", index->name,
                         index->type_url, lance_uuid_text(index->id).text));
    if (m->mem_wal) TRY(describe_spec(m->mem_wal, out, err));
    for (size_t i = 0; i < m->fragment_count; i++)
        TRY(describe_fragment(&m->fragments[i], out, err));
    return UPW_OK;
}

static upw_status inspect_manifest(inspection *x, buffer *file, upw_error *err) {
    manifest *m;
    TRY(manifest_decode(file, "", false, &m, err));
    upw_status rc = describe_manifest(m, &x->text, err);
    manifest_unref(m);
    return rc;
}

static upw_status inspect_shard_manifest(inspection *x, buffer *file, upw_error *err) {
    shard_manifest m;
    TRY(shard_manifest_decode(file, &m, err));
    upw_status rc =
        bytes_format(&x->text, err,
                     "shard manifest of version %" PRIu64
                     "\nwritten by: %s\nshard: %s\nstatus: %s\nwriter epoch: %" PRIu64
                     "\nreplay after WAL entry: %" PRIu64 "\nlast WAL entry seen: %" PRIu64
                     "\nnext generation: %" PRIu64 "\n",
                     m.version, origin(m.ours), lance_uuid_text(m.shard.id).text,
                     m.dropping ? "sealed" : "active", m.writer_epoch, m.replay_after,
                     m.last_seen_position, m.next_generation);
    for (size_t i = 0; rc == UPW_OK && i < m.sstables.count; i++)
        rc = bytes_format(&x->text, err, "generation %" PRIu64 ": %s\n",
                          m.sstables.at[i].generation, m.sstables.at[i].directory.text);
    shard_manifest_free(&m);
    return rc;
}

static upw_status inspect_data_file(inspection *x, upw_error *err) {
    fragment *file;
    TRY(fragment_open_file(x->store, x->name, NULL, &file, err));
    upw_status rc = fragment_describe(file, &x->text, err);
    fragment_unref(file);
    return rc;
}

static upw_status inspect_sidecar(inspection *x, upw_error *err) {
    blob *file;
    TRY(sidecar_open(x->store, &(sidecar_name){store_join("", "%s", x->name)}, 0, &file, err));
    const char *dot = strchr(x->name, '.'), *kind = dot ? dot + 1 : "unknown";
    upw_status rc = blob_need(file, 0, file->bytes.size, err);
    if (rc == UPW_OK)
        rc = bytes_format(
            &x->text, err, "sidecar\nwritten by: %s\nindex: %.*s\npayload: %zu bytes\n",
            origin(true), (int)strcspn(kind, "-"), kind, file->bytes.size - SIDECAR_HEADER_BYTES);
    blob_unref(file);
    return rc;
}

static upw_status inspect(inspection *x, blob *file, upw_error *err) {
    const char *dot = strrchr(x->name, '.'), *extension = dot ? dot : "";
    if (strcmp(extension, ".lance") == 0 || strcmp(extension, ".idx") == 0)
        return inspect_data_file(x, err);
    TRY(blob_need(file, 0, file->bytes.size, err));
    uint64_t position;
    slice magic = slice_of_text(SIDECAR_MAGIC);
    if (wal_entry_parse(x->name, &position))
        return inspect_wal_entry(x, &file->bytes, position, err);
    if (strcmp(extension, ".manifest") == 0) return inspect_manifest(x, &file->bytes, err);
    if (strcmp(extension, ".binpb") == 0) return inspect_shard_manifest(x, &file->bytes, err);
    if (slice_equal(slice_of(file->bytes.data, MIN(file->bytes.size, magic.size)), magic))
        return inspect_sidecar(x, err);
    return FAIL(err, UPW_UNSUPPORTED,
                "it is not a WAL entry, manifest, shard manifest, data file or sidecar");
}

upw_status upw_inspect(const char *path, const upw_open_options *options, char **text,
                       upw_error *err) {
    REQUIRE(path, err);
    REQUIRE(text, err);
    const char *slash = strrchr(path, '/');
    char *directory = slash ? mem_strndup(path, MAX((size_t)(slash - path), 1)) : mem_strdup(".");
    if (!directory) return FAIL_MEMORY(err);
    inspection x = {.name = slash ? slash + 1 : path};
    blob *file = NULL;
    upw_status rc;
    CHECK(open_store(directory, options, &x.store, err));
    CHECK(store_map(x.store, x.name, &file, err));
    rc = inspect(&x, file, err);
    if (rc != UPW_OK)
        error_prefix(err, "%s", path);
    else if (!(*text = mem_strndup((const char *)x.text.data, x.text.size)))
        rc = FAIL_MEMORY(err);
done:
    bytes_free(&x.text);
    blob_unref(file);
    store_unref(x.store);
    mem_free(directory);
    return rc;
}
