/* Lets the Python tests read and commit table-level metadata. Each command prints JSON.
 *
 *   show TABLE [VERSION | TAG]
 *   commit TABLE CHANGE          CHANGE is JSON, with the names of `change`'s members
 *   shards TABLE
 *   claim TABLE SHARD            publishes a shard manifest with the next epoch
 *   route DIRECTORY FILE BUCKETS the shard of each row of an Arrow file; 0 buckets for identity */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "arrow/ipc_read.h"
#include "arrow/type_text.h"
#include "lance/commit.h"
#include "lance/deletions.h"
#include "lance/fields.h"
#include "lance/protobuf.h"
#include "lance/shard_manifest.h"
#include "wal/files.h"

static upw_error error;
static store *st;
static pb_pool pool;

static void must(upw_status rc) {
    if (rc == UPW_OK) return;
    fprintf(stderr, "status %d: %s\n", rc, error.message);
    _Exit(1);
}

static void *room(size_t count, size_t size) {
    void *memory = pb_alloc(&pool, count, size);
    ASSERT(memory);
    return memory;
}

static void push(json_t *list, json_t *item) {
    ASSERT(json_array_append_new(list, item) == 0);
}

static json_t *uuid_json(lance_uuid id) {
    return json_string(lance_uuid_text(id).text);
}

static json_t *numbers_json(number_list numbers) {
    json_t *list = json_array();
    for (size_t i = 0; i < numbers.count; i++) push(list, json_integer(numbers.at[i]));
    mem_free(numbers.at);
    return list;
}

static json_t *settings_json(const setting *settings, size_t count) {
    json_t *map = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(map, settings[i].key, json_string(settings[i].value));
    return map;
}

static json_t *generations_json(const shard_generation *list, size_t count) {
    json_t *map = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(map, lance_uuid_text(list[i].shard).text,
                            json_integer(list[i].generation));
    return map;
}

static json_t *fields_json(const field *parent) {
    json_t *list = json_array();
    for (size_t i = 0; i < parent->child_count; i++) {
        const field *f = &parent->children[i];
        push(list, json_pack("{ss si ss si}", "name", f->name, "id", f->id, "type",
                             field_type_name(f).text, "key", f->key_position));
    }
    return list;
}

static json_t *fragment_json(const manifest *m, const fragment_info *f) {
    uint64_t *deleted = room(bit_words(f->physical_rows), sizeof *deleted);
    must(deletions_read(st, "", f, deleted, &error));
    json_t *rows = json_array(), *covering = json_array();
    for (size_t i = 0; i < f->physical_rows; i++)
        if (bit_get(deleted, i)) push(rows, json_integer(i));
    for (size_t i = 0; i < m->index_count; i++)
        if (index_covers(&m->indexes[i], f->id)) push(covering, json_string(m->indexes[i].name));
    return json_pack("{si si si so so sb}", "id", (int)f->id, "rows", (int)f->physical_rows,
                     "files", (int)f->file_count, "deleted", rows, "indexes", covering, "pinned",
                     manifest_fragment_is_pinned(m, f->id));
}

static json_t *mem_wal_json(const manifest *m) {
    const mem_wal_info *w = m->mem_wal;
    if (!w) return json_null();
    json_t *maintained = json_array(), *catchup = json_object(), *removable = json_array();
    for (size_t i = 0; i < w->maintained_count; i++)
        push(maintained, json_string(w->maintained[i]));
    for (size_t i = 0; i < w->catchup_count; i++)
        json_object_set_new(catchup, w->catchup[i].index,
                            generations_json(w->catchup[i].shards, w->catchup[i].shard_count));
    for (size_t i = 0; i < w->compacted_count; i++)
        push(removable, json_integer(manifest_removable_generation(m, w->compacted[i].shard)));
    return json_pack("{s[iii] si so so so so so}", "sharding", w->sharding.kind,
                     w->sharding.field_id, w->sharding.buckets, "scope", (int)w->maintained_choice,
                     "maintained", maintained, "writer_defaults",
                     settings_json(w->writer_defaults, w->writer_default_count), "compacted",
                     generations_json(w->compacted, w->compacted_count), "catchup", catchup,
                     "removable", removable);
}

static upw_status note_reference(void *list, reference_kind kind, const char *path, upw_error *e) {
    (void)kind, (void)e;
    push(list, json_string(path));
    return UPW_OK;
}

static json_t *manifest_json(manifest *m) {
    json_t *fragments = json_array(), *references = json_array();
    for (size_t i = 0; i < m->fragment_count; i++)
        push(fragments, fragment_json(m, &m->fragments[i]));
    must(manifest_references(m, note_reference, references, &error));
    number_list versions, pinned;
    must(manifest_versions(st, "", &versions, &error));
    must(manifest_pinned_versions(st, "", &pinned, &error));
    json_t *out = json_pack(
        "{si sI sb ss so so so so so so so si}", "version", (int)m->version, "timestamp_ns",
        (json_int_t)m->timestamp_ns, "ours", m->ours, "file_version",
        file_version_name(m->file_version), "fields", fields_json(&m->schema->root), "fragments",
        fragments, "config", settings_json(m->config, m->config_count), "mem_wal", mem_wal_json(m),
        "references", references, "versions", numbers_json(versions), "pinned_versions",
        numbers_json(pinned), "next_field_id", m->next_field_id);
    manifest_unref(m);
    return out;
}

static json_t *show(const char *which) {
    manifest *m;
    uint64_t version = which ? strtoull(which, NULL, 10) : 0;
    if (which && !version) must(manifest_tagged_version(st, "", which, &version, &error));
    must(which ? manifest_load(st, "", version, &m, &error)
               : manifest_load_latest(st, "", &m, &error));
    return manifest_json(m);
}

static json_int_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int32_t *read_ids(const json_t *list, size_t *count) {
    int32_t *ids = room(*count = json_array_size(list), sizeof *ids);
    for (size_t i = 0; i < *count; i++)
        ids[i] = (int32_t)json_integer_value(json_array_get(list, i));
    return ids;
}

static setting *read_settings(json_t *map, size_t *count) {
    setting *settings = room(json_object_size(map), sizeof *settings);
    const char *key;
    json_t *value;
    json_object_foreach(map, key, value) settings[(*count)++] =
        (setting){key, json_string_value(value)};
    return settings;
}

static data_file_ref *read_files(const json_t *list, size_t *count) {
    data_file_ref *files = room(*count = json_array_size(list), sizeof *files);
    for (size_t i = 0; i < *count; i++) {
        const json_t *from = json_array_get(list, i);
        data_file_ref *f = &files[i];
        f->path = (char *)text_at(from, "path");
        f->field_ids = read_ids(json_object_get(from, "fields"), &f->field_count);
        f->column_indices = read_ids(json_object_get(from, "column_indices"), &f->field_count);
        f->version = (file_version)number_at(from, "file_minor_version");
        f->size = number_at(from, "file_size_bytes");
    }
    return files;
}

/* Fragments as pylance describes them, with their rows to delete in "deleted". */
static fragment_info *read_fragments(const json_t *list, const manifest *base, bool added,
                                     size_t *count) {
    fragment_info *fragments = room(*count = json_array_size(list), sizeof *fragments);
    for (size_t i = 0; i < *count; i++) {
        const json_t *from = json_array_get(list, i);
        fragment_info *f = &fragments[i];
        f->id = added ? (base ? base->next_fragment_id : 0) + i : (uint64_t)number_at(from, "id");
        f->physical_rows = number_at(from, "physical_rows");
        f->files = read_files(json_object_get(from, "files"), &f->file_count);
        size_t deleted_count;
        const int32_t *rows = read_ids(json_object_get(from, "deleted"), &deleted_count);
        uint64_t *deleted = room(bit_words(f->physical_rows), sizeof *deleted);
        for (size_t r = 0; r < deleted_count; r++) bit_set(deleted, rows[r]);
        must(deletions_write(st, env_system(), "", f->id, base ? base->version : 0, deleted,
                             f->physical_rows, 0, &f->deletions, &error));
    }
    return fragments;
}

static mem_wal_info *read_mem_wal(const json_t *from) {
    if (!from) return NULL;
    mem_wal_info *w = room(1, sizeof *w);
    size_t count;
    const int32_t *spec = read_ids(json_object_get(from, "sharding"), &count);
    w->sharding = (sharding){(sharding_kind)spec[0], spec[1], spec[2]};
    const json_t *list = json_object_get(from, "maintained");
    const char **names = room(w->maintained_count = json_array_size(list), sizeof *names);
    for (size_t i = 0; i < w->maintained_count; i++)
        names[i] = json_string_value(json_array_get(list, i));
    w->maintained = names;
    w->maintained_choice = json_integer_value(json_object_get(from, "scope"));
    w->writer_defaults =
        read_settings(json_object_get(from, "writer_defaults"), &w->writer_default_count);
    return w;
}

/* The field that a path such as ["a", "b"] leads to. */
static field *follow(field *f, const json_t *path, size_t steps) {
    for (size_t i = 0; i < steps; i++)
        f = &f->children[field_child_named(f, json_string_value(json_array_get(path, i)))];
    return f;
}

static void number_new_fields(field *parent, int32_t *next_id) {
    for (size_t i = 0; field_lists_children(parent) && i < parent->child_count; i++) {
        if (parent->children[i].id < 0) parent->children[i].id = (*next_id)++;
        number_new_fields(&parent->children[i], next_id);
    }
}

/* A new schema from "schema", else the base's after "add" (within "at"), "drop" and "rename". */
static schema *read_schema(const json_t *from, const manifest *base) {
    schema *s, *extra;
    const json_t *at = json_object_get(from, "at");
    int32_t next_id = base ? base->next_field_id : 0;
    const char *text = text_at(from, "schema");
    ASSERT(text || base);
    must(text ? schema_parse(text, &s, &error) : schema_copy(base->schema, &s, &error));
    field *parent = follow(&s->root, at, json_array_size(at));
    if (text_at(from, "add")) {
        must(schema_parse(text_at(from, "add"), &extra, &error));
        must(field_add_child(parent, &extra->root.children[0], &error));
        schema_unref(extra);
    }
    if (text_at(from, "drop"))
        field_remove_child(parent, field_child_named(parent, text_at(from, "drop")));
    if (text_at(from, "rename")) {
        mem_free(parent->name);
        must(STRDUP(parent->name, text_at(from, "rename"), &error));
    }
    number_new_fields(&s->root, &next_id);
    return s;
}

static change_kind kind_named(const char *name) {
    static const char *const names[] = {"create",  "overwrite", "append",      "delete",
                                        "update",  "rewrite",   "merge",       "project",
                                        "set_key", "config",    "set_mem_wal", "unset_mem_wal"};
    size_t kind = 0;
    while (strcmp(names[kind], name) != 0) kind++;
    return (change_kind)kind;
}

static json_t *commit(const char *text) {
    json_t *from = json_loads(text, 0, NULL);
    change c = {.kind = kind_named(text_at(from, "kind")),
                .file_version = (file_version)number_at(from, "file_version"),
                .mem_wal = read_mem_wal(json_object_get(from, "mem_wal"))};
    manifest *base = NULL, *next;
    if (c.kind != CHANGE_CREATE) must(manifest_load_latest(st, "", &base, &error));
    if (c.kind <= CHANGE_OVERWRITE || c.kind == CHANGE_ADD_COLUMNS || c.kind == CHANGE_PROJECT)
        c.schema = read_schema(from, base);
    c.added = read_fragments(json_object_get(from, "added"), base, true, &c.added_count);
    c.updated = read_fragments(json_object_get(from, "updated"), base, false, &c.updated_count);
    const int32_t *ids = read_ids(json_object_get(from, "removed"), &c.removed_count);
    uint64_t *removed = room(c.removed_count, sizeof *removed);
    for (size_t i = 0; i < c.removed_count; i++) removed[i] = ids[i];
    c.removed = removed;
    shard_generation compacted = {.generation = number_at(from, "generation")};
    c.compacted = &compacted;
    c.compacted_count =
        compacted.generation && lance_uuid_parse(text_at(from, "shard"), &compacted.shard);
    new_index index = {"vectors", .field_id = (int32_t)number_at(from, "indexed_field"),
                       VECTOR_INDEX_TYPE_URL, 1};
    c.indexes = &index;
    c.index_count = text_at(from, "index") && lance_uuid_parse(text_at(from, "index"), &index.id);
    c.key_field_ids = read_ids(json_object_get(from, "key"), &c.key_field_count);
    c.config = read_settings(json_object_get(from, "config"), &c.config_count);
    must(commit_change(st, env_system(), "", base, &c, true, &next, &error));
    schema_unref(c.schema);
    manifest_unref(base);
    json_decref(from);
    return manifest_json(next);
}

static json_t *shard_json(shard_address id) {
    shard_manifest m;
    number_list positions;
    must(shard_manifest_load_latest(st, id, &m, &error));
    must(wal_positions(st, id, &positions, &error));
    json_t *sstables = json_array();
    for (size_t i = 0; i < m.sstables.count; i++) {
        manifest *dataset;
        uint64_t generation;
        const generation_name *name = &m.sstables.at[i].directory;
        must(manifest_load_latest(st, sstable_root(id, name).text, &dataset, &error));
        ASSERT(generation_name_parse(name->text, &generation));
        push(sstables,
             json_pack("[ii]", (int)generation, (int)dataset->fragments[0].physical_rows));
        manifest_unref(dataset);
    }
    json_t *out =
        json_pack("{so si si si sb so so}", "id", uuid_json(id.id), "version", (int)m.version,
                  "epoch", (int)m.writer_epoch, "replay_after", (int)m.replay_after, "ours", m.ours,
                  "sstables", sstables, "wal", numbers_json(positions));
    shard_manifest_free(&m);
    return out;
}

static json_t *shards(void) {
    shard_list ids;
    must(shards_list_all(st, &ids, &error));
    json_t *list = json_array();
    for (size_t i = 0; i < ids.count; i++) push(list, shard_json(ids.at[i]));
    mem_free(ids.at);
    return list;
}

static json_t *claim(const char *name) {
    manifest *latest;
    must(manifest_load_latest(st, "", &latest, &error));
    shard_address id = {manifest_mem_wal_directory(latest)};
    manifest_unref(latest);
    shard_manifest m;
    ASSERT(lance_uuid_parse(name, &id.id));
    must(shard_manifest_load_latest(st, id, &m, &error));
    m.writer_epoch++;
    must(shard_manifest_publish(st, env_system(), &m, true, &error));
    shard_manifest_free(&m);
    return shard_json(id);
}

static json_t *route(const char *path, uint32_t buckets) {
    buffer *file;
    ipc_reader *reader;
    array *batch;
    must(store_get(st, path, &file, &error));
    must(ipc_open_buffer(file, NULL, &reader, &error));
    must(ipc_next(reader, &batch, &error));
    const field *root = &ipc_schema(reader)->root;
    sharding spec = {buckets ? SHARDING_BUCKET : SHARDING_IDENTITY, root->children[0].id, buckets};
    must(sharding_check(&spec, root, &error));
    uint16_t *numbers = room(batch->length, sizeof *numbers);
    if (buckets) sharding_buckets(batch->children[0], buckets, numbers);
    json_t *list = json_array();
    for (size_t row = 0; row < batch->length; row++) {
        lance_uuid id = shard_id_of_bucket(numbers[row]);
        if (!buckets) must(shard_id_of_value(batch->children[0], row, &id, &error));
        push(list, uuid_json(id));
    }
    array_unref(batch);
    ipc_close(reader);
    buffer_unref(file);
    return list;
}

int main(int argc, char **argv) {
    ASSERT(argc >= 3);
    must(store_open(argv[2], env_system(), &st, &error));
    json_t *out = NULL;
    if (strcmp(argv[1], "show") == 0) out = show(argv[3]);
    if (strcmp(argv[1], "commit") == 0) out = commit(argv[3]);
    if (strcmp(argv[1], "shards") == 0) out = shards();
    if (strcmp(argv[1], "claim") == 0) out = claim(argv[3]);
    if (strcmp(argv[1], "route") == 0) out = route(argv[3], strtoul(argv[4], NULL, 10));
    ASSERT(out && json_dumpf(out, stdout, JSON_COMPACT) == 0);
    json_decref(out);
    pb_pool_free(&pool);
    store_unref(st);
    return 0;
}
