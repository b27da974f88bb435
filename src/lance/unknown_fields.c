#include "lance/unknown_fields.h"

#include "table.pb-c.h"

/* pb_unpack has bounded the depth. */
void unknown_field_find(const ProtobufCMessage *message, unknown_field *found) {
    if (!message || found->message) return;
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &pb__timestamp__descriptor || type == &pb__writer_version__descriptor) return;
    if (message->n_unknown_fields) {
        *found = (unknown_field){type->short_name, message->unknown_fields[0].tag};
        return;
    }
    for (const ProtobufCFieldDescriptor *f = type->fields; f < END_OF(type->fields, type->n_fields);
         f++) {
        if (f->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        const char *member = (const char *)message + f->offset;
        if (f->label != PROTOBUF_C_LABEL_REPEATED) {
            unknown_field_find(*(ProtobufCMessage *const *)member, found);
            continue;
        }
        size_t count = *(const size_t *)((const char *)message + f->quantifier_offset);
        for (size_t i = 0; i < count; i++)
            unknown_field_find((*(ProtobufCMessage * *const *)member)[i], found);
    }
}

upw_status unknown_field_check(unknown_field found, const char *writer, upw_error *err) {
    if (!writer) writer = "a later release of Lance";
    if (!found.message) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "%s wrote field %u of the message %s, which Upwell " UPW_VERSION
                " does not know. It may change where or how rows are stored, so Upwell will not "
                "write to the table; upgrade Upwell",
                writer, found.number, found.message);
}
