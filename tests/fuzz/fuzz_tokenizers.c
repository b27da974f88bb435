/* Every tokenizer and language. Four bytes pick the options, and the rest is a row and the query.
 * If the row has any of its own words, it must have them all. */
#include <stdio.h>

#include "index/text/stop_words.h"
#include "parsers/parsers.h"
#include "support/texts.h"

static text_options pick_options(const uint8_t *data) {
    text_options o = {.keep_suffixes = data[0] & 1,
                      .keep_case = data[0] & 2,
                      .keep_accents = data[0] & 4,
                      .drop_stop_words = data[0] & 8,
                      .tokenizer = data[1] % TOKENIZER_COUNT,
                      .drop_long_tokens = data[0] & 16,
                      .long_token_bytes = 12,
                      .ngram = {1 + data[2] % 4, 4, data[0] & 32},
                      .code = {data[2] & 4, data[2] & 8, data[2] & 16, data[2] & 32}};
    snprintf(o.language, sizeof o.language, "%s",
             built_in_stop_words[data[3] % STOP_WORD_LANGUAGES].language);
    return o;
}

static size_t count_hits(const text_column *c, text_part *part, const char *words,
                         text_query_options options) {
    top_hits top = {.k = 1};
    upw_status rc =
        texts_search(words, c, 1, &options, &(text_segment){{1}, &(text_part_list){&part, 1}}, 1,
                     TEXT_PRUNED, &top, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_LIMIT);
    mem_free(top.hits.at);
    return top.hits.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4) return 0;
    text_column c = {"a", pick_options(data)};
    if (text_options_check(&c.options, NULL) != UPW_OK) return 0;
    char *text = mem_strndup((const char *)data + 4, size - 4);
    text_part *part;
    ASSERT(texts_index(&c.options, (const char *const *)&text, 1, &part, NULL) == UPW_OK);
    size_t any = count_hits(&c, part, text, (text_query_options){.syntax = SYNTAX_LITERAL});
    ASSERT(count_hits(&c, part, text, (text_query_options){true, SYNTAX_LITERAL}) == any);
    count_hits(&c, part, text, (text_query_options){false, SYNTAX_OPERATORS, data[0] >> 7});
    text_part_unref(part);
    mem_free(text);
    return 0;
}
