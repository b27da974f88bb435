/* Aligned text that fits the terminal. */
#ifndef UPW_CLI_GRID_H
#define UPW_CLI_GRID_H

#include "support.h"

typedef struct grid_column {
    char *title;
    bool numeric;         /* Aligned to the right, and never cut. */
    size_t needed, width; /* A width of 0 hides it. */
} grid_column;

/* Zeroed is empty. */
typedef struct grid {
    grid_column *columns;
    size_t column_count, column_capacity;
    text_list cells; /* Row by row, since the last rendering. */
    size_t hidden;   /* Columns for which there was no room. */
    bool has_header;
} grid;

/* Both escape what a terminal would obey. */
void grid_add_column(grid *g, const char *title, bool numeric);
void grid_add_cell(grid *g, span text);
/* Takes the rows so far. The header comes first, and again whenever the widths must change. */
void grid_render(grid *g, buffer *to);
void grid_free(grid *g);

#endif
