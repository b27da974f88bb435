/* Help and the manual page, from the catalog. */
#include "commands/commands.h"
#include "terminal.h"

#define TAGLINE "streaming upserts into Lance tables, searchable at once"
#define CONVENTIONS_TEXT                                                                           \
    "TABLE is the path of a NAME.lance directory. Results go to standard output, as a table on a " \
    "terminal and as JSON Lines otherwise. The exit status is 0 when done, 1 on failure, 2 on "    \
    "wrong usage and 3 after a repair that lost data."

enum { HELP_COLUMN = 26, WIDEST_HELP = 100 };

/* Goes on from `column` of the current line, and starts further lines there too. */
static void put_wrapped(buffer *to, const char *text, size_t indent) {
    size_t width = output_width(), column = indent;
    width = width == SIZE_MAX ? 80 : MIN(width, WIDEST_HELP);
    for (const char *end; *text; text = end + (*end != '\0')) {
        end = strchrnul(text, ' ');
        size_t size = display_width(span_between(text, end));
        if (column > indent && column + 1 + size > width) {
            buffer_printf(to, "\n%*s", (int)indent, "");
            column = indent;
        } else if (column > indent) {
            buffer_put_char(to, ' ');
            column++;
        }
        buffer_add(to, span_between(text, end));
        column += size;
    }
    buffer_put_char(to, '\n');
}

void put_overview(buffer *to) {
    buffer_put(to, "Upwell: " TAGLINE ".\n\nUsage: upwell COMMAND TABLE [ARGUMENTS] [FLAGS]\n");
    for (const command *c = commands; c->name; c++) {
        if (c->group) buffer_printf(to, "\n%s\n", c->group);
        buffer_printf(to, "  %-12s%s\n", c->name, c->summary);
    }
    buffer_put(to, "\nTo start:\n"
                   "  upwell create items.lance --key id --from items.csv\n"
                   "  upwell query items.lance --text 'red shoes'\n\n");
    put_wrapped(to, CONVENTIONS_TEXT " See also 'upwell COMMAND --help' and 'upwell --version'.",
                0);
}

static void put_flag_help(buffer *to, const flag *f) {
    size_t start = to->size;
    buffer_put(to, "  ");
    if (f->letter) buffer_printf(to, "-%c, ", f->letter);
    buffer_printf(to, "--%s%s%s", f->name, f->value ? " " : "", f->value ? f->value : "");
    size_t used = to->size - start;
    if (used + 2 > HELP_COLUMN) {
        buffer_put_char(to, '\n');
        used = 0;
    }
    buffer_repeat(to, " ", HELP_COLUMN - used);
    put_wrapped(to, f->help, HELP_COLUMN);
}

static void put_command_help(buffer *to, const command *c) {
    buffer_printf(to, "Usage: upwell %s %s [FLAGS]\n\n", c->name, c->operands);
    put_wrapped(to, c->description, 0);
    buffer_put(to, "\nExamples:\n");
    for (const char *line = c->examples, *end; (end = strchr(line, '\n')); line = end + 1)
        buffer_printf(to, "  %.*s\n", (int)(end - line), line);
    buffer_put(to, "\nFlags:\n");
    for (const flag_id *id = c->flags; *id; id++) put_flag_help(to, &flags[*id]);
}

upw_status print_help(const command *c, upw_error *err) {
    buffer text = {0};
    if (c)
        put_command_help(&text, c);
    else
        put_overview(&text);
    return print_buffer(&text, err);
}

upw_status run_help(invocation *call, upw_error *err) {
    return print_help(call->operands.count ? find_command(call->operands.items[0]) : NULL, err);
}

static void put_roff(buffer *to, const char *text) {
    for (; *text; text++) {
        if (*text == '-' || *text == '\\' || *text == '\'')
            buffer_put(to, *text == '-' ? "\\-" : *text == '\\' ? "\\e" : "\\(aq");
        else
            buffer_put_char(to, *text);
    }
}

static void put_manual_section(buffer *to, const command *c) {
    buffer_printf(to, ".SS upwell %s ", c->name);
    put_roff(to, c->operands);
    buffer_put_char(to, '\n');
    put_roff(to, c->description);
    buffer_put(to, "\n.PP\n.RS 4\n.nf\n");
    put_roff(to, c->examples);
    buffer_put(to, ".fi\n.RE\n");
    for (const flag_id *id = c->flags; *id != FLAG_HELP; id++) {
        const flag *f = &flags[*id];
        buffer_put(to, ".TP\n\\fB");
        if (f->letter) buffer_printf(to, "\\-%c, ", f->letter);
        buffer_put(to, "\\-\\-");
        put_roff(to, f->name);
        buffer_printf(to, "\\fR \\fI%s\\fR\n", f->value ? f->value : "");
        put_roff(to, f->help);
        buffer_put_char(to, '\n');
    }
}

upw_status run_manual(invocation *call, upw_error *err) {
    (void)call;
    buffer text = {0};
    buffer_printf(&text,
                  ".\\\" -*- coding: utf-8 -*-\n"
                  ".TH UPWELL 1 \"\" \"Upwell %s\" \"User Commands\"\n"
                  ".SH NAME\nupwell \\- " TAGLINE "\n"
                  ".SH SYNOPSIS\n.B upwell\n.I COMMAND TABLE\n.RI [ ARGUMENTS ]\n.RI [ FLAGS ]\n"
                  ".br\n.B upwell \\-\\-version\n"
                  ".SH DESCRIPTION\n" CONVENTIONS_TEXT "\n.SH COMMANDS\n",
                  upw_version());
    for (const command *c = commands; c->name; c++) put_manual_section(&text, c);
    buffer_put(
        &text,
        ".SH ENVIRONMENT\n"
        ".TP\n.B COLUMNS\nThe width of tables when the output is no terminal.\n"
        ".TP\n.B TMPDIR\nWhere a pipe that must be read twice is kept.\n"
        ".TP\n.B UPWELL_CHECK_BYTES\nHow much of a checked file is kept in memory. A larger "
        "one is read again. Half as much may go to finding repeated keys. Default: 256 MiB.\n");
    return print_buffer(&text, err);
}
