#include <string.h>

#include "base/log.h"
#include "cli/cli.h"

static bool all_links, has_left_out;

static void report_left_out(void *context, const char *line)
{
    has_left_out = true;
    verb_print_progress(context, line);
}

/* Splits "ID:PATH" and returns the path, or NULL for a path on the host. */
static const char *split_guest_path(char *operand)
{
    size_t length = strspn(operand, "0123456789abcdefABCDEF-");

    if (length == 0 || operand[length] != ':')
        return NULL;
    operand[length] = '\0';
    return operand[length + 1] ? operand + length + 1 : ".";
}

static int copy(char **operands)
{
    const char *from = split_guest_path(operands[0]);
    const char *to = split_guest_path(operands[1]);

    if (!from == !to)
        return verb_refuse("exactly one of SRC and DST must be ID:PATH");

    struct dayfly_copy_options options = {sizeof options, all_links ? DAYFLY_COPY_ALL_LINKS : 0,
                                          report_left_out};
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[from ? 0 : 1]);
    if (!sandbox || (from ? dayfly_copy_out_with(sandbox, from, operands[1], &options)
                          : dayfly_copy_in(sandbox, operands[0], to)) < 0)
        return -1;
    if (has_left_out)
        log_info("--all-links copies such links too");
    return EXIT_SUCCESS;
}

const struct verb verb_cp = {
    "cp",
    "SRC DST",
    copy,
    "Copy a file or a tree into or out of a sandbox",
    "dayfly cp ./project \"$id:/workspace/\"",
    "One of them is ID:PATH, where a relative PATH starts at /workspace. The copy goes inside DST\n"
    "if that is a directory or ends in a slash. A SRC that ends in /. copies only its contents.\n"
    "Missing parents are made. Write ./a:b for a local name that looks like ID:PATH.\n"
    "A copy out applies your umask, and leaves out links that could lead out of it.",
    (const struct flag[]){
        {"all-links", FLAG_SWITCH, &all_links, NULL, "copy out every link, wherever it leads"},
        {0},
    },
};
