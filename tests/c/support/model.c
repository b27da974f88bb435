#include "support/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

unsigned model_columns(const model *m) {
    unsigned slots = 0;
    for (model_slot slot = 0; slot < SLOTS; slot++)
        if (m->names[slot]) slots |= SLOT_BIT(slot);
    return slots;
}

unsigned model_key_columns(const model *m) {
    return SLOT_BIT(SLOT_ID) | (m->key_kind == KEY_COMPOSITE ? SLOT_BIT(SLOT_REGION) : 0);
}

model_slot random_slot(uint64_t *seed, unsigned slots) {
    for (;;) {
        model_slot slot = (model_slot)random_below(seed, SLOTS);
        if (slots & SLOT_BIT(slot)) return slot;
    }
}

int32_t random_cell(uint64_t *seed, model_slot slot) {
    if (one_in(seed, 6)) return NULL_CELL;
    if (slot == SLOT_VECTOR) return (int32_t)random_below(seed, 1 << 3 * MODEL_DIMENSION);
    if (slot != SLOT_TEXT) return (int32_t)random_below(seed, 20);
    int32_t words = 0;
    for (uint64_t left = random_below(seed, 7); left; left--)
        words = words * 10 + 1 + (int32_t)random_below(seed, MODEL_WORDS);
    return words;
}

model_row model_blank_row(const model *m, int key) {
    model_row row = {.live = true};
    for (model_slot slot = 0; slot < SLOTS; slot++) row.cells[slot] = NULL_CELL;
    row.cells[SLOT_ID] = m->key_kind == KEY_COMPOSITE ? key / MODEL_REGIONS : key;
    row.cells[SLOT_REGION] = (key + m->moves[key]) % MODEL_REGIONS;
    return row;
}

int model_key_of(const model *m, const model_row *row) {
    int key = row->cells[SLOT_ID];
    if (m->key_kind == KEY_COMPOSITE) key = key * MODEL_REGIONS + row->cells[SLOT_REGION];
    assert_in_range(key, 0, MODEL_KEYS - 1);
    return key;
}

static bool holds_strings(const model *m, model_slot slot) {
    return slot == SLOT_REGION || slot == SLOT_TEXT ||
           (slot == SLOT_ID && m->key_kind == KEY_STRING);
}

upw_value model_value(const model *m, model_slot slot, int32_t cell, model_text *room) {
    if (cell == NULL_CELL) return (upw_value){.kind = UPW_NULL};
    if (!holds_strings(m, slot)) return upw_int(cell);
    if (slot != SLOT_TEXT) {
        snprintf(room->text, sizeof room->text, "%s%d", cell % 2 ? "k" : "a rather long key ",
                 cell);
        return upw_text(room->text);
    }
    char digits[16], *to = room->text;
    snprintf(digits, sizeof digits, "%d", cell);
    *to = 0;
    for (const char *digit = digits; cell && *digit; digit++) to += sprintf(to, "w%c ", *digit);
    return upw_text(room->text);
}

model_text model_literal(const model *m, model_slot slot, int32_t cell) {
    model_text room, literal = {"NULL"};
    upw_value value = model_value(m, slot, cell, &room);
    if (value.kind == UPW_INT) snprintf(literal.text, sizeof literal.text, "%d", cell);
    if (value.kind == UPW_TEXT) snprintf(literal.text, sizeof literal.text, "'%.40s'", room.text);
    return literal;
}

void model_vector(int32_t cell, float out[MODEL_DIMENSION]) {
    for (int i = 0; i < MODEL_DIMENSION; i++) out[i] = (float)(cell >> 3 * i & 7) - 3.5f;
}

upw_schema *model_schema(const model *m, unsigned slots) {
    char text[512], *to = text;
    for (model_slot slot = 0; slot < SLOTS; slot++) {
        if (!(slots & SLOT_BIT(slot))) continue;
        const char *type = holds_strings(m, slot) ? "string" : "int64";
        to += sprintf(to, "%s%s %s%s", to == text ? "" : ", ", m->names[slot],
                      slot == SLOT_VECTOR ? "vector(4)" : type,
                      slot <= SLOT_REGION ? " not null" : "");
    }
    upw_schema *columns;
    OK(upw_schema_parse(text, &columns, &test_err));
    return columns;
}

static void append_cell(const model *m, model_slot slot, int32_t cell, upw_builder *to) {
    model_text room;
    float items[MODEL_DIMENSION];
    if (slot == SLOT_VECTOR && cell != NULL_CELL) {
        model_vector(cell, items);
        OK(upw_builder_append_floats(to, items, MODEL_DIMENSION, &test_err));
    } else {
        OK(upw_builder_append(to, model_value(m, slot, cell, &room), &test_err));
    }
}

upw_batch *model_batch(const model *m, unsigned slots, const model_row *rows, size_t count) {
    upw_schema *columns = model_schema(m, slots);
    upw_builder *b;
    OK(upw_builder_new(columns, &b, &test_err));
    for (size_t i = 0; i < count; i++) {
        size_t position = 0;
        for (model_slot slot = 0; slot < SLOTS; slot++)
            if (slots & SLOT_BIT(slot))
                append_cell(m, slot, rows[i].cells[slot], upw_builder_child(b, position++));
        OK(upw_builder_end(b, &test_err));
    }
    upw_batch *batch;
    OK(upw_builder_finish(b, &batch, &test_err));
    upw_builder_free(b);
    upw_schema_free(columns);
    return batch;
}

static int32_t decode_cell(const model *m, model_slot slot, const upw_array *values, size_t row) {
    if (upw_array_is_null(values, row)) return NULL_CELL;
    int32_t cell = 0;
    if (slot == SLOT_VECTOR) {
        const float *items = upw_array_floats(values, row);
        for (int i = 0; i < MODEL_DIMENSION; i++) cell |= (int32_t)(items[i] + 3.5f) << 3 * i;
        return cell;
    }
    upw_value value = upw_array_value(values, row);
    if (!holds_strings(m, slot)) return (int32_t)value.as.integer;
    for (size_t i = 0; i < value.as.bytes.size; i++) {
        char c = value.as.bytes.data[i];
        if (c >= '0' && c <= '9') cell = cell * 10 + (c - '0');
    }
    model_text room;
    assert_int_equal(value.as.bytes.size, model_value(m, slot, cell, &room).as.bytes.size);
    assert_memory_equal(value.as.bytes.data, room.text, value.as.bytes.size);
    return cell;
}

model_row model_decode(const model *m, unsigned slots, const upw_batch *batch, size_t row) {
    const upw_field *root = upw_schema_root(upw_batch_schema(batch));
    model_row decoded = {.live = true};
    for (model_slot slot = 0; slot < SLOTS; slot++) {
        size_t position;
        decoded.cells[slot] = NULL_CELL;
        if (!(slots & SLOT_BIT(slot))) continue;
        OK(upw_field_find(root, m->names[slot], &position, &test_err));
        decoded.cells[slot] = decode_cell(m, slot, upw_batch_column(batch, position), row);
    }
    return decoded;
}

model_text model_row_text(const model_row *row) {
    model_text out = {"no row"};
    char *to = out.text;
    for (model_slot slot = 0; row->live && slot < SLOTS; slot++)
        to += sprintf(to, "%s%d", slot ? " " : "", row->cells[slot]);
    return out;
}
