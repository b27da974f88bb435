/* Values as text. JSON and CSV load back to the same values. */
#ifndef UPW_CLI_VALUES_H
#define UPW_CLI_VALUES_H

#include "support.h"

void put_json_string(buffer *to, span text);
void put_json_value(buffer *to, const upw_field *field, const upw_array *array, size_t row);

/* A null is nothing. `room` is scratch space. */
void put_csv_value(buffer *to, const upw_field *field, const upw_array *array, size_t row,
                   buffer *room);

/* For people: long vectors and binary values are abbreviated. */
void put_brief_value(buffer *to, const upw_field *field, const upw_array *array, size_t row);

#endif
