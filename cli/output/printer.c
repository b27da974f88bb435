#include "output/printer.h"

#include "output/csv_text.h"
#include "output/values.h"
#include "terminal.h"

enum { FLUSH_BYTES = 64 << 10, GRID_ROWS = 1000 };

static bool write_arrow(void *context, const void *from, size_t size) {
    printer *p = context;
    return write_output((span){from, size}, &p->write_error) == UPW_OK;
}

/* The printer knows better than the Arrow writer why a write failed. */
static upw_status with_cause(const printer *p, upw_status rc, upw_error *err) {
    if (rc == UPW_OK || p->write_error.code == UPW_OK) return rc;
    *err = p->write_error;
    return err->code;
}

static void start_column(printer *p, size_t index) {
    const upw_field *field = upw_field_child(p->columns, index);
    const char *name = upw_field_name(field);
    upw_type type = upw_field_type(field);
    if (p->format == OUTPUT_TABLE) {
        grid_add_column(&p->grid, name, type >= UPW_TYPE_INT && type <= UPW_TYPE_DECIMAL);
    } else if (p->format == OUTPUT_CSV) {
        text_list_add(&p->unwritten_names, span_of(name));
    } else {
        p->room.size = 0;
        if (index) buffer_put_char(&p->room, ',');
        put_json_string(&p->room, span_of(name));
        buffer_put_char(&p->room, ':');
        text_list_add(&p->labels, buffer_span(&p->room));
    }
}

upw_status printer_start(printer *p, output_format format, const upw_schema *schema,
                         upw_error *err) {
    *p = (printer){format, upw_schema_root(schema)};
    p->column_count = upw_field_child_count(p->columns);
    if (format == OUTPUT_ARROW)
        return with_cause(p, upw_ipc_writer_open(write_arrow, p, schema, &p->arrow, err), err);
    for (size_t i = 0; i < p->column_count; i++) start_column(p, i);
    return UPW_OK;
}

static void put_json_row(printer *p, const upw_batch *rows, size_t row) {
    if (p->format == OUTPUT_JSON) buffer_put(&p->text, p->rows ? ",\n" : "[\n");
    buffer_put_char(&p->text, '{');
    for (size_t i = 0; i < p->column_count; i++) {
        buffer_put(&p->text, p->labels.items[i]);
        put_json_value(&p->text, upw_field_child(p->columns, i), upw_batch_column(rows, i), row);
    }
    buffer_put(&p->text, p->format == OUTPUT_JSON ? "}" : "}\n");
}

static void put_csv_row(printer *p, const upw_batch *rows, size_t row) {
    size_t start = p->text.size;
    for (size_t i = 0; i < p->column_count; i++) {
        if (i) buffer_put_char(&p->text, ',');
        put_csv_value(&p->text, upw_field_child(p->columns, i), upw_batch_column(rows, i), row,
                      &p->room);
    }
    /* A row of nothing but nulls would be taken for a blank one. */
    if (p->text.size - start + 1 == p->column_count) buffer_put(&p->text, "\\N");
    buffer_put_char(&p->text, '\n');
}

static void put_grid_row(printer *p, const upw_batch *rows, size_t row) {
    for (size_t i = 0; i < p->column_count; i++) {
        p->room.size = 0;
        put_brief_value(&p->room, upw_field_child(p->columns, i), upw_batch_column(rows, i), row);
        grid_add_cell(&p->grid, buffer_span(&p->room));
    }
    if ((p->rows + 1) % GRID_ROWS == 0) grid_render(&p->grid, &p->text);
}

/* The header has to be signed if any row has a guard, and the rows to come cannot be seen. */
static bool may_have_guards(const printer *p, bool is_whole) {
    for (size_t i = 0; i < p->column_count; i++) {
        if (csv_needs_guard(span_of(p->unwritten_names.items[i]))) return true;
        if (!is_whole && upw_field_type(upw_field_child(p->columns, i)) > UPW_TYPE_DECIMAL)
            return true;
    }
    return memmem(buffer_span(&p->text).data, p->text.size, "\"'", 2) != NULL;
}

static upw_status flush_text(printer *p, bool is_last, upw_error *err) {
    if (p->unwritten_names.count) {
        buffer header = {0};
        put_csv_header(&header, &p->unwritten_names, may_have_guards(p, is_last));
        buffer_put_char(&header, '\n');
        text_list_free(&p->unwritten_names);
        TRY(print_buffer(&header, err));
    }
    TRY(write_output(buffer_span(&p->text), err));
    p->text.size = 0;
    return UPW_OK;
}

upw_status printer_write(printer *p, const upw_batch *rows, upw_error *err) {
    if (p->arrow) return with_cause(p, upw_ipc_writer_write(p->arrow, rows, err), err);
    for (size_t row = 0, count = upw_batch_rows(rows); row < count; row++, p->rows++) {
        if (p->format == OUTPUT_TABLE)
            put_grid_row(p, rows, row);
        else if (p->format == OUTPUT_CSV)
            put_csv_row(p, rows, row);
        else
            put_json_row(p, rows, row);
        if (p->text.size >= FLUSH_BYTES) TRY(flush_text(p, false, err));
    }
    return UPW_OK;
}

upw_status printer_finish(printer *p, upw_error *err) {
    if (p->arrow) return with_cause(p, upw_ipc_writer_finish(p->arrow, err), err);
    if (p->format == OUTPUT_JSON) buffer_put(&p->text, p->rows ? "\n]\n" : "[]\n");
    if (p->format == OUTPUT_TABLE) {
        grid_render(&p->grid, &p->text);
        buffer_printf(&p->text, "(%s", counted(p->rows, "row").text);
        if (p->grid.hidden)
            buffer_printf(&p->text, "; %s hidden, see --select",
                          counted(p->grid.hidden, "column").text);
        buffer_put(&p->text, ")\n");
    }
    return flush_text(p, true, err);
}

void printer_free(printer *p) {
    buffer_free(&p->text);
    buffer_free(&p->room);
    text_list_free(&p->labels);
    text_list_free(&p->unwritten_names);
    grid_free(&p->grid);
    upw_ipc_writer_free(p->arrow);
    *p = (printer){0};
}

upw_status print_batch(output_format format, const upw_batch *rows, upw_error *err) {
    printer p;
    upw_status rc = printer_start(&p, format, upw_batch_schema(rows), err);
    if (rc == UPW_OK) rc = printer_write(&p, rows, err);
    if (rc == UPW_OK) rc = printer_finish(&p, err);
    printer_free(&p);
    return rc;
}
