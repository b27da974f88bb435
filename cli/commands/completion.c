/* Shell completion, from the catalog. */
#include "commands/commands.h"
#include "terminal.h"

static bool takes_path(const flag *f) {
    return f->value && strcmp(f->value, "FILE") == 0;
}

static void put_choices(buffer *to, const flag *f) {
    for (const char *c = f->value; *c; c++) buffer_put_char(to, *c == '|' ? ' ' : *c);
}

/* Help text inside single quotes, without the characters that some shell gives a meaning there. */
static void put_plain(buffer *to, const char *text) {
    for (; *text; text++)
        if (!strchr("'[]:\\$", *text)) buffer_put_char(to, *text);
}

static void put_bash(buffer *to) {
    buffer_put(to, "_upwell() {\n"
                   "    local current=${COMP_WORDS[COMP_CWORD]} words= flags=\n"
                   "    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then\n"
                   "        COMPREPLY=($(compgen -W '");
    for (const command *c = commands; c->name; c++) buffer_printf(to, "%s ", c->name);
    buffer_put(to, "--help --version' -- \"$current\"))\n        return\n    fi\n"
                   "    case ${COMP_WORDS[1]} in\n");
    for (const command *c = commands; c->name; c++) {
        buffer_printf(to, "    %s) words='%s' flags='", c->name, c->words ? c->words : "");
        for (const flag_id *id = c->flags; *id; id++) buffer_printf(to, "--%s ", flags[*id].name);
        buffer_put(to, "' ;;\n");
    }
    buffer_put(to, "    esac\n"
                   "    [[ $COMP_CWORD == 2 && ${COMP_WORDS[1]} != completion ]] && words=\n"
                   "    [[ $current == -* ]] && words=$flags\n"
                   "    case ${COMP_WORDS[COMP_CWORD - 1]} in\n");
    for (const flag *f = flags + 1; f < flags + FLAG_LIMIT_OF_IDS; f++) {
        if (!has_choices(f)) continue;
        buffer_printf(to, "    --%s) words='", f->name);
        put_choices(to, f);
        buffer_put(to, "' ;;\n");
    }
    buffer_put(to, "    esac\n    COMPREPLY=($(compgen -W \"$words\" -- \"$current\"))\n}\n"
                   "complete -o default -F _upwell upwell\n");
}

static void put_zsh_flag(buffer *to, const flag *f) {
    buffer_printf(to, "        '%s--%s%s[", f->repeats ? "*" : "", f->name, f->value ? "=" : "");
    put_plain(to, f->help);
    buffer_put(to, f->value ? "]:value:" : "]");
    if (has_choices(f)) {
        buffer_put_char(to, '(');
        put_choices(to, f);
        buffer_put_char(to, ')');
    } else if (f->value) {
        buffer_put(to, takes_path(f) ? "_files" : " ");
    }
    buffer_put(to, "' \\\n");
}

static void put_zsh(buffer *to) {
    buffer_put(to, "#compdef upwell\n\nif ((CURRENT == 2)); then\n    local -a names=(\n");
    for (const command *c = commands; c->name; c++) {
        buffer_printf(to, "        '%s:", c->name);
        put_plain(to, c->summary);
        buffer_put(to, "'\n");
    }
    buffer_put(to, "    )\n    _describe command names\n    return\nfi\n\n"
                   "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for (const command *c = commands; c->name; c++) {
        buffer_printf(to, "%s)\n    _arguments \\\n", c->name);
        for (const flag_id *id = c->flags; *id; id++) put_zsh_flag(to, &flags[*id]);
        if (c->words)
            buffer_printf(to, "        '%zu:word:(%s)' \\\n", MIN(c->most_operands, 2), c->words);
        buffer_put(to, "        '*:path:_files' ;;\n");
    }
    buffer_put(to, "esac\n");
}

static void put_fish(buffer *to) {
    for (const command *c = commands; c->name; c++) {
        buffer_printf(to, "complete -c upwell -f -n __fish_use_subcommand -a %s -d '", c->name);
        put_plain(to, c->summary);
        buffer_put(to, "'\n");
        const char *start = "complete -c upwell -n '__fish_seen_subcommand_from";
        if (c->words) buffer_printf(to, "%s %s' -a '%s'\n", start, c->name, c->words);
        for (const flag_id *id = c->flags; *id; id++) {
            const flag *f = &flags[*id];
            buffer_printf(to, "%s %s' -l %s", start, c->name, f->name);
            if (f->value) buffer_put(to, takes_path(f) ? " -r" : " -x");
            if (has_choices(f)) {
                buffer_put(to, " -a '");
                put_choices(to, f);
                buffer_put_char(to, '\'');
            }
            buffer_put(to, " -d '");
            put_plain(to, f->help);
            buffer_put(to, "'\n");
        }
    }
}

upw_status run_completion(invocation *call, upw_error *err) {
    static void (*const writers[])(buffer *) = {put_bash, put_zsh, put_fish};
    int shell = word_index(span_of(call->operands.items[0]), call->command->operands);
    if (shell < 0) usage_error(call, "there is no completion for '%s'", call->operands.items[0]);
    buffer text = {0};
    writers[shell](&text);
    return print_buffer(&text, err);
}
