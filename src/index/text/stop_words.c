#include "index/text/stop_words.h"

/* Bisects the bytes. `low` and `high` are always where a word starts or the list ends. */
bool word_list_has(slice list, uint8_t terminator, slice word) {
    for (size_t low = 0, high = list.size; low < high;) {
        size_t start = (low + high) / 2, end = start;
        while (start > low && list.data[start - 1] != terminator) start--;
        while (list.data[end] != terminator) end++;
        int order = slice_compare(word, slice_of(list.data + start, end - start));
        if (order == 0) return true;
        if (order < 0)
            high = start;
        else
            low = end + 1;
    }
    return false;
}

static const stop_word_lists *find_lists(const char *language) {
    for (size_t i = 0; i < STOP_WORD_LANGUAGES; i++)
        if (strcmp(built_in_stop_words[i].language, language) == 0) return &built_in_stop_words[i];
    return NULL;
}

bool stop_words_exist(const char *language) {
    return find_lists(language) != NULL;
}

bool stop_words_have(const text_options *options, const char *language, slice word) {
    if (options->stop_list == STOP_LIST_CUSTOM)
        return word_list_has(options->custom_stop_words, 0, word);
    const stop_word_lists *lists = find_lists(language);
    if (!lists) return false;
    const char *further =
        options->stop_list == STOP_LIST_LANCE_13 ? lists->until_lance_13 : lists->since_lance_14;
    return word_list_has(slice_of_text(lists->always), ' ', word) ||
           word_list_has(slice_of_text(further), ' ', word);
}
