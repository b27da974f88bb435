#include "arrow/utf8.h"
#include "expr/json_path.h"
#include "parsers.h"

/* Text that we print is JSON. Once it has been parsed, printing and parsing change nothing. */
static void check_printed(slice text) {
    jsonb_coder first = {0}, second = {0};
    slice document, printed, again;
    upw_status rc = jsonb_parse(&first, text, &document, NULL);
    ASSERT(rc == UPW_OK);
    ASSERT(jsonb_is_framed(document));
    ASSERT(jsonb_text_of_stored(&first, document, &printed, NULL) == UPW_OK);
    ASSERT(jsonb_parse(&second, printed, &again, NULL) == UPW_OK);
    ASSERT(jsonb_text_of_stored(&second, again, &again, NULL) == UPW_OK);
    ASSERT(slice_equal(printed, again));
    jsonb_coder_free(&first);
    jsonb_coder_free(&second);
}

/* Whatever the bytes, mending them gives a document that can be printed. */
void fuzz_json_text(slice input) {
    jsonb_coder coder = {0};
    slice document, text;
    if (jsonb_parse(&coder, input, &document, NULL) == UPW_OK) ASSERT(!jsonb_is_framed(input));
    ASSERT(jsonb_mend(&coder, input, &document, NULL) == UPW_OK);
    ASSERT(jsonb_text_of_stored(&coder, document, &text, NULL) == UPW_OK);
    check_printed(text);
    jsonb_coder_free(&coder);
}

/* Only a key that an object has twice keeps the text of stored bytes from being parsed. */
void fuzz_jsonb(slice input) {
    jsonb_coder coder = {0}, other = {0};
    slice text, document;
    upw_error err;
    if (jsonb_text_of_stored(&coder, input, &text, NULL) == UPW_OK) {
        ASSERT(utf8_is_valid(text));
        ASSERT(jsonb_parse(&other, text, &document, &err) == UPW_OK ||
               strstr(err.message, "an object has the key"));
    }
    jsonb_coder_free(&coder);
    jsonb_coder_free(&other);
}

/* A path, a NUL, and a stored value. */
void fuzz_json_path(slice input) {
    const uint8_t *end = input.size ? memchr(input.data, 0, input.size) : NULL;
    if (!end) return;
    slice text = slice_of(input.data, (size_t)(end - input.data));
    slice document = slice_of(end + 1, input.size - text.size - 1);
    scratch memory = {0};
    jsonb_coder coder = {0};
    json_matches matches = {0};
    const json_path *path;
    jsonb_value root;
    if (json_path_parse(text, &memory, &path, NULL) == UPW_OK &&
        jsonb_of_stored(&coder, document, &document, NULL) == UPW_OK &&
        jsonb_open(document, &root, NULL) == UPW_OK &&
        json_path_select(path, root, &memory, &matches, NULL) == UPW_OK) {
        for (size_t i = 0; i < MIN(matches.count, 100); i++)
            if (jsonb_print(matches.at[i], &coder.text, NULL) != UPW_OK) break;
    }
    mem_free(matches.at);
    jsonb_coder_free(&coder);
    scratch_free(&memory);
}
