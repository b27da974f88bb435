/* The input's first byte picks options. The rest is indexed a line to a row, and is the query. */
#include "parsers.h"
#include "support/texts.h"

void fuzz_text_query(slice input) {
    enum { MAX_ROWS = 16 };
    if (input.size == 0) return;
    text_column columns[] = {
        {"a", {.keep_case = input.data[0] & 1, .drop_stop_words = input.data[0] & 2}},
        {"b", {"fr", .keep_accents = input.data[0] & 4}}};
    text_query_options options = {input.data[0] & 8,
                                  text_syntax_of(input.data[0] & 16, input.size % 4),
                                  (input.data[0] >> 5) % 3u};
    char *words = mem_strndup((const char *)input.data + 1, input.size - 1),
         *lines = mem_strdup(words);
    const char *rows[MAX_ROWS];
    uint32_t count = 0;
    for (char *rest = lines; rest && count < MAX_ROWS;) rows[count++] = strsep(&rest, "\n");

    text_part *parts[2];
    top_hits tops[2] = {{.k = 2}, {.k = 2}};
    text_part_list tilings[] = {{&parts[0], 1}, {&parts[1], 1}};
    for (int i = 0; i < 2; i++)
        ASSERT(texts_index(&columns[i].options, rows, count, &parts[i], NULL) == UPW_OK);
    for (int i = 0; i < 2; i++) {
        upw_status rc = texts_search(words, columns, 2, &options, &(text_segment){{count}, tilings},
                                     1, i ? TEXT_EXHAUSTIVE : TEXT_PRUNED, &tops[i], NULL);
        ASSERT(rc == UPW_OK || rc == UPW_LIMIT);
    }
    ASSERT(slice_equal(slice_of(tops[0].hits.at, tops[0].hits.count * sizeof(hit)),
                       slice_of(tops[1].hits.at, tops[1].hits.count * sizeof(hit))));
    for (int i = 0; i < 2; i++) {
        mem_free(tops[i].hits.at);
        text_part_unref(parts[i]);
    }
    mem_free(lines);
    mem_free(words);
}
