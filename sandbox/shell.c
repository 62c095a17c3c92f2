#include "sandbox/shell.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define SHELL_NAME_MAX 64

/* Users write their commands for bash, so use it if the image has it, and otherwise use sh. */
#define CHOOSE_SHELL \
    "[ -x /bin/bash ] && exec /bin/bash -c \"$0\" \"$@\"; exec /bin/sh -c \"$0\" \"$@\""

/* A named shell is no lasting process. Each command line gets a fresh bash, which loads what the
 * last one has saved, and saves it again at its end. So nothing that a line does can wedge the
 * next. The arguments are the shell's name, a directory, the variables to set, and the line in
 * pieces.
 *
 * The script is one line, so that bash numbers the user's lines from 1, and one group, so that the
 * user's aliases do not apply to it. */
static const char remembering_shell[] =
    "{ __dayfly_folder=/dev/shm/dayfly-shells.1-$EUID; __dayfly_state=$__dayfly_folder/$1.sh;"
    "[[ -d $__dayfly_folder ]] || command -p mkdir -pm 700 $__dayfly_folder;"
    "[[ -O $__dayfly_folder && ! -L $__dayfly_folder ]] ||"
    "  { echo \"dayfly: $__dayfly_folder belongs to another user\" >&2; exit 125; };"

    /* Lists the user's variables, without those that bash maintains. */
    "__dayfly_list() {"
    "  builtin local __dayfly_one __dayfly_all; __dayfly_names=();"
    "  for __dayfly_one in {A..Z} {a..z} _; do"
    "    builtin eval '__dayfly_all+=(\"${!'\"$__dayfly_one\"'@}\")'; done;"
    "  for __dayfly_one in \"${__dayfly_all[@]}\"; do case $__dayfly_one in"
    "    _|__dayfly_*|BASH|BASH_*|BASHOPTS|BASHPID|COMP_WORDBREAKS|DIRSTACK|EPOCHREALTIME|"
    "EPOCHSECONDS|EUID|FUNCNAME|GROUPS|HISTCMD|LINENO|PIPESTATUS|PPID|PWD|RANDOM|SECONDS|"
    "SHELLOPTS|SHLVL|SRANDOM|UID) ;;"
    "    *) __dayfly_names+=(\"$__dayfly_one\") ;; esac; done; };"

    /* It first removes these functions, so that it runs only once, and saves only the user's. */
    "__dayfly_save() {"
    "  builtin set +aeuvx; __dayfly_list;"
    "  builtin unset -f __dayfly_list __dayfly_save __dayfly_enter;"
    /* The options and aliases come last, because they change how bash parses the rest. */
    "  { builtin echo 'builtin shopt -s extglob'; builtin umask -p;"
    "    [[ ! $__dayfly_names ]] || builtin declare -p -- \"${__dayfly_names[@]}\";"
    "    builtin declare -f; builtin echo -n '{ '; builtin shopt -p; builtin alias -p;"
    "    builtin printf '__dayfly_folders=(';"
    "    builtin printf ' %q' \"$PWD\" \"${DIRSTACK[@]:1}\"; builtin echo '); }';"
    /* An exported variable may be too large for any program to start with. */
    "  } >|\"$__dayfly_state.$$\" &&"
    "  (builtin exec -c /bin/mv -f \"$__dayfly_state.$$\" \"$__dayfly_state\"); };"

    "__dayfly_enter() {"
    "  builtin local OLDPWD __dayfly_one;"
    "  for ((__dayfly_one = ${#__dayfly_folders[@]} - 1; __dayfly_one > 0; __dayfly_one--)); do"
    "    builtin pushd -n -- \"${__dayfly_folders[__dayfly_one]}\" >/dev/null; done;"
    "  builtin cd -- \"$__dayfly_folders\" 2>/dev/null && builtin return;"
    "  builtin echo \"dayfly: the shell's directory $__dayfly_folders is gone, so the command did"
    " not run; the shell is now in $PWD\" >&2; builtin return 1; };"

    "builtin shopt -s expand_aliases;"
    "trap '{ ! builtin declare -F __dayfly_save || __dayfly_save; } &>/dev/null' EXIT;"
    "if [[ -e $__dayfly_state ]]; then"
    "  __dayfly_list; unset -v \"${__dayfly_names[@]}\"; . \"$__dayfly_state\";"
    "  __dayfly_enter || builtin exit; fi;"
    "[[ -z $2 ]] || builtin cd -- \"$2\" >/dev/null || builtin exit;"
    "builtin shift 2; while [[ $1 ]]; do builtin export -- \"$1\"; builtin shift; done;"
    "builtin printf -v __dayfly_line %s \"$@\"; builtin set --;"

    /* The line may replace the trap, so the state is also saved without it. */
    "builtin eval \"$__dayfly_line\";"
    "{ __dayfly_status=$?; __dayfly_save; } 2>/dev/null;"
    "builtin exit \"$__dayfly_status\"; }";

void shell_words_free(struct shell_words *words)
{
    free(words->each);
    free(words->text);
    *words = (struct shell_words){0};
}

static void add_word(FILE *stream, const char *word)
{
    fwrite(word, strlen(word) + 1, 1, stream);
}

/* A line that is too long for one argument goes in pieces, which the shell joins again. A piece may
 * end inside a UTF-8 character. */
static void add_pieces(FILE *stream, const char *line, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(stream, "%.*s%c", DAYFLY_ARGUMENT_MAX, line + i * DAYFLY_ARGUMENT_MAX, '\0');
}

static void add_plain_shell(FILE *stream, const char *line, size_t piece_count)
{
    add_word(stream, "/bin/sh");
    add_word(stream, "-c");
    add_word(stream, CHOOSE_SHELL);
    if (piece_count > 1) {
        fputs("eval \"set --;", stream);
        for (size_t i = 1; i <= piece_count; i++)
            fprintf(stream, "${%zu}", i);
        add_word(stream, "\"");
        add_word(stream, "sh");
    }
    add_pieces(stream, line, piece_count);
}

static void add_named_shell(FILE *stream, const struct dayfly_exec_options *options,
                            size_t piece_count)
{
    const char *start[] = {"/bin/bash", "-c",           remembering_shell,
                           "bash",      options->shell, options->cwd ?: ""};

    for (size_t i = 0; i < ARRAY_LEN(start); i++)
        add_word(stream, start[i]);
    for (const char *const *variable = options->env; variable && *variable; variable++)
        add_word(stream, *variable);
    add_word(stream, "");
    add_pieces(stream, options->line, piece_count);
}

static int index_words(struct shell_words *words, size_t size, struct error *err)
{
    size_t count = 0;

    for (size_t at = 0; at < size; at += strlen(words->text + at) + 1)
        count++;
    if (!(words->each = calloc(count + 1, sizeof *words->each)))
        return error_errno(err, "cannot compose the command");
    for (size_t at = 0, i = 0; i < count; at += strlen(words->text + at) + 1)
        words->each[i++] = words->text + at;
    return 0;
}

int shell_compose(struct shell_words *words, const struct dayfly_exec_options *options,
                  struct error *err)
{
    size_t piece_count = MAX(howmany(strlen(options->line), DAYFLY_ARGUMENT_MAX), 1);
    size_t size = 0;

    if (options->shell && !text_is_name(options->shell, SHELL_NAME_MAX, "._-"))
        return error_set(err, EINVAL,
                         "a shell's name has 1 to %d letters, digits, dots, dashes and underscores",
                         SHELL_NAME_MAX);

    FILE *stream = open_memstream(&words->text, &size);
    if (!stream)
        return error_errno(err, "cannot compose the command");
    if (options->shell)
        add_named_shell(stream, options, piece_count);
    else
        add_plain_shell(stream, options->line, piece_count);
    if (fclose(stream) != 0)
        return error_errno(err, "cannot compose the command");
    return index_words(words, size, err);
}

const char *shell_find_line(const char *arguments, size_t size)
{
    static const char start[] = "/bin/sh\0-c\0" CHOOSE_SHELL;

    return size > sizeof start && memcmp(arguments, start, sizeof start) == 0
               ? arguments + sizeof start
               : NULL;
}
