#include "store/s3/xml.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "store/kinds.h"

enum { KEY_BYTES = 3 * 1024 + 1 }; /* S3's longest, with every byte escaped. */

static const uint8_t *search(const uint8_t *from, const uint8_t *end, const char *text) {
    return from < end ? memmem(from, (size_t)(end - from), text, strlen(text)) : NULL;
}

slice xml_find(slice within, const char *name) {
    if (!within.size) return (slice){0};
    char opening[64], closing[64];
    size_t size = (size_t)snprintf(opening, sizeof opening, "<%s", name);
    snprintf(closing, sizeof closing, "</%s>", name);
    const uint8_t *end = within.data + within.size;
    for (const uint8_t *at = within.data; (at = search(at, end, opening));) {
        at += size;
        if (at == end || (*at != '>' && *at != '/' && !isspace(*at))) continue;
        if (!(at = search(at, end, ">"))) break;
        const uint8_t *close = at[-1] == '/' ? at + 1 : search(at, end, closing);
        return close ? slice_of(at + 1, (size_t)(close - at - 1)) : (slice){0};
    }
    return (slice){0};
}

/* Moves `rest` past the element. */
static slice xml_next(slice *rest, const char *name) {
    slice found = xml_find(*rest, name);
    if (!found.data) return found;
    const uint8_t *after = found.data + found.size;
    *rest = slice_of(after, rest->size - (size_t)(after - rest->data));
    return found;
}

/* Gives the character at the start of `text`, and how many bytes stand for it. */
static char read_character(slice text, size_t *used) {
    static const char *const names[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    *used = 1;
    if (*text.data != '&') return (char)*text.data;
    char entity[12] = {0}, *end;
    memcpy(entity, text.data, MIN(text.size, sizeof entity - 1));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strncmp(entity, names[i], strlen(names[i])) != 0) continue;
        *used = strlen(names[i]);
        return "&<>\"'"[i];
    }
    bool hex = entity[2] == 'x';
    unsigned long code = strtoul(entity + 2 + hex, &end, hex ? 16 : 10);
    if (entity[1] != '#' || *end != ';' || code > 127) return '&';
    *used = (size_t)(end - entity) + 1;
    return (char)code;
}

bool xml_text(slice content, char *out, size_t room) {
    size_t size = 0;
    for (size_t used; content.size && size + 1 < room; size++) {
        if (!(out[size] = read_character(content, &used))) return false;
        content = slice_of(content.data + used, content.size - used);
    }
    out[size] = '\0';
    return !content.size;
}

static bool says(slice within, const char *name, const char *text) {
    return slice_equal(xml_find(within, name), slice_of_text(text));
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

static bool read_details(slice object, store_entry *entry) {
    char text[48], *end;
    if (!xml_text(xml_find(object, "Size"), text, sizeof text)) return false;
    entry->size = strtoull(text, &end, 10);
    if (!isdigit((uint8_t)*text) || *end) return false;
    struct tm parts = {0};
    if (!xml_text(xml_find(object, "LastModified"), text, sizeof text) ||
        !(end = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts)))
        return false;
    int64_t seconds = timegm(&parts), worth = *end == '.' ? NS_PER_SECOND : 0;
    entry->modified_ns = MIN(MAX(seconds, 0), INT64_MAX / 2 / NS_PER_SECOND) * NS_PER_SECOND;
    while ((worth /= 10) && isdigit((uint8_t) * ++end)) entry->modified_ns += (*end - '0') * worth;
    return true;
}

static upw_status malformed(upw_error *err) {
    return FAIL(err, UPW_IO, "the reply is not a listing of objects");
}

static upw_status add_entries(slice page, bool directories, const char *prefix, store_listing *out,
                              upw_error *err) {
    bool escaped = says(page, "EncodingType", "url");
    for (slice item; (item = xml_next(&page, directories ? "CommonPrefixes" : "Contents")).data;) {
        char key[KEY_BYTES];
        store_entry entry = {.is_directory = directories};
        if (!xml_text(xml_find(item, directories ? "Prefix" : "Key"), key, sizeof key) ||
            (escaped && !unescape(key)) || strncmp(key, prefix, strlen(prefix)) != 0 ||
            (!directories && !read_details(item, &entry)))
            return malformed(err);
        const char *name = key + strlen(prefix);
        size_t size = strcspn(name, "/");
        /* A console marks a folder with an object of no name. No path can reach ".." either. */
        if (size <= 2 && strspn(name, ".") == size) continue;
        entry.is_directory |= name[size] == '/';
        TRY(store_listing_add(out, slice_of(name, size), entry, err));
    }
    return UPW_OK;
}

upw_status s3_read_listing(slice page, const char *prefix, store_listing *out,
                           char token[S3_TOKEN_BYTES], upw_error *err) {
    page = xml_find(page, "ListBucketResult");
    *token = '\0';
    if (!says(page, "IsTruncated", "false") &&
        (!xml_text(xml_find(page, "NextContinuationToken"), token, S3_TOKEN_BYTES) || !*token))
        return malformed(err);
    TRY(add_entries(page, false, prefix, out, err));
    return add_entries(page, true, prefix, out, err);
}
