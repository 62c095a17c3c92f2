#include "sandbox/trust.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/lines.h"
#include "base/text.h"
#include "sandbox/agent.h"
#include "sandbox/guest_defaults.h"

#define SCRIPT "libexec/dayfly/trust.sh"
#define SCRIPT_SIZE_MAX (16 * KIB)
#define SCRIPT_TIMEOUT_MS 120000
#define CERTIFICATE "/usr/local/share/ca-certificates/dayfly.crt"
#define PLACEHOLDER "dayfly-placeholder-"

struct script_output {
    char variables[KIB];
    struct progress_lines errors;
};

static int keep_variables(void *context, const void *data, size_t size)
{
    struct script_output *output = context;

    text_append(output->variables, sizeof output->variables, "%.*s", (int)size, (const char *)data);
    return 0;
}

static int keep_errors(void *output, const void *data, size_t size)
{
    return progress_take(&((struct script_output *)output)->errors, data, size);
}

static int run_script(dayfly_sandbox *sandbox, json_t *trust, struct script_output *output,
                      struct error *err)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    AUTO(blob_free) struct blob script = {0};
    AUTO_CLOSE int file = installed_open(SCRIPT, err);

    TRY(file < 0 ? -1 : file_read_fd(file, SCRIPT_SIZE_MAX, &script, err));

    struct dayfly_exec_options options = {
        sizeof options,
        .argv = (const char *[]){"/bin/sh", "-c", (const char *)script.data, "sh",
                                 json_get_string(trust, "authority"),
                                 json_get_string(trust, "certificate"), NULL},
        .cwd = "/",
        .user = "0:0",
        .timeout_ms = SCRIPT_TIMEOUT_MS,
        .on_stdout = keep_variables,
        .on_stderr = keep_errors,
        .context = output,
    };
    TRY(dayfly_exec(sandbox, &options, &result));
    if (result.status != 0)
        return error_set(err, EPROTO, "its shell has ended with status %d: %s", result.status,
                         output->errors.line);
    return 0;
}

/* The agent of an old snapshot has no default variables. Its guest can do without those that only
 * point to the system's certificates. */
static int set_variables(dayfly_sandbox *sandbox, char *lines, json_t *placeholders,
                         struct error *err)
{
    AUTO(blob_free) struct blob request = {0};
    AUTO_JSON *list = json_array();
    const char *variable;
    json_t *name;

    while (lines) {
        if (strchr(variable = lines_next(&lines), '='))
            json_array_append_new(list, json_string(variable));
    }
    json_object_foreach (placeholders, variable, name)
        json_array_append_new(
            list, json_sprintf("%s=" PLACEHOLDER "%s", variable, json_string_value(name)));

    AUTO_FREE const char **variables = json_borrow_strings(list);
    TRY(guest_defaults_compose(&request, NULL, NULL, variables, err));
    if (guest_defaults_send(sandbox, &request, err) < 0 &&
        (err->code != ENOTSUP || json_object_size(placeholders) > 0))
        return -1;
    return 0;
}

int trust_install(dayfly_sandbox *sandbox, struct error *err)
{
    if (!folder_has(sandbox->folder, ENTRY_SECRETS))
        return 0;

    struct script_output output = {.errors.progress = &(struct progress){0}};
    AUTO_JSON *trust = sandbox_ask(sandbox, (struct keeper_call){"describe_trust"}, err);
    if (!json_get_string(trust, "certificate"))
        return trust ? 0 : -1;
    if (run_script(sandbox, trust, &output, err) < 0 ||
        set_variables(sandbox, output.variables, json_object_get(trust, "placeholders"), err) < 0)
        return error_wrap(err, "cannot prepare the guest for its secrets");
    return 0;
}

int trust_is_installed(dayfly_sandbox *sandbox)
{
    return dayfly_exists(sandbox, CERTIFICATE);
}

bool trust_may_edit(const char *path)
{
    static const char *const patterns[] = {CERTIFICATE,
                                           "/etc/ssl/cert.pem",
                                           "/etc/ssl/ca-bundle.pem",
                                           "/etc/ssl/certs/ca-certificates.crt",
                                           "/etc/pki/tls/certs/ca-bundle.crt",
                                           "/root/.pki",
                                           "/root/.pki/nssdb",
                                           "/root/.pki/nssdb/*",
                                           "/root/.local/share/pki/nssdb/*",
                                           "/home/*/.pki",
                                           "/home/*/.pki/nssdb",
                                           "/home/*/.pki/nssdb/*",
                                           "/home/*/.local/share/pki/nssdb/*"};

    for (size_t i = 0; i < ARRAY_LEN(patterns); i++) {
        if (fnmatch(patterns[i], path, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}
