/* The verbs for stored secrets, and the flags that give secrets to a sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/lines.h"
#include "base/text.h"
#include "cli/cli.h"
#include "net/secret.h"

#define FILE_SIZE_MAX (64 * KIB)

static struct dayfly_secret secret = DAYFLY_OPTIONS(dayfly_secret);

/* Returns the text of a file, or of stdin for "-", for the caller to free. */
static char *read_text(const char *path, struct error *err)
{
    AUTO(blob_free) struct blob file = {0};

    if ((strcmp(path, "-") == 0 ? file_read_fd(STDIN_FILENO, FILE_SIZE_MAX, &file, err)
                                : file_read(AT_FDCWD, path, FILE_SIZE_MAX, &file, err)) < 0)
        return NULL;
    return lines_copy((const char *)file.data, file.size, err);
}

/* The parser's message can quote the value, so it is cut before the quotation. The document lives
 * as long as the process. */
static int add_own_secret(void *list, const char *path, struct error *err)
{
    static struct own {
        json_t *document;
        struct dayfly_secret secret;
    } each[SECRETS_MAX];
    static const struct dayfly_secret *all[SECRETS_MAX + 1];
    static size_t count;
    AUTO_FREE char *text = read_text(path, err);
    struct secret typed = {0};

    if (count == SECRETS_MAX)
        return error_set(err, EINVAL, "a sandbox has at most %d secrets", SECRETS_MAX);

    struct own *own = &each[count];
    if (!text || !(own->document = json_parse(text, strlen(text), err)) ||
        json_read_fields(own->document, secret_fields, &typed, err) < 0) {
        *(strstr(err->message, " near ") ?: strchr(err->message, '\0')) = '\0';
        return -1;
    }
    own->secret = (struct dayfly_secret)SECRET_AS_OPTIONS(typed);
    all[count++] = &own->secret;
    *(const struct dayfly_secret *const **)list = all;
    return 0;
}

const struct flag secret_flags[] = {
    {"secret", FLAG_LIST, &egress.secrets, "NAME", "add that stored secret to its requests"},
    {"own-secret", FLAG_CUSTOM, &egress.own_secrets, "FILE",
     "the same for a secret in a JSON file, or in stdin for -", .parse = add_own_secret},
    {"remove-secret", FLAG_LIST, &egress.remove_secrets, "NAME",
     "remove a secret that it has or inherits"},
    {0},
};

static int set(char **operands)
{
    struct error *err = last_error();

    if (!secret.hosts)
        return verb_refuse("--host is missing, which says who gets the secret");

    AUTO_FREE char *value =
        isatty(STDIN_FILENO) ? strdup(getpass("Value: ") ?: "") : read_text("-", err);
    if (!value)
        return error_wrap(err, "the value in stdin");
    secret.name = operands[0];
    secret.value = value;
    return dayfly_secret_set(NULL, &secret);
}

const struct verb verb_secret_set = {
    "secret set",
    "NAME",
    set,
    "Store a secret from stdin, which the host adds to a sandbox's requests",
    "dayfly secret set github --host api.example.com <token.txt",
    "Give it to a sandbox with --secret NAME. The value never enters the guest, and is never "
    "shown\n"
    "again. Setting a name again replaces its secret, in running sandboxes too.",
    (const struct flag[]){
        {"host", FLAG_LIST, &secret.hosts, "HOST",
         "who gets it: a name or *.name, with an optional :port; may be repeated"},
        {"header", FLAG_TEXT, &secret.header, "HEADER",
         "with {} for the value (default 'Authorization: Bearer {}')"},
        {"basic", FLAG_TEXT, &secret.basic, "USER", "send it as that user's password, as git does"},
        {"method", FLAG_LIST, &secret.methods, "METHOD", "only with that method; may be repeated"},
        {"path", FLAG_LIST, &secret.paths, "PREFIX", "only below that path; may be repeated"},
        {"env", FLAG_TEXT, &secret.env, "NAME", "give the guest a placeholder in that variable"},
        {"plain-http", FLAG_BIT, &secret.flags, NULL, "send it without TLS too",
         .number = DAYFLY_SECRET_PLAIN_HTTP},
        {0},
    },
};

#define ROW "%-20s  %-32s  %s\n"

static void join(char *text, size_t size, const char *const *words)
{
    for (const char *const *word = words; *word; word++)
        text_append(text, size, "%s%s", word > words ? "," : text[0] ? " " : "", *word);
}

static int list_one(void *context, const struct dayfly_secret *shown)
{
    char requests[8 * KIB] = "", header[KIB];

    (void)context;
    if (wants_json)
        return listing_add_json(SECRET_DESCRIBE(shown));
    if (!shown->hosts[0])
        return listing_add_row("%-20s  (damaged, or from a later Dayfly)\n", shown->name);
    join(requests, sizeof requests, shown->methods);
    join(requests, sizeof requests, shown->hosts);
    join(requests, sizeof requests, shown->paths);
    if (shown->flags & DAYFLY_SECRET_PLAIN_HTTP)
        text_append(requests, sizeof requests, " (plain HTTP too)");
    text_format(header, sizeof header, "%s%s", shown->header ?: "Basic, as ", shown->basic ?: "");
    return listing_add_row(ROW, shown->name, header, requests);
}

static int list(char **operands)
{
    (void)operands;
    listing_begin(ROW, "NAME", "HEADER", "REQUESTS");
    return listing_end(dayfly_secret_list(NULL, list_one, NULL));
}

const struct verb verb_secret_ls = {
    "secret ls",
    "",
    list,
    "List the stored secrets, without their values",
    "dayfly secret ls --json",
    .flags = json_flags,
};

static int remove_one(const char *name)
{
    return dayfly_secret_remove(NULL, name);
}

static int remove_secrets(char **names)
{
    return do_each(names, remove_one);
}

const struct verb verb_secret_rm = {
    "secret rm",
    "NAME...",
    remove_secrets,
    "Remove stored secrets, from running sandboxes too",
    "dayfly secret rm github",
};
