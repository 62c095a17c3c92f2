#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"

static bool follows;

static int gather(void *stream, const void *data, size_t size)
{
    return fwrite(data, 1, size, stream) != size;
}

/* The guest controls these bytes, so control characters are replaced before they are printed. */
static void print_lines(char *text, size_t size)
{
    AUTO_JSON *lines = json_array();

    for (char *line = text, *end; line < text + size; line = end + 1) {
        end = memchr(line, '\n', size - (size_t)(line - text)) ?: text + size;

        size_t length = (size_t)(end - line) - (end > line && end[-1] == '\r');
        text_make_printable(line, length);
        if (wants_json)
            json_array_append_new(lines, json_stringn(line, length));
        else
            printf("%.*s\n", (int)length, line);
    }
    if (wants_json)
        print_json(json_incref(lines));
}

static int show_last_lines(void *context, const struct dayfly_info *info)
{
    AUTO_FREE char *text = strdup(info->console);

    (void)context;
    if (!text)
        return -1;
    print_lines(text, strlen(text));
    fflush(stdout);
    log_info("the sandbox ended at %s: %s", brief_date(info->ended).text, info->cause);
    return 0;
}

/* Shows the last console lines of a sandbox that could not be opened, if it has ended. If it has no
 * record either, the error from the failed open is the one to report. */
static int logs_of_ended(const char *id)
{
    struct error absent = *last_error();

    if (absent.code == ENOENT && dayfly_inspect_ended(id, show_last_lines, NULL) == 0)
        return EXIT_SUCCESS;
    *last_error() = absent;
    return -1;
}

static int print_line(void *context, const char *line)
{
    (void)context;
    if (wants_json)
        return print_json_line(json_pack("{ss}", "line", line));
    return puts(line) < 0 || fflush(stdout) != 0;
}

static int logs(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open(operands[0]);
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    if (!sandbox)
        return logs_of_ended(operands[0]);
    if (follows)
        return dayfly_follow_log(sandbox, print_line, NULL);

    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return EXIT_DAYFLY;

    int result = dayfly_read_log(sandbox, gather, stream);
    fclose(stream);
    TRY(result);
    print_lines(text, size);
    return EXIT_SUCCESS;
}

const struct verb verb_logs = {
    "logs",
    "ID",
    logs,
    "Show the latest output of a sandbox's console and VMM",
    "dayfly logs \"$id\"",
    "The guest's kernel writes there, and so can a command: to /dev/console.\n"
    "Of a sandbox that has ended in the last day, it shows the last lines and the cause.",
    (const struct flag[]){
        {"follow", FLAG_SWITCH, &follows, NULL, "go on until the sandbox stops", 'f'},
        FLAGS_OF(json_flags),
        {0},
    },
};
