#include "guest/agent/defaults.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/log.h"
#include "base/text.h"
#include "guest/agent/account.h"
#include "guest/destination.h"

static const struct defaults none = {"", ""};
static _Atomic(const struct defaults *) current = &none;
static _Atomic(struct strings *) template_variables;

const struct defaults *defaults_get(void)
{
    return current;
}

static int parse(struct defaults *defaults, const struct frame *frame, struct error *err)
{
    TRY(strings_open(&defaults->variables, frame, err));
    defaults->user = strings_next(&defaults->variables);
    defaults->directory = strings_next(&defaults->variables);
    return defaults->directory ? 0 : error_set(err, EPROTO, "a list of strings is cut short");
}

/* On success, the defaults take over the text. */
static int adopt(struct blob *text, struct error *err)
{
    struct defaults *defaults = malloc(sizeof *defaults);

    if (!defaults)
        return error_errno(err, "cannot keep the defaults");
    if (parse(defaults, &(struct frame){0, (uint32_t)text->size, text->data}, err) < 0) {
        free(defaults);
        return -1;
    }
    defaults->text = text->data;
    defaults->text_size = text->size;
    *text = (struct blob){0};
    current = defaults;
    return 0;
}

void defaults_load(void)
{
    AUTO(blob_free) struct blob text = {0};
    struct error err;

    if ((file_read(AT_FDCWD, STORED_DEFAULTS, FRAME_MAX, &text, &err) < 0 ||
         adopt(&text, &err) < 0) &&
        err.code != ENOENT)
        log_error("ignoring " STORED_DEFAULTS ": %s", err.message);
}

static bool is_set_in(struct strings variables, const char *variable)
{
    size_t name_length = strcspn(variable, "=") + 1;

    for (const char *other; (other = strings_next(&variables));) {
        if (strncmp(other, variable, name_length) == 0)
            return true;
    }
    return false;
}

static int compose(struct blob *text, struct defaults next, struct strings earlier,
                   struct error *err)
{
    FILE *stream = open_memstream((char **)&text->data, &text->size);

    if (!stream)
        return error_errno(err, "cannot keep the defaults");
    fprintf(stream, "%s%c%s%c", next.user, '\0', next.directory, '\0');
    for (const char *variable; (variable = strings_next(&earlier));) {
        if (!is_set_in(next.variables, variable))
            fprintf(stream, "%s%c", variable, '\0');
    }
    for (const char *variable; (variable = strings_next(&next.variables));)
        fprintf(stream, "%s%c", variable, '\0');
    if (fclose(stream) != 0)
        return error_errno(err, "cannot keep the defaults");
    if (text->size > FRAME_MAX)
        return error_set(err, E2BIG, "the sandbox's variables would take more than %d KiB",
                         (int)(FRAME_MAX / KIB));
    return 0;
}

/* Resolves `given` from the current directory, and creates it for the account. */
static int make_directory(char path[PATH_MAX], const char *given, const struct account *account,
                          struct error *err)
{
    AUTO(destination_close) struct destination made = {.dir = -1};
    const char *start = current->directory[0] ? current->directory : WORKSPACE;
    struct file_owner owner = {account->uid, account->groups[0]};
    bool is_absolute = given[0] == '/';

    if (!text_format(path, PATH_MAX, "%s%s%s/", is_absolute ? "" : start, is_absolute ? "" : "/",
                     given))
        return error_set(err, ENAMETOOLONG, "the directory's path is too long");
    TRY(destination_open(&made, path, ".", &owner, err));
    path[strlen(path) - 1] = '\0';
    return 0;
}

static int store(const struct blob *text, struct error *err)
{
    AUTO_CLOSE int folder = folder_make(AT_FDCWD, STORED_FOLDER, 0755, err);

    return folder < 0 ? -1 : file_replace(AT_FDCWD, STORED_DEFAULTS, text->data, text->size, err);
}

int defaults_amend(const struct frame *frame, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};
    const struct defaults *earlier = current;
    char directory[PATH_MAX];
    struct account account;
    struct defaults next;

    TRY(parse(&next, frame, err));
    next.user = next.user[0] ? next.user : earlier->user;
    TRY(account_find(&account, next.user, err));
    TRY(next.directory[0] ? make_directory(directory, next.directory, &account, err) : 0);
    next.directory = next.directory[0] ? directory : earlier->directory;
    TRY(compose(&text, next, earlier->variables, err));
    TRY(store(&text, err));
    return adopt(&text, err);
}

struct strings defaults_of_template(void)
{
    const struct strings *variables = template_variables;

    return variables ? *variables : (struct strings){0};
}

int defaults_set_template(const struct frame *frame, struct error *err)
{
    struct strings *unset = NULL;
    struct strings given;

    TRY(strings_open(&given, frame, err));

    struct strings *kept = malloc(sizeof *kept + frame->size);
    if (!kept)
        return error_errno(err, "cannot keep the environment");
    kept->next = (char *)(kept + 1);
    kept->end = mempcpy(kept->next, frame->data, frame->size);
    if (atomic_compare_exchange_strong(&template_variables, &unset, kept))
        return 0;
    free(kept);
    return error_set(err, EEXIST, "the environment is set already");
}
