/* dayfly: the command line, which is a thin wrapper around libdayfly. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "store/registry.h"

static const struct verb *const verbs[] = {
    &verb_run,
    &verb_create,
    &verb_exec,
    &verb_shell,
    &verb_ps,
    &verb_attach,
    &verb_signal,
    &verb_cell,
    &verb_cp,
    &verb_ls,
    &verb_inspect,
    &verb_logs,
    &verb_ttl,
    &verb_pause,
    &verb_resume,
    &verb_fork,
    &verb_diff,
    &verb_merge,
    &verb_restore,
    &verb_hibernate,
    &verb_wake,
    &verb_kill,
    &verb_port,
    &verb_ports,
    &verb_screenshot,
    &verb_browse,
    &verb_fs_ls,
    &verb_fs_exists,
    &verb_fs_mkdir,
    &verb_fs_mv,
    &verb_fs_rm,
    &verb_fs_watch,
    &verb_context_ls,
    &verb_context_stop,
    &verb_context_rm,
    &verb_egress_set,
    &verb_egress_show,
    &verb_egress_log,
    &verb_secret_set,
    &verb_secret_ls,
    &verb_secret_rm,
    &verb_checkpoint_create,
    &verb_checkpoint_ls,
    &verb_checkpoint_rm,
    &verb_snapshot_create,
    &verb_snapshot_ls,
    &verb_snapshot_rm,
    &verb_snapshot_push,
    &verb_snapshot_pull,
    &verb_snapshot_export,
    &verb_snapshot_import,
    &verb_template_build,
    &verb_template_update,
    &verb_template_bake,
    &verb_template_ls,
    &verb_template_rm,
    &verb_template_push,
    &verb_template_pull,
    &verb_template_export,
    &verb_template_import,
    &verb_store_prune,
    &verb_serve,
    &verb_e2b_env,
    &verb_key_create,
    &verb_key_update,
    &verb_key_ls,
    &verb_key_revoke,
    &verb_doctor,
};

/* Lists the verbs whose names start with `prefix`. */
static int show_verbs(const char *prefix)
{
    printf("Usage: dayfly %sCOMMAND [OPTION]...\n"
           "Runs untrusted code in Linux microVMs that are restored from a snapshot.\n\n",
           prefix);
    for (size_t i = 0; i < ARRAY_LEN(verbs); i++) {
        if (text_after(verbs[i]->name, prefix))
            printf("  %-17s %s\n", verbs[i]->name, verbs[i]->summary);
    }
    printf("\nEach command has --help. An ID may be any prefix that fits one sandbox.\n"
           "Dayfly's own failures have the exit status %d.\n"
           "\nExample:\n  dayfly run -- python3 -c 'print(6 * 7)'\n",
           EXIT_DAYFLY);
    return EXIT_SUCCESS;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* Some verbs have two words, such as "key ls". If `word` is the first word of such a verb, this
 * returns it with a space after it. Otherwise it returns "". */
static const char *find_group(const char *word)
{
    static const char *const groups[] = {"checkpoint ", "context ",  "egress ", "fs ",      "key ",
                                         "secret ",     "snapshot ", "store ",  "template "};

    for (size_t i = 0; word && i < ARRAY_LEN(groups); i++) {
        const char *rest = text_after(groups[i], word);

        if (rest && strcmp(rest, " ") == 0)
            return groups[i];
    }
    return "";
}

static int dispatch(char **words)
{
    const char *group = find_group(words[0]);

    words += group[0] != '\0';
    if (!words[0])
        return verb_refuse("which %scommand?", group);
    if (asks_for_help(words[0]))
        return show_verbs(group);
    if (strcmp(words[0], "--version") == 0)
        return printf("dayfly %s\n", dayfly_version()) < 0 ? EXIT_DAYFLY : EXIT_SUCCESS;

    for (size_t i = 0; i < ARRAY_LEN(verbs); i++) {
        const char *name = text_after(verbs[i]->name, group);

        if (name && strcmp(name, words[0]) == 0)
            return verb_invoke(verbs[i], words + 1);
    }
    return verb_refuse("there is no command \"%s%s\"", group, words[0]);
}

/* Opens /dev/null in place of a closed stdin, stdout or stderr. Otherwise a socket could take that
 * descriptor's number, and would receive the data meant for the stream. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_DAYFLY);
    }
}

static bool starts_with_id(const char *word)
{
    return strspn(word, "0123456789abcdefABCDEF-") == SANDBOX_ID_LENGTH &&
           word[SHORT_ID_LENGTH] == '-';
}

/* Every user of the host can read this process's arguments. So this masks the end of each sandbox
 * id in the original argument, and the program continues with a private copy. */
static void hide_ids(char **words)
{
    for (; *words; words++) {
        char *copy = starts_with_id(*words) ? strdup(*words) : NULL;

        if (copy) {
            memset(*words + SHORT_ID_LENGTH, '*', SANDBOX_ID_LENGTH - SHORT_ID_LENGTH);
            *words = copy;
        }
    }
}

int main(int argc, char **argv)
{
    hide_ids(argv + (argc > 0));
    fill_closed_streams();
    log_init("dayfly", LOG_INFO);

    int status = dispatch(argv + (argc > 0));
    if (status < 0)
        status = verb_report_failure();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_error("cannot write the output");
        return EXIT_DAYFLY;
    }
    return status;
}
