#include "store/s3/xml.h"

#include <ctype.h>
#include <expat.h>
#include <stdlib.h>
#include <time.h>

#include "store/kinds.h"

/* ---- Running expat ---- */

enum { MAX_DEPTH = 32 };

/* mem_realloc needs a block's old size and expat does not pass it, so it goes before the block. */
enum { SIZE_PREFIX = 16 };

static void *reallocate(void *memory, size_t size) {
    uint8_t *block = memory ? (uint8_t *)memory - SIZE_PREFIX : NULL;
    size_t kept = block ? SIZE_PREFIX + MIN(load_u64(block), size) : 0;
    if (size > SIZE_MAX / 2 || !(block = mem_realloc(block, kept, SIZE_PREFIX + size, 1)))
        return NULL;
    store_u64(block, size);
    return block + SIZE_PREFIX;
}

static void *allocate(size_t size) {
    return reallocate(NULL, size);
}

static void release(void *memory) {
    if (memory) mem_free((uint8_t *)memory - SIZE_PREFIX);
}

typedef struct xml_reader {
    XML_Parser parser;
    element_visitor *visit;
    void *context;
    int depth;
    bytes text;
    upw_status rc;
    upw_error *err;
} xml_reader;

static void stop_unless_ok(xml_reader *r, upw_status rc) {
    if (rc == UPW_OK || r->rc != UPW_OK) return;
    r->rc = rc;
    XML_StopParser(r->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes) {
    (void)name, (void)attributes;
    xml_reader *r = context;
    r->text.size = 0;
    if (++r->depth > MAX_DEPTH) stop_unless_ok(r, UPW_IO);
}

static void on_text(void *context, const char *text, int size) {
    xml_reader *r = context;
    stop_unless_ok(r, bytes_append(&r->text, text, (size_t)size, r->err));
}

static void on_end(void *context, const char *name) {
    xml_reader *r = context;
    stop_unless_ok(r, bytes_append_zeros(&r->text, 1, r->err));
    if (r->rc == UPW_OK)
        stop_unless_ok(r, r->visit(r->context, r->depth, name, (char *)r->text.data, r->err));
    r->text.size = 0;
    r->depth--;
}

/* S3 sends no document type. Refusing one rules out entities that expand without end. */
static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset) {
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    stop_unless_ok(context, UPW_IO);
}

upw_status xml_visit(slice document, element_visitor *visit, void *context, upw_error *err) {
    /* A server may send spaces to keep the connection open, even before the XML declaration. */
    while (document.size && isspace(*document.data))
        document = slice_of(document.data + 1, document.size - 1);
    if (!document.size || document.size > INT32_MAX / 2) return UPW_IO;
    static const XML_Memory_Handling_Suite memory = {allocate, reallocate, release};
    xml_reader r = {XML_ParserCreate_MM(NULL, &memory, NULL), visit, context, .err = err};
    if (!r.parser) return FAIL_MEMORY(err);
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, on_start, on_end);
    XML_SetCharacterDataHandler(r.parser, on_text);
    XML_SetStartDoctypeDeclHandler(r.parser, on_doctype);
    if (XML_Parse(r.parser, (const char *)document.data, (int)document.size, XML_TRUE) !=
            XML_STATUS_OK &&
        r.rc == UPW_OK)
        r.rc = XML_GetErrorCode(r.parser) == XML_ERROR_NO_MEMORY ? FAIL_MEMORY(err) : UPW_IO;
    XML_ParserFree(r.parser);
    bytes_free(&r.text);
    return r.rc;
}

static bool same(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* Text that does not fit is left out whole: half a token is useless, and half a secret that a
 * server quotes could not be recognised and hidden. */
static void keep_first(char *to, size_t room, const char *text) {
    if (!*to && strlen(text) < room) memcpy(to, text, strlen(text) + 1);
}

/* ---- Results and errors ---- */

typedef struct summary_reader {
    const char *result;
    s3_summary *out;
} summary_reader;

static upw_status visit_summary(void *context, int depth, const char *name, const char *text,
                                upw_error *err) {
    (void)err;
    const summary_reader *r = context;
    s3_summary *s = r->out;
    if (r->result && same(name, r->result)) s->has_result = true;
    if (same(name, "Code")) keep_first(s->code, sizeof s->code, text);
    if (same(name, "Message")) keep_first(s->message, sizeof s->message, text);
    if (depth == 2 && same(name, "ETag")) keep_first(s->etag, sizeof s->etag, text);
    if (same(name, "UploadId")) keep_first(s->upload_id, sizeof s->upload_id, text);
    return UPW_OK;
}

upw_status s3_read_summary(slice body, const char *result, s3_summary *out, upw_error *err) {
    *out = (s3_summary){0};
    upw_status rc = xml_visit(body, visit_summary, &(summary_reader){result, out}, err);
    return rc == UPW_IO ? UPW_OK : rc;
}

/* ---- Listings ---- */

typedef struct listing_reader {
    /* Named by their whole keys, as they were sent: EncodingType may come after them. */
    store_listing entries;
    char key[3 * 1024 + 1]; /* S3's longest, with every byte escaped. */
    store_entry entry;
    bool has_size, has_time;
    bool is_listing, is_last, is_escaped;
    char *token;
} listing_reader;

static bool read_size(const char *text, uint64_t *size) {
    char *end;
    *size = strtoull(text, &end, 10);
    return isdigit((uint8_t)*text) && !*end;
}

static bool read_time(const char *text, int64_t *ns) {
    struct tm parts = {0};
    const char *end = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!end) return false;
    int64_t seconds = timegm(&parts), worth = *end == '.' ? NS_PER_SECOND : 0;
    *ns = MIN(MAX(seconds, 0), INT64_MAX / 2 / NS_PER_SECOND) * NS_PER_SECOND;
    while ((worth /= 10) && isdigit((uint8_t) * ++end)) *ns += (*end - '0') * worth;
    return true;
}

static upw_status visit_listing(void *context, int depth, const char *name, const char *text,
                                upw_error *err) {
    listing_reader *r = context;
    if (depth == 1) r->is_listing = same(name, "ListBucketResult");
    if (depth == 3) {
        if (same(name, "Key") || same(name, "Prefix")) keep_first(r->key, sizeof r->key, text);
        if (same(name, "Size")) r->has_size = read_size(text, &r->entry.size);
        if (same(name, "LastModified")) r->has_time = read_time(text, &r->entry.modified_ns);
    }
    if (depth != 2) return UPW_OK;
    if (same(name, "IsTruncated")) r->is_last = same(text, "false");
    if (same(name, "EncodingType")) r->is_escaped = same(text, "url");
    if (same(name, "NextContinuationToken")) keep_first(r->token, S3_TOKEN_BYTES, text);
    r->entry.is_directory = same(name, "CommonPrefixes");
    if (r->entry.is_directory || same(name, "Contents")) {
        if (!*r->key || !(r->entry.is_directory || (r->has_size && r->has_time))) return UPW_IO;
        TRY(store_listing_add(&r->entries, slice_of_text(r->key), r->entry, err));
    }
    *r->key = '\0';
    r->entry = (store_entry){0};
    r->has_size = r->has_time = false;
    return UPW_OK;
}

/* S3 writes a space as a plus, and a plus as %2B. */
static bool unescape(char *text) {
    char *to = text;
    for (; *text; text++, to++) {
        bool escaped = *text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]);
        *to = (char)(escaped        ? strtol((char[]){text[1], text[2], 0}, NULL, 16)
                     : *text == '+' ? ' '
                                    : *text);
        if (!*to) return false;
        if (escaped) text += 2;
    }
    *to = '\0';
    return true;
}

static upw_status add_entry(store_entry entry, bool is_escaped, const char *prefix,
                            store_listing *out, upw_error *err) {
    if ((is_escaped && !unescape(entry.name)) || strncmp(entry.name, prefix, strlen(prefix)) != 0)
        return UPW_IO;
    const char *name = entry.name + strlen(prefix);
    size_t size = strcspn(name, "/");
    /* AWS's console marks a folder with an object whose name is empty. That is skipped, and so are
     * "." and "..", which no path of ours can reach. */
    if (size <= 2 && strspn(name, ".") == size) return UPW_OK;
    entry.is_directory |= name[size] == '/';
    return store_listing_add(out, slice_of(name, size), entry, err);
}

upw_status s3_read_listing(slice page, const char *prefix, store_listing *out,
                           char token[S3_TOKEN_BYTES], upw_error *err) {
    listing_reader r = {.token = token};
    *token = '\0';
    upw_status rc = xml_visit(page, visit_listing, &r, err);
    if (rc == UPW_OK && (!r.is_listing || (!r.is_last && !*token))) rc = UPW_IO;
    if (r.is_last) *token = '\0';
    for (size_t i = 0; i < r.entries.count && rc == UPW_OK; i++)
        rc = add_entry(r.entries.at[i], r.is_escaped, prefix, out, err);
    store_listing_free(&r.entries);
    return rc == UPW_IO ? FAIL(err, rc, "the reply is not a listing of objects") : rc;
}
