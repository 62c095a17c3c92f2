#include "sandbox/secrets.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "net/secret.h"
#include "sandbox/sandbox.h"
#include "store/secrets.h"

static json_t *list_of(const char *const *texts)
{
    return texts ? json_from_strings(texts) : json_array();
}

static bool is_whole(json_t *list, const char *const *texts)
{
    return !texts || !texts[json_array_size(list)];
}

static json_t *normalize(const struct dayfly_secret *given, struct error *err)
{
    struct dayfly_secret known;

    if (api_read_options(&known, sizeof known, given, err) < 0 ||
        api_check_flags(known.flags, DAYFLY_SECRET_PLAIN_HTTP, err) < 0)
        return NULL;

    AUTO_JSON *hosts = list_of(known.hosts);
    AUTO_JSON *methods = list_of(known.methods);
    AUTO_JSON *paths = list_of(known.paths);
    if (!is_whole(hosts, known.hosts) || !is_whole(methods, known.methods) ||
        !is_whole(paths, known.paths)) {
        error_record(err, EINVAL, "a secret's hosts, methods and paths are UTF-8 text");
        return NULL;
    }
    return secret_normalize(&(struct secret){known.name, known.value, hosts, methods, paths,
                                             known.header, known.basic, known.env,
                                             known.flags & DAYFLY_SECRET_PLAIN_HTTP},
                            err);
}

/* The path is made absolute, because a keeper has another working directory. */
static int choose_roots(json_t *change, struct error *err)
{
    const char *chosen = secure_getenv("SSL_CERT_FILE") ?: "";
    AUTO_FREE char *here = chosen[0] && chosen[0] != '/' ? getcwd(NULL, 0) : NULL;

    if (chosen[0] && access(chosen, R_OK) < 0)
        return error_set(err, EIO, "cannot read %s, which SSL_CERT_FILE names", chosen);
    if (chosen[0] &&
        json_object_set_new(change, "roots",
                            json_sprintf("%s%s%s", here ?: "", here ? "/" : "", chosen)) < 0)
        return error_set(err, EINVAL, "SSL_CERT_FILE is not UTF-8 text");
    return 0;
}

int secrets_compose_change(json_t **change, const struct dayfly_egress *options, struct error *err)
{
    AUTO_JSON *add = json_object();
    AUTO_JSON *remove = json_array();

    for (const char *const *name = options->secrets; name && *name; name++) {
        TRY(secret_check_name(*name, err));
        json_object_set_new(add, *name, json_null());
    }
    for (const struct dayfly_secret *const *own = options->own_secrets; own && *own; own++) {
        AUTO_JSON *secret = normalize(*own, err);

        TRY(secret ? 0 : -1);
        if (json_object_get(add, (*own)->name))
            return error_set(err, EINVAL, "two secrets have the name \"%s\"", (*own)->name);
        json_object_set(add, (*own)->name, secret);
    }
    for (const char *const *name = options->remove_secrets; name && *name; name++) {
        TRY(secret_check_name(*name, err));
        json_array_append_new(remove, json_string(*name));
    }
    if (json_object_size(add) + json_array_size(remove) == 0)
        return 0;
    if (!change)
        return error_set(err, EINVAL, "only a sandbox can have secrets");
    *change = json_pack("{sO sO}", "add", add, "remove", remove);
    return json_object_size(add) > 0 ? choose_roots(*change, err) : 0;
}

bool secrets_change_adds(json_t *change)
{
    return json_object_size(json_object_get(change, "add")) > 0;
}

static int reload_in(int run, const char *id, const char *owner, const char *name,
                     struct error *err)
{
    AUTO(blob_free) struct blob mark = {0};
    AUTO_CLOSE int folder = folder_open(run, id);

    if (folder < 0 || file_read(folder, ENTRY_SECRETS, KIB, &mark, err) < 0 ||
        strcmp((const char *)mark.data, secrets_owner_name(owner)) != 0)
        return 0;

    AUTO_SANDBOX *sandbox = sandbox_open(id, err);
    if ((sandbox &&
         sandbox_tell(sandbox,
                      (struct keeper_call){"reload_secret", json_pack("{ss}", "name", name)},
                      err) == 0) ||
        err->code == ENOENT || err->code == ESRCH)
        return 0;
    return error_wrap(err, "the change is stored, but is not in force in sandbox %s",
                      sandbox_id_shorten(id).text);
}

/* One sandbox's failure does not keep the change from the others. */
static int reload(const char *owner, const char *name, struct error *err)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    AUTO_CLOSE int run = home_open(HOME_RUN, err);
    int result = 0;

    TRY(run);
    TRY(home_list(&listing, run, "sandboxes", err));
    for (int i = 0; i < listing.count; i++)
        result |= reload_in(run, listing.entries[i]->d_name, owner, name,
                            result < 0 ? &(struct error){0} : err);
    return result;
}

int dayfly_secret_set(const char *owner, const struct dayfly_secret *secret)
{
    struct error *err = last_error();
    AUTO_JSON *normal = normalize(secret, err);

    TRY(normal ? secrets_store(owner, normal, err) : -1);
    return reload(owner, secret->name, err);
}

/* An earlier call may have removed the file and then failed to reach a sandbox. */
int dayfly_secret_remove(const char *owner, const char *name)
{
    struct error *err = last_error();

    if (secrets_remove(owner, name, err) == 0)
        return reload(owner, name, err);
    if (err->code == ENOENT)
        reload(owner, name, &(struct error){0});
    return -1;
}

static int report_one(const char *owner, const char *name, dayfly_secret_fn *report, void *context)
{
    struct error err;
    AUTO_JSON *document = secrets_read(owner, name, &err);
    struct secret secret = {0};

    if (document)
        json_read_known(document, secret_fields, &secret, &err);
    else if (err.code == ENOENT)
        return 0;

    AUTO_FREE const char **hosts = json_borrow_strings(secret.hosts);
    AUTO_FREE const char **methods = json_borrow_strings(secret.methods);
    AUTO_FREE const char **paths = json_borrow_strings(secret.paths);
    struct dayfly_secret shown = {sizeof shown, secret.plain_http ? DAYFLY_SECRET_PLAIN_HTTP : 0,
                                  name,         NULL,
                                  hosts,        methods,
                                  paths,        secret.header,
                                  secret.basic, secret.env};
    return !hosts || !methods || !paths || report(context, &shown);
}

int dayfly_secret_list(const char *owner, dayfly_secret_fn *report, void *context)
{
    struct error *err = last_error();
    AUTO_JSON *names = secrets_list(owner, err);
    json_t *name;
    size_t index;

    json_array_foreach (names, index, name)
        TRY(api_check_callback(report_one(owner, json_string_value(name), report, context), err));
    return names ? 0 : -1;
}
