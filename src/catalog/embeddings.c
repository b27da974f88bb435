#include "catalog/embeddings.h"

#include <jansson.h>

/* One item of either list, with the names that it gives. */
typedef struct declaration {
    const char *function, *source, *vector;
    bool embeds_queries;
} declaration;

static upw_status add(embeddings *e, const field *root, declaration d, upw_error *err) {
    ptrdiff_t source = field_child_named(root, d.source),
              vector = field_child_named(root, d.vector);
    if (source < 0 || vector < 0 || source == vector) return UPW_OK;
    TRY(VEC_RESERVE(e->list, 1, err));
    char *function = mem_format("%.100s", d.function);
    if (!function) return FAIL_MEMORY(err);
    e->list.at[e->list.count++] =
        (embedding){(size_t)source, (size_t)vector, function, d.embeds_queries};
    return UPW_OK;
}

static const char *text_at(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static const char *text_at_either(const json_t *object, const char *name, const char *other) {
    const char *text = text_at(object, name);
    return text ? text : text_at(object, other);
}

/* Clears `*understood` if the item is not of its list's form. */
typedef upw_status item_reader(const json_t *item, const field *root, embeddings *e,
                               bool *understood, upw_error *err);

static upw_status read_function(const json_t *item, const field *root, embeddings *e,
                                bool *understood, upw_error *err) {
    declaration d = {text_at(item, "name"), text_at_either(item, "sourceColumn", "source_column"),
                     text_at_either(item, "vectorColumn", "vector_column"), true};
    *understood = d.function && d.source && d.vector;
    return *understood ? add(e, root, d, err) : UPW_OK;
}

static upw_status read_column_definition(const json_t *item, const field *root, embeddings *e,
                                         bool *understood, upw_error *err) {
    const char *kind = text_at(item, "kind");
    if (kind && strcmp(kind, "Physical") == 0) return UPW_OK;
    const json_t *details = json_object_get(json_object_get(item, "kind"), "Embedding");
    declaration d = {text_at(details, "embedding_name"), text_at(details, "source_column"),
                     text_at(details, "dest_column"), false};
    *understood = d.function && d.source;
    if (!*understood) return UPW_OK;
    if (d.vector) return add(e, root, d, err);
    char *implied = mem_format("%s_embedding", d.source);
    if (!implied) return FAIL_MEMORY(err);
    d.vector = implied;
    upw_status rc = add(e, root, d, err);
    mem_free(implied);
    return rc;
}

static upw_status read_list(const field *root, const char *key, item_reader *read, embeddings *e,
                            upw_error *err) {
    const char *text = metadata_get(&root->meta, key);
    if (!text) return UPW_OK;
    /* A model's settings, which are not read here, may hold integers beyond 64 bits. */
    json_error_t problem = {0};
    json_t *list = json_loads(text, JSON_DECODE_INT_AS_REAL, &problem);
    if (json_error_code(&problem) == json_error_out_of_memory) return FAIL_MEMORY(err);
    bool understood = json_is_array(list) && json_array_size(list) <= UPW_MAX_FIELDS;
    upw_status rc = UPW_OK;
    for (size_t i = 0; understood && rc == UPW_OK && i < json_array_size(list); i++)
        rc = read(json_array_get(list, i), root, e, &understood, err);
    if (!understood) e->unreadable = key;
    json_decref(list);
    return rc;
}

upw_status embeddings_read(const schema *s, embeddings *out, upw_error *err) {
    *out = (embeddings){0};
    TRY(read_list(&s->root, COLUMN_DEFINITIONS_KEY, read_column_definition, out, err));
    return read_list(&s->root, EMBEDDING_FUNCTIONS_KEY, read_function, out, err);
}

void embeddings_free(embeddings *e) {
    for (size_t i = 0; i < e->list.count; i++) mem_free(e->list.at[i].function);
    mem_free(e->list.at);
    *e = (embeddings){0};
}

const embedding *embedding_of_column(const embeddings *e, size_t position) {
    for (size_t i = 0; i < e->list.count; i++)
        if (e->list.at[i].source == position || e->list.at[i].vector == position)
            return &e->list.at[i];
    return NULL;
}

upw_status embeddings_check_column_change(const embeddings *e, const schema *s, size_t position,
                                          const char *change, upw_error *err) {
    const embedding *user = embedding_of_column(e, position);
    if (!user) return UPW_OK;
    const field *columns = s->root.children;
    return FAIL(err, UPW_INVALID,
                "column '%s' cannot be %s: the embedding function '%s' fills '%s' from '%s', and "
                "finds both by name; copy the rows to a table without that function",
                columns[position].name, change, user->function, columns[user->vector].name,
                columns[user->source].name);
}

#define SEARCH_ADVICE                                                                              \
    ". Upwell does not run embedding functions. For a vector search, embed the text yourself and " \
    "search for the vector; for a full-text search, give the query type \"fts\""

upw_status embeddings_check_plain_search(const embeddings *e, const schema *s, upw_error *err) {
    for (size_t i = 0; i < e->list.count; i++) {
        const embedding *each = &e->list.at[i];
        if (each->embeds_queries)
            return FAIL(err, UPW_UNSUPPORTED,
                        "LanceDB would embed this text with the function '%s' and search column "
                        "'%s'" SEARCH_ADVICE,
                        each->function, s->root.children[each->vector].name);
    }
    if (!e->unreadable) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "the schema's metadata '%s' cannot be read, and may ask for this text to be "
                "embedded" SEARCH_ADVICE,
                e->unreadable);
}
