#include "keeper/interceptor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "keeper/confinement.h"
#include "net/interceptor/interceptor.h"
#include "net/secret.h"
#include "store/grant.h"
#include "store/nameless.h"
#include "store/secrets.h"

static json_t *secrets_of(const struct keeper *keeper)
{
    return json_object_get(keeper->interceptor.grant, "secrets");
}

static json_t *list_bindings(const struct keeper *keeper)
{
    json_t *bindings = json_pack("{s[] s[]}", "tls", "plain"), *document;
    size_t index;

    json_array_foreach (secrets_of(keeper), index, document) {
        struct secret secret = {0};

        json_read_known(document, secret_fields, &secret, &(struct error){0});
        secret_list_bindings(&secret, false, json_object_get(bindings, "tls"));
        secret_list_bindings(&secret, true, json_object_get(bindings, "plain"));
    }
    return bindings;
}

static int send_secrets(struct keeper *keeper, struct error *err)
{
    struct interceptor *interceptor = &keeper->interceptor;
    AUTO_CLOSE int packed = policy_pack(interceptor->grant, err);
    char reply[INTERCEPTOR_REPLY_MAX];

    TRY(packed);
    socket_send(interceptor->control, "", 1, &(struct fd_list){{packed}, 1});

    ssize_t size = egress_await_reply(keeper, interceptor->control, reply, sizeof reply);
    json_decref(interceptor->certificate);
    interceptor->certificate = size > 0 ? json_stringn(reply, (size_t)size) : NULL;
    return interceptor->certificate ? 0 : error_set(err, EIO, "the interceptor does not answer");
}

/* Without them, only the requests to the secrets' hosts fail. */
static int open_roots(struct keeper *keeper, struct error *err)
{
    static const char *const usual[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *path = json_get_string(keeper->interceptor.grant, "roots");

    for (size_t i = 0; !path && i < ARRAY_LEN(usual); i++)
        path = access(usual[i], F_OK) == 0 ? usual[i] : NULL;

    int fd = open(path ?: usual[0], O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    error_record_errno(err, "cannot read the authorities that this host trusts, %s",
                       path ?: usual[0]);
    logs_add_notice(&keeper->logs, err->message);
    return nameless_make_in_memory(err);
}

static void on_exit_of_interceptor(struct watch *watch, uint32_t events)
{
    (void)events;
    egress_cut_off(CONTAINER_OF(watch, struct keeper, interceptor.exit),
                   "the interceptor has ended");
}

static int spawn(struct keeper *keeper, struct error *err)
{
    struct interceptor *interceptor = &keeper->interceptor;
    AUTO_CLOSE int program = -1, log = -1, roots = -1, control = -1, handoffs = -1;

    TRY(program = installed_open(INSTALLED_HELPER("interceptor"), err));
    TRY(roots = open_roots(keeper, err));
    TRY(log = logs_share_pipe(&keeper->logs, LOG_OF_GATEWAY, err));
    TRY(interceptor->control = socket_pair(SOCK_SEQPACKET, &control, err));
    TRY(interceptor->handoffs = socket_pair(SOCK_SEQPACKET, &handoffs, err));

    struct jail jail = {
        .program = program,
        .arguments = (char *[]){"dayfly-interceptor", NULL},
        .fds = (int[INTERCEPTOR_FD_COUNT]){STDIN_FILENO, log, log, control, handoffs, roots},
        .fd_count = INTERCEPTOR_FD_COUNT,
        .open_files_max = INTERCEPTOR_OPEN_FILES,
        .network = JAIL_NETWORK_SHARED,
    };
    TRY(confinement_spawn(keeper, JAILED_INTERCEPTOR, &jail, &interceptor->process, err));
    interceptor->exit = (struct watch){interceptor->process.pidfd, on_exit_of_interceptor};
    if (loop_watch(&keeper->loop, &interceptor->exit, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the interceptor");
    return 0;
}

static int start(struct keeper *keeper, struct error *err)
{
    if (keeper->interceptor.process.pid > 0 ||
        (spawn(keeper, err) == 0 && send_secrets(keeper, err) == 0))
        return 0;
    interceptor_stop(keeper);
    return -1;
}

void interceptor_stop(struct keeper *keeper)
{
    struct interceptor *interceptor = &keeper->interceptor;

    jailed_process_kill(&interceptor->process);
    loop_watch(&keeper->loop, &interceptor->exit, 0);
    fd_close(&interceptor->process.pidfd);
    fd_close(&interceptor->control);
    fd_close(&interceptor->handoffs);
}

static bool has_same(json_t *one, json_t *other, const char *key)
{
    return strcmp(json_get_string(one, key) ?: "", json_get_string(other, key) ?: "") == 0;
}

/* The mark comes first, so that whoever changes a secret after it has been read finds the mark. */
int interceptor_load(struct keeper *keeper, struct error *err)
{
    const char *owner = secrets_owner_name(grant_owner(&keeper->frozen.spec));
    struct interceptor *interceptor = &keeper->interceptor;
    struct policy *policy = &keeper->egress.policy;

    if (!json_object_get(policy->document, "secrets"))
        return 0;
    TRY(file_replace(keeper->folder, ENTRY_SECRETS, owner, strlen(owner), err));

    AUTO_JSON *earlier = interceptor->grant;
    json_t *grant = interceptor->grant = grant_resolve(policy->document, &keeper->frozen.spec, err);
    if (!grant)
        error_record_context(err, "it has no secrets, because their grant does not open");
    if (!grant || json_object_get(grant, "fault"))
        logs_add_notice(&keeper->logs, json_get_string(grant, "fault") ?: err->message);
    if (!has_same(grant, earlier, "seed") || !has_same(grant, earlier, "roots"))
        interceptor_stop(keeper);

    AUTO_JSON *bindings = list_bindings(keeper);
    TRY(policy_bind(policy, bindings, err));
    return interceptor->process.pid > 0 ? send_secrets(keeper, err) : 0;
}

int interceptor_introduce(struct keeper *keeper, struct fd_list *fds, struct error *err)
{
    if (json_array_size(secrets_of(keeper)) == 0)
        return 0;
    TRY(start(keeper, err));

    AUTO_JSON *bindings = list_bindings(keeper);
    TRY(fds->fds[fds->count++] = policy_pack(bindings, err));
    fds->fds[fds->count] = fcntl(keeper->interceptor.handoffs, F_DUPFD_CLOEXEC, 0);
    return fds->fds[fds->count++] < 0 ? error_errno(err, "cannot pass the interceptor on") : 0;
}

int interceptor_describe_trust(struct keeper *keeper, json_t *answer, struct error *err)
{
    struct interceptor *interceptor = &keeper->interceptor;
    AUTO_JSON *placeholders = json_object();
    json_t *secret;
    size_t index;

    if (json_object_size(json_object_get(interceptor->grant, "names")) == 0)
        return 0;
    TRY(start(keeper, err));
    json_array_foreach (secrets_of(keeper), index, secret)
        json_object_set(placeholders, json_get_string(secret, "env"),
                        json_object_get(secret, "name"));
    json_object_set(answer, "authority", json_object_get(interceptor->grant, "authority"));
    json_object_set(answer, "certificate", interceptor->certificate);
    json_object_set(answer, "placeholders", placeholders);
    return 0;
}

bool interceptor_is_granted(const struct keeper *keeper, const char *name)
{
    return json_object_get(json_object_get(keeper->interceptor.grant, "names"), name) != NULL;
}

json_t *interceptor_list_names(const struct keeper *keeper)
{
    json_t *names = json_array(), *secret;
    size_t index;

    json_array_foreach (secrets_of(keeper), index, secret)
        json_array_append(names, json_object_get(secret, "name"));
    return names;
}
