#include "output/grid.h"

#include "terminal.h"

enum { GAP = 2, NARROWEST = 12, WIDEST = 1000 };

static char *printable_copy(span text) {
    buffer copy = {0};
    /* No character takes more than four bytes, and few take no column. */
    put_printable(&copy, (span){text.data, MIN(text.size, 8 * (size_t)WIDEST)});
    return buffer_text(&copy);
}

void grid_add_column(grid *g, const char *title, bool numeric) {
    g->columns = grow(g->columns, g->column_count, &g->column_capacity, sizeof *g->columns);
    char *shown = printable_copy(span_of(title));
    size_t width = display_width(span_of(shown));
    g->columns[g->column_count++] = (grid_column){shown, numeric, MAX(width, 1)};
}

void grid_add_cell(grid *g, span text) {
    grid_column *column = &g->columns[g->cells.count % g->column_count];
    char *shown = printable_copy(text);
    size_t width = display_width(span_of(shown));
    column->needed = MAX(column->needed, width);
    text_list_add(&g->cells, span_of(shown));
    free(shown);
}

/* The columns to hide are those before the last, which holds a search's score. */
static size_t width_at(const grid *g, size_t index, size_t cap) {
    const grid_column *column = &g->columns[index];
    if (index + 1 < g->column_count && index + 1 + g->hidden >= g->column_count) return 0;
    return column->numeric ? column->needed : MIN(column->needed, cap);
}

static bool fits(const grid *g, size_t cap, size_t room) {
    size_t total = 0;
    for (size_t i = 0; i < g->column_count; i++) {
        size_t width = width_at(g, i, cap);
        if (width) total += width + (total ? GAP : 0);
    }
    return total <= room;
}

/* Says whether any width changed. */
static bool lay_out(grid *g) {
    size_t room = output_width(), cap = MIN(room, WIDEST);
    while (g->hidden + 2 < g->column_count && !fits(g, NARROWEST, room)) g->hidden++;
    while (cap > 2 && !fits(g, cap, room)) cap--;
    bool changed = false;
    for (size_t i = 0; i < g->column_count; i++) {
        size_t width = width_at(g, i, cap);
        changed |= width != g->columns[i].width;
        g->columns[i].width = width;
    }
    return changed;
}

static void put_cell(const grid_column *column, span text, buffer *to) {
    bool cut = display_width(text) > column->width;
    if (cut) text = clip_to_width(text, column->width - 1);
    size_t padding = column->width - display_width(text) - cut;
    buffer_repeat(to, " ", column->numeric ? padding : 0);
    buffer_add(to, text);
    if (cut) buffer_put(to, "…");
    buffer_repeat(to, " ", GAP + (column->numeric ? 0 : padding));
}

static void end_line(buffer *to) {
    while (to->size && to->data[to->size - 1] == ' ') to->size--;
    buffer_put_char(to, '\n');
}

static void put_header(const grid *g, buffer *to) {
    const grid_column *end = g->columns + g->column_count;
    if (g->has_header) end_line(to);
    for (const grid_column *column = g->columns; column < end; column++)
        if (column->width) put_cell(column, span_of(column->title), to);
    end_line(to);
    for (const grid_column *column = g->columns; column < end; column++) {
        buffer_repeat(to, "─", column->width);
        buffer_repeat(to, " ", column->width ? GAP : 0);
    }
    end_line(to);
}

void grid_render(grid *g, buffer *to) {
    if (g->column_count == 0) return;
    if (lay_out(g)) put_header(g, to);
    g->has_header = true;
    for (size_t i = 0; i < g->cells.count; i++) {
        const grid_column *column = &g->columns[i % g->column_count];
        if (column->width) put_cell(column, span_of(g->cells.items[i]), to);
        if ((i + 1) % g->column_count == 0) end_line(to);
    }
    text_list_free(&g->cells);
}

void grid_free(grid *g) {
    for (size_t i = 0; i < g->column_count; i++) free(g->columns[i].title);
    free(g->columns);
    text_list_free(&g->cells);
    *g = (grid){0};
}
