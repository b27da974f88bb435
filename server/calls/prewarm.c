/* Loading an index, or columns, ahead of the queries. The reply waits for the work. */
#include "calls/calls.h"
#include "reply.h"

static upw_status prewarm(request *r, upw_prewarm_options options, upw_error *err) {
    char *text;
    options.struct_size = sizeof options;
    TRY(members_end(&r->options));
    TRY(upw_prewarm(r->table, &options, &text, err));
    json_t *report = json_loads(text, 0, NULL);
    upw_free(text);
    return reply_json(r, report, err);
}

upw_status call_prewarm_index(request *r, upw_error *err) {
    return prewarm(r, (upw_prewarm_options){.indexes = &r->names[1], .index_count = 1}, err);
}

upw_status call_prewarm_data(request *r, upw_error *err) {
    upw_prewarm_options options = {0};
    options.columns = take_texts(&r->options, "columns", &options.column_count);
    options.all_columns = options.column_count == 0;
    return prewarm(r, options, err);
}
