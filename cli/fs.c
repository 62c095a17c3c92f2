/* The verbs about a guest's files, other than cp. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "cli/cli.h"

static bool is_recursive;
static const char *user;

static const struct flag recursive_flags[] = {
    {"recursive", FLAG_SWITCH, &is_recursive, NULL, "include all that is below it", 'r'},
    {0},
};

static int list_one(void *context, const struct dayfly_entry *entry)
{
    struct brief date = brief_date((uint64_t)MAX(entry->modified_ns / NS_PER_SECOND, 0));
    const char *type = S_ISDIR(entry->mode)   ? "directory"
                       : S_ISLNK(entry->mode) ? "symlink"
                       : S_ISREG(entry->mode) ? "file"
                                              : "other";

    (void)context;
    if (wants_json)
        return listing_add_json(
            json_pack("{so ss sI so so ss so*}", "name", utf8_escape(entry->name), "type", type,
                      "size", (json_int_t)(entry->size & INT64_MAX), "mode",
                      json_sprintf("%04o", entry->mode & ALLPERMS), "owner",
                      json_from_guest(entry->owner ?: ""), "modified", date.text, "link_target",
                      entry->link_target ? utf8_escape(entry->link_target) : NULL));
    return listing_add_row("%04o  %-8s  %10" PRIu64 "  %s  %s%s%s\n", entry->mode & ALLPERMS,
                           printable(entry->owner ?: "?").text, entry->size, date.text,
                           printable(entry->name).text,
                           entry->link_target     ? " -> "
                           : S_ISDIR(entry->mode) ? "/"
                                                  : "",
                           printable(entry->link_target ?: "").text);
}

static int list(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    if (!sandbox)
        return -1;
    return listing_end((is_recursive ? dayfly_list_tree : dayfly_list_directory)(
        sandbox, operands[1] ?: ".", list_one, NULL));
}

const struct verb verb_fs_ls = {
    "fs ls",
    "ID [DIR]",
    list,
    "List a directory of a sandbox",
    "dayfly fs ls -r \"$id\" src",
    .flags = (const struct flag[]){FLAGS_OF(recursive_flags), FLAGS_OF(json_flags), {0}},
};

static int check_existence(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    int exists = sandbox ? dayfly_exists(sandbox, operands[1]) : -1;

    return exists < 0 ? -1 : !exists;
}

const struct verb verb_fs_exists = {
    "fs exists",
    "ID PATH",
    check_existence,
    "Exit with 0 if a path exists in a sandbox, and with 1 if not",
    "dayfly fs exists \"$id\" report.pdf && echo done",
};

static int make_directory(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return sandbox ? dayfly_make_directory(sandbox, operands[1], user) : -1;
}

const struct verb verb_fs_mkdir = {
    "fs mkdir",
    "ID DIR",
    make_directory,
    "Make a directory in a sandbox, with its parents",
    "dayfly fs mkdir \"$id\" out/logs",
    .flags =
        (const struct flag[]){
            {"user", FLAG_TEXT, &user, "NAME", "the owner (default the sandbox's user)", 'u'},
            {0},
        },
};

static int move(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return sandbox ? dayfly_rename(sandbox, operands[1], operands[2]) : -1;
}

const struct verb verb_fs_mv = {
    "fs mv",
    "ID OLD NEW",
    move,
    "Rename a file or a directory in a sandbox",
    "dayfly fs mv \"$id\" draft.txt final.txt",
    "NEW is the whole new path. A file that has that path is replaced.",
};

static int remove_path(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return sandbox ? dayfly_remove(sandbox, operands[1], is_recursive ? DAYFLY_REMOVE_RECURSIVE : 0)
                   : -1;
}

const struct verb verb_fs_rm = {
    "fs rm",
    "ID PATH",
    remove_path,
    "Remove a file or a directory in a sandbox",
    "dayfly fs rm -r \"$id\" build",
    .flags = recursive_flags,
};

static int print_change(void *context, const struct dayfly_change *change)
{
    (void)context;
    if (wants_json)
        return print_json_line(json_pack("{ss so sb}", "kind", change->kind, "path",
                                         utf8_escape(change->path), "is_dir",
                                         change->is_directory));
    printf("%-8s  %s%s\n", change->kind, printable(change->path).text,
           change->is_directory ? "/" : "");
    return fflush(stdout);
}

static int watch(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    if (!sandbox)
        return -1;
    return dayfly_watch(sandbox, operands[1] ?: ".", is_recursive ? DAYFLY_WATCH_RECURSIVE : 0,
                        print_change, NULL);
}

const struct verb verb_fs_watch = {
    "fs watch",
    "ID [DIR]",
    watch,
    "Print the changes in a directory of a sandbox as they happen",
    "dayfly fs watch -r \"$id\" src",
    "The first line is \"started\". Then come \"created\", \"modified\" and \"removed\", and\n"
    "\"overflow\" if some were lost. It ends when the directory is gone.",
    (const struct flag[]){FLAGS_OF(recursive_flags), FLAGS_OF(json_flags), {0}},
};
