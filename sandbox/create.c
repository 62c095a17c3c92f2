#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/text.h"
#include "net/policy.h"
#include "sandbox/agent.h"
#include "sandbox/egress.h"
#include "sandbox/helper.h"
#include "sandbox/home.h"
#include "sandbox/template/bake.h"
#include "sandbox/template/prepare.h"

#define DEFAULT_TEMPLATE "base"
#define DEFAULT_TTL_MS (UINT64_C(3600) * 1000)
#define LABELS_MAX 32
#define LABEL_KEY_MAX 63
#define LABEL_VALUE_MAX 255

static json_t *describe(const dayfly_sandbox *sandbox, const struct launch *launch)
{
    const struct template *template = launch->template;
    const char *resolv_conf = secure_getenv("DAYFLY_RESOLV_CONF");
    AUTO_FREE char *chosen = resolv_conf && resolv_conf[0] ? realpath(resolv_conf, NULL) : NULL;

    return json_pack("{ss ss ss ss sO* sI sI sI sI sb sb}", "op", "start", "id", sandbox->id.text,
                     "template", template->name, "resolv_conf",
                     chosen                          ? chosen
                     : resolv_conf && resolv_conf[0] ? resolv_conf
                                                     : "/etc/resolv.conf",
                     "labels", launch->labels, "cpus", (json_int_t) template->cpus, "memory_mib",
                     (json_int_t) template->memory_mib, "disk_mib", (json_int_t) template->disk_mib,
                     "ttl_ms", (json_int_t)(launch->ttl_ms > INT64_MAX ? 0 : launch->ttl_ms),
                     "boot", launch->boot, "in_callers_cgroup", launch->in_callers_cgroup);
}

/* The request waits in the socket, so the keeper need not wait for us. */
static int start_keeper(dayfly_sandbox *sandbox, const struct launch *launch, int run,
                        struct error *err)
{
    AUTO_CLOSE int vmm = installed_open(INSTALLED_VMM, err);
    TRY(vmm);
    AUTO_CLOSE int gateway = installed_open(INSTALLED_HELPER("gateway"), err);
    TRY(gateway);
    AUTO_CLOSE int policy = policy_pack(launch->policy, err);
    TRY(policy);

    struct fd_list fds = {{run, vmm, gateway, policy, launch->template->root_disk, launch->top},
                          START_KERNEL};
    for (size_t i = 0; i < launch->inputs.count; i++)
        fds.fds[fds.count++] = launch->inputs.fds[i];

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket for the keeper");
    sandbox->keeper = ends[0];

    AUTO_CLOSE int theirs = ends[1];
    char path[PATH_MAX];
    installed_path(INSTALLED_HELPER("keeper"), path);
    TRY(message_send(sandbox->keeper, describe(sandbox, launch), &fds, err));

    char *arguments[] = {path, sandbox->id.text, NULL};
    pid_t pid = helper_start(&(struct helper){arguments, (char *[]){NULL}, -1, theirs}, err);
    TRY(pid);
    helper_reap(pid); /* it goes on in a child of its own */
    return 0;
}

static int launch_in(dayfly_sandbox *sandbox, const struct launch *launch, int run,
                     struct error *err)
{
    TRY(sandbox_id_make(&sandbox->id, err));
    TRY(start_keeper(sandbox, launch, run, err));
    sandbox->timings.keeper_started = clock_now();
    registry_sweep(run);

    AUTO_JSON *answer =
        message_receive(sandbox->keeper, deadline_in_ms(KEEPER_PATIENCE_MS), NULL, err);
    if (!answer)
        return -1;
    sandbox->timings.restored = clock_now();
    sandbox->folder = folder_open(run, sandbox->id.text);
    if (sandbox->folder >= 0)
        return 0;
    error_record_errno(err, "cannot open the sandbox's folder");
    message_peek_ending(sandbox->keeper, 0, err);
    return -1;
}

dayfly_sandbox *sandbox_launch(const struct launch *launch, struct error *err)
{
    AUTO_CLOSE int run = home_open(HOME_RUN, err);
    AUTO_SANDBOX *sandbox = run < 0 ? NULL : sandbox_allocate(err);

    if (!sandbox)
        return NULL;
    sandbox->timings.template_opened = clock_now();
    if (launch_in(sandbox, launch, run, err) == 0)
        return sandbox_take(&sandbox);
    sandbox_abandon(sandbox);
    return NULL;
}

static int read_label(json_t *labels, const char *label, struct error *err)
{
    const char *value = strchr(label, '=');
    char key[LABEL_KEY_MAX + 2];

    if (!value)
        return error_set(err, EINVAL, "the label \"%.64s\" is not KEY=VALUE", label);
    text_format(key, sizeof key, "%.*s", (int)(value - label), label);
    if (!text_is_name(key, LABEL_KEY_MAX, "._-/"))
        return error_set(err, EINVAL, "a label's key has 1 to %d letters, digits and \"._-/\"",
                         LABEL_KEY_MAX);

    char printable[LABEL_VALUE_MAX + 1];
    text_copy(printable, sizeof printable, ++value);
    text_make_printable(printable, strlen(printable));
    if (strcmp(printable, value) != 0)
        return error_set(err, EINVAL, "the value of label %s must be up to %d bytes of plain text",
                         key, LABEL_VALUE_MAX);
    if (json_object_set_new(labels, key, json_string(value)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    if (json_object_size(labels) > LABELS_MAX)
        return error_set(err, EINVAL, "a sandbox has at most %d labels", LABELS_MAX);
    return 0;
}

/* A bake that the VMM cannot use is damaged, or needs what this host's KVM no longer offers. */
static dayfly_sandbox *restore(const char *name, struct launch *launch,
                               const struct progress *progress, struct error *err)
{
    AUTO(fd_list_close) struct fd_list refused = {0};

    for (;;) {
        AUTO(template_close) struct template template = TEMPLATE_INIT;
        AUTO(fd_list_close) struct fd_list bake = {0};

        if (template_prepare(&template, name, &bake, &refused, progress, err) < 0)
            return NULL;

        AUTO_CLOSE int disks = home_open(HOME_DISKS, err);
        AUTO_CLOSE int top = disks < 0 ? -1 : store_make_nameless(disks, err);
        if (top < 0)
            return NULL;

        struct launch this = *launch;
        this.template = &template;
        this.top = top;
        this.inputs = bake;

        dayfly_sandbox *sandbox = sandbox_launch(&this, err);
        if (sandbox || err->code != EBADMSG || refused.count > 0)
            return sandbox;
        progress_say(progress, "%s", err->message);
        refused = bake;
        bake.count = 0;
    }
}

/* Until the release, the sandbox dies with this process, so a create is whole or leaves nothing. */
static int create(const struct dayfly_create_options *options, dayfly_sandbox **created,
                  struct error *err)
{
    struct progress progress = {options->progress, options->context};
    int64_t started = clock_now();
    AUTO_JSON *labels = json_object();

    TRY(api_check_flags(options->flags, DAYFLY_CREATE_ATTACHED | DAYFLY_CREATE_IN_CALLERS_CGROUP,
                        err));
    for (const char *const *label = options->labels; label && *label; label++)
        TRY(read_label(labels, *label, err));

    AUTO_JSON *policy = egress_make_policy(options->egress, err);
    if (!policy)
        return -1;

    struct launch launch = {
        .policy = policy,
        .labels = labels,
        .ttl_ms = options->ttl_ms ? options->ttl_ms : DEFAULT_TTL_MS,
        .in_callers_cgroup = options->flags & DAYFLY_CREATE_IN_CALLERS_CGROUP,
    };
    const char *name = options->template_name ? options->template_name : DEFAULT_TEMPLATE;
    AUTO_SANDBOX *sandbox = restore(name, &launch, &progress, err);
    if (!sandbox)
        return -1;

    if (agent_wake(sandbox, err) < 0 ||
        (!(options->flags & DAYFLY_CREATE_ATTACHED) &&
         message_send(sandbox->keeper, json_pack("{ss}", "op", "release"), NULL, err) < 0)) {
        sandbox_abandon(sandbox);
        return -1;
    }
    sandbox->timings.started = started;
    sandbox->timings.awake = clock_now();
    *created = sandbox_take(&sandbox);
    return 0;
}

dayfly_sandbox *dayfly_create(const struct dayfly_create_options *options)
{
    struct error *err = api_error();
    struct dayfly_create_options known;
    dayfly_sandbox *sandbox = NULL;

    if (api_read_options(&known, sizeof known, options, err) < 0 ||
        create(&known, &sandbox, err) < 0)
        error_record_context(err, "cannot create a sandbox");
    return sandbox;
}
