/* dayfly e2b-env: prints the variables that point E2B's SDKs at the service. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "store/keys.h"

#define DEFAULT_URL "http://127.0.0.1:7878"
#define URL_MAX 300

static const char *given_url;

/* Returns the file in which the service has saved its first key, or an empty object. */
static json_t *read_client_file(struct error *err)
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    AUTO(blob_free) struct blob text = {0};
    char path[PATH_MAX];

    if (folder && folder[0])
        text_format(path, sizeof path, "%s/dayfly/client.json", folder);
    else
        text_format(path, sizeof path, "%s/.config/dayfly/client.json", getenv("HOME") ?: "");
    if (file_read(AT_FDCWD, path, 4 * KIB, &text, err) < 0)
        return err->code == ENOENT ? json_object() : NULL;

    json_t *file = json_parse(text.data, text.size, err);
    if (!file)
        error_record_context(err, "cannot read %s", path);
    return file;
}

/* Copies the text without the blanks and slashes around it. Returns false if nothing is left. */
static bool take(char out[URL_MAX], const char *text)
{
    static const char around[] = " \t\r\n/";

    text_copy(out, URL_MAX, text ? text + strspn(text, around) : "");
    for (size_t length = strlen(out); length > 0 && strchr(around, out[length - 1]);)
        out[--length] = '\0';
    return out[0] != '\0';
}

/* As in the SDKs, the saved key goes only with the saved URL. */
static int find_service(char url[URL_MAX], char key[URL_MAX], struct error *err)
{
    bool has_url = take(url, given_url ?: getenv("DAYFLY_API_URL"));
    bool has_key = take(key, getenv("DAYFLY_API_KEY"));
    AUTO_JSON *file = has_url && has_key ? json_object() : read_client_file(err);
    char saved_url[URL_MAX];

    TRY(file ? 0 : -1);
    take(saved_url, json_get_string(file, "url") ?: DEFAULT_URL);
    if (!has_url)
        take(url, saved_url);
    if (has_key || (strcmp(url, saved_url) == 0 && take(key, json_get_string(file, "key"))))
        return 0;
    error_record(err, ENOENT, "there is no saved key for %s", url);
    return error_hint(err, "set DAYFLY_API_KEY; \"dayfly key create NAME\" makes a key");
}

/* A shell runs the output, so the values may have no quote. */
static int print_variables(char **operands)
{
    struct error *err = last_error();
    char url[URL_MAX], key[URL_MAX];

    (void)operands;
    TRY(find_service(url, key, err));
    if (!text_is_web_url(url) || !text_is_name(url, URL_MAX, "._-:/[]"))
        return error_set(err, EINVAL, "\"%s\" is no URL such as " DEFAULT_URL, url);
    if (!text_is_name(key, URL_MAX, "_"))
        return error_set(err, EINVAL, "the API key has a character that no key has");
    if (!text_after(key, KEY_PREFIX))
        log_warning(
            "older SDKs of E2B refuse this key's form; \"dayfly key create\" makes a new one");
    printf("export E2B_API_URL='%s'\nexport E2B_SANDBOX_URL='%s'\nexport E2B_API_KEY='%s'\n", url,
           url, key);
    return 0;
}

const struct verb verb_e2b_env = {
    "e2b-env",
    "",
    print_variables,
    "Print the variables that point E2B's SDKs at the service",
    "eval \"$(dayfly e2b-env)\"",
    "It takes the URL and the key from DAYFLY_API_URL and DAYFLY_API_KEY, or else from\n"
    "~/.config/dayfly/client.json. It needs no root.",
    (const struct flag[]){
        {"url", FLAG_TEXT, &given_url, "URL", "of the service"},
        {0},
    },
};
