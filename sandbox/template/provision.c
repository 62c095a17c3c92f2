#include "sandbox/template/provision.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "sandbox/agent.h"
#include "sandbox/egress.h"
#include "sandbox/guest_defaults.h"
#include "sandbox/sanitize.h"
#include "sandbox/template/boot_settings.h"
#include "sandbox/template/modules.h"

#define BOOT_TIMEOUT_MS 300000
#define SETUP_TIMEOUT_MS 3600000
#define READY_TIMEOUT_MS 120000
#define WARM_TIMEOUT_MS 120000
#define FIRST_RETRY_MS 5
#define RETRY_MS 100
#define WARM_UP_RUNS 4
#define SETTLE_MS 300
/* Linux reports free pages to the balloon in passes, 2 seconds apart. The bake waits for them,
 * because every sandbox would repeat the passes that are left. */
#define REPORTING_MS 4500
/* After its own commands it waits for one more pass, so that their memory is empty in the bake. */
#define REPORTING_PASS_MS 2200

#define HOOK_SOCKET "/run/dayfly/wake"
#define START_LOG "/var/log/dayfly-start.log"
#define LOGIN_PATH_SCRIPT "/etc/profile.d/00-dayfly-path.sh"
/* Each executable in this directory runs after a cold boot, before the template's start command. */
#define BOOT_HOOKS BOOT_SETTINGS_FOLDER "/boot.d"

/* Linux keeps thousands of scattered free pages for each processor, and allocates those first.
 * Draining those lists and compacting memory leaves a fork's layer with a third fewer runs. An
 * image may have no shell, so the script's status is ignored. */
static const char gather_free_memory[] =
    "cd /proc/sys/vm; echo 500 >percpu_pagelist_high_fraction;"
    "for i in 1 2 3 4 5 6 7 8; do (:); done; echo 1 >compact_memory;"
    "echo 0 >percpu_pagelist_high_fraction";

static const char run_boot_hooks[] =
    "for hook in " BOOT_HOOKS "/*; do [ ! -x \"$hook\" ] || \"$hook\" || :; done";

/* Who runs a command, and where. A template's commands always say so, because they must not take
 * the defaults that a create has given its own commands. */
struct identity {
    const char *user;
    const char *cwd; /* NULL for the usual one */
};

static const struct identity as_root = {"root", NULL};

static struct identity identity_from(const char *user, const char *cwd)
{
    return (struct identity){user && user[0] ? user : as_root.user,
                             cwd && cwd[0] ? cwd : as_root.cwd};
}

/* A template's setup may have removed the workspace. */
static const char *directory_of(dayfly_sandbox *guest, struct identity as)
{
    if (as.cwd)
        return as.cwd;
    return dayfly_exists(guest, WORKSPACE "/.") > 0 ? WORKSPACE : "/";
}

/* The guest refuses connections between loading its driver and starting its agent. */
int provision_await_agent(dayfly_sandbox *guest, struct error *err)
{
    int64_t deadline = deadline_in_ms(BOOT_TIMEOUT_MS);

    while (agent_request(guest, FRAME_SYNC, NULL, 0, AGENT_TIMEOUT_MS, err) < 0) {
        if (keeper_peek_ending(guest->keeper, deadline_in_ms(RETRY_MS), err) >= 0 ||
            clock_now() > deadline) {
            error_record_context(err, "the guest did not boot");
            return error_hint(err, "run \"dayfly doctor\"");
        }
    }
    return agent_wake(guest, WAKE_FRESH, err);
}

static int set_environment(dayfly_sandbox *guest, const struct boot_settings *settings,
                           struct error *err)
{
    return agent_request(guest, FRAME_ENVIRONMENT, settings->environment.data,
                         settings->environment.size, AGENT_TIMEOUT_MS, err);
}

static int copy_files(dayfly_sandbox *guest, const struct template *template, struct error *err)
{
    for (size_t i = 0; i + 1 < json_array_size(template->files); i += 2) {
        char source[PATH_MAX];

        if (!text_format(source, sizeof source, "/proc/thread-self/fd/%d/" TEMPLATE_FILES "/%s",
                         template->folder, json_string_value(json_array_get(template->files, i))))
            return error_set(err, ENAMETOOLONG, "cannot copy a file in: its path is too long");
        if (dayfly_copy_in(guest, source,
                           json_string_value(json_array_get(template->files, i + 1))) < 0)
            return error_wrap(err, "cannot copy a file in");
    }
    return 0;
}

/* Returns the command's status. Its output goes to `lines`. */
static int run_shell(dayfly_sandbox *guest, struct identity as, const char *script,
                     uint64_t timeout_ms, struct progress_lines *lines)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    struct dayfly_exec_options options = {
        sizeof options,
        .argv = (const char *[]){"/bin/sh", "-ec", script, NULL},
        .cwd = directory_of(guest, as),
        .user = as.user,
        .timeout_ms = timeout_ms,
        .on_stdout = progress_take,
        .on_stderr = progress_take,
        .context = lines,
    };

    TRY(dayfly_exec(guest, &options, &result));
    progress_take(lines, "\n", 1);
    return result.status;
}

static int run_setup(dayfly_sandbox *guest, json_t *steps, const struct progress *progress,
                     struct error *err)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const char *step = json_string_value(json_array_get(steps, i));
        struct progress_lines lines = {progress};

        progress_say(progress, "running: %s", step);

        int status = run_shell(guest, as_root, step, SETUP_TIMEOUT_MS, &lines);
        TRY(status);
        if (status != 0)
            return error_set(err, EIO, "the set-up command \"%.100s\" ended with status %d%s%s",
                             step, status, lines.line[0] ? ": " : "", lines.line);
    }
    return 0;
}

/* A template from another host is trusted no more than a snapshot from there. */
static int run_setup_online(dayfly_sandbox *guest, const struct template *template,
                            const struct progress *progress, struct error *err)
{
    AUTO_JSON *policy = json_deep_copy(template->setup_egress);
    struct dayfly_egress offline = {sizeof offline, DAYFLY_EGRESS_NONE};

    json_object_del(policy, "pool");
    TRY(template_is_foreign(template) ? sanitize_policy(policy, NULL, progress, err) : 0);
    TRY(egress_send_change(guest, policy, err));
    TRY(run_setup(guest, template->setup, progress, err));
    return dayfly_egress_set(guest, &offline);
}

/* /etc/profile resets PATH, so a script in /etc/profile.d gives a login shell the template's. */
static int keep_login_path(dayfly_sandbox *guest, json_t *environment, struct error *err)
{
    AUTO(blob_free) struct blob script = {0};
    const char *path = NULL;

    for (size_t i = 0; i < json_array_size(environment); i++)
        path = text_after(json_string_value(json_array_get(environment, i)), "PATH=") ?: path;
    if (!path)
        return 0;

    FILE *stream = open_memstream((char **)&script.data, &script.size);
    if (!stream)
        return error_errno(err, "cannot compose " LOGIN_PATH_SCRIPT);
    fputs("export PATH='", stream);
    for (; *path; path++)
        fputs(*path == '\'' ? "'\\''" : (char[]){*path, '\0'}, stream);
    fputs("'\n", stream);
    if (fclose(stream) != 0)
        return error_errno(err, "cannot compose " LOGIN_PATH_SCRIPT);
    return dayfly_write_file(guest, LOGIN_PATH_SCRIPT, script.data, script.size, 0644);
}

/* This comes after the setup, which may have made the user. */
static int set_defaults(dayfly_sandbox *guest, const struct template *template, struct error *err)
{
    AUTO(blob_free) struct blob request = {0};

    TRY(guest_defaults_compose(&request, template->user, template->cwd, NULL, err));
    return guest_defaults_send(guest, &request, err);
}

int provision_warm(dayfly_sandbox *guest, const struct template *template,
                   const struct progress *progress, struct error *err)
{
    for (size_t i = 0; i < json_array_size(template->warm); i++) {
        const char *command = json_string_value(json_array_get(template->warm, i));
        struct progress_lines unseen = {&(struct progress){0}};

        progress_say(progress, "warming: %s", command);

        int status = run_shell(guest, as_root, command, WARM_TIMEOUT_MS, &unseen);
        if (status < 0)
            return error_wrap(err, "cannot warm \"%.100s\"", command);
        if (status > 0)
            progress_say(progress, "that ended with status %d, so it may stay slow%s%s", status,
                         unseen.line[0] ? ": " : "", unseen.line);
    }
    return 0;
}

/* The log is made first, because the command's user may not be able to make it. */
static int start_service(dayfly_sandbox *guest, struct identity as, const char *command)
{
    const char *logged = "exec /bin/sh -c \"$0\" >" START_LOG " 2>&1";
    struct dayfly_write_options as_owner = {sizeof as_owner, .user = as.user};
    struct dayfly_exec_options options = {
        sizeof options,
        DAYFLY_EXEC_DETACH,
        (const char *[]){"/bin/sh", "-c", logged, command, NULL},
        .cwd = directory_of(guest, as),
        .user = as.user,
    };

    TRY(dayfly_write(guest, START_LOG, &as_owner));
    return dayfly_exec(guest, &options, NULL);
}

static int await_ready(dayfly_sandbox *guest, struct identity as, const char *check,
                       const struct progress *progress, struct error *err)
{
    int64_t deadline = deadline_in_ms(READY_TIMEOUT_MS);
    struct progress_lines unseen = {&(struct progress){0}};
    int64_t pause_ms = FIRST_RETRY_MS;
    int status;

    while ((status = run_shell(guest, as, check, READY_TIMEOUT_MS / 4, &unseen)) > 0 &&
           clock_now() < deadline) {
        clock_sleep_ms(pause_ms);
        pause_ms = MIN(2 * pause_ms, RETRY_MS);
    }
    if (status <= 0)
        return status;

    struct progress_lines log = {progress};
    run_shell(guest, as_root, "[ ! -s " START_LOG " ] || tail -n 20 " START_LOG, AGENT_TIMEOUT_MS,
              &log);
    return error_set(err, ETIMEDOUT,
                     "the readiness check \"%.100s\" still had status %d after %d seconds%s%s%s%s",
                     check, status, READY_TIMEOUT_MS / 1000, unseen.line[0] ? ": " : "",
                     unseen.line, log.line[0] ? "; the start command last said: " : "", log.line);
}

static int start_programs(dayfly_sandbox *guest, const struct boot_settings *settings,
                          const struct progress *progress, struct error *err)
{
    const char *start = (const char *)settings->start.data;
    const char *ready = (const char *)settings->ready.data;
    struct identity as = identity_from((char *)settings->user.data, (char *)settings->cwd.data);

    if (settings->start.size > 0) {
        progress_say(progress, "starting: %s", start);
        TRY(start_service(guest, as, start));
    }
    if (settings->ready.size == 0)
        return 0;
    progress_say(progress, "waiting for: %s", ready);
    return await_ready(guest, as, ready, progress, err);
}

/* Exercises the guest, so that its first-time work happens in the bake and not in every sandbox. An
 * image may lack `true`, so the exit status is ignored. */
static int warm_up(dayfly_sandbox *guest, struct error *err)
{
    struct dayfly_exec_options options = {sizeof options, .argv = (const char *[]){"true", NULL},
                                          .input = "", .input_size = 1};

    TRY(agent_request(guest, FRAME_SYNC, NULL, 0, AGENT_LONG_TIMEOUT_MS, err));
    for (int i = 0; i < WARM_UP_RUNS; i++) {
        TRY(agent_wake(guest, i == 0 ? WAKE_COPY : WAKE_FRESH, err));
        TRY(dayfly_exec(guest, &options, NULL));
    }
    TRY(agent_request(guest, FRAME_SEAL, NULL, 0, AGENT_LONG_TIMEOUT_MS, err));
    clock_sleep_ms(SETTLE_MS);
    return 0;
}

/* The public functions called here set last_error(), which `err` must point to. */
int provision(dayfly_sandbox *guest, const struct template *template,
              const struct progress *progress, struct error *err)
{
    AUTO(boot_settings_free) struct boot_settings settings = {0};
    struct progress_lines unseen = {&(struct progress){0}};

    TRY(boot_settings_from_template(&settings, template, err));
    TRY(provision_await_agent(guest, err));

    int64_t reported = deadline_in_ms(REPORTING_MS);
    TRY(set_environment(guest, &settings, err));
    modules_install(guest, template, template->spec.disk_mib, progress);
    TRY(keep_login_path(guest, template->environment, err));
    TRY(copy_files(guest, template, err));
    TRY(template->setup_egress ? run_setup_online(guest, template, progress, err)
                               : run_setup(guest, template->setup, progress, err));
    TRY(boot_settings_write(&settings, guest, err));
    TRY(set_defaults(guest, template, err));
    TRY(template_defers_start(template) ? 0 : start_programs(guest, &settings, progress, err));
    TRY(provision_warm(guest, template, progress, err));
    TRY(run_shell(guest, as_root, gather_free_memory, AGENT_LONG_TIMEOUT_MS, &unseen));
    clock_sleep_ms(MAX((reported - clock_now()) / NS_PER_MS, REPORTING_PASS_MS));
    return warm_up(guest, err);
}

static bool has_wake_hook(dayfly_sandbox *guest)
{
    return dayfly_exists(guest, HOOK_SOCKET) > 0;
}

/* If the start command creates the template's wake hook, the agent still has to connect to it, so
 * the guest is sealed and woken again. */
int provision_fresh(dayfly_sandbox *guest, const struct template *template,
                    const struct progress *progress, struct error *err)
{
    struct identity as = identity_from(template->user, template->cwd);
    bool had_hook = has_wake_hook(guest);

    TRY(start_service(guest, as, template->start));
    TRY(template->ready ? await_ready(guest, as, template->ready, progress, err) : 0);
    if (had_hook || !has_wake_hook(guest))
        return 0;
    TRY(agent_request(guest, FRAME_SEAL, NULL, 0, AGENT_LONG_TIMEOUT_MS, err));
    return agent_wake(guest, WAKE_FRESH, err);
}

/* Reports a failure as progress and ignores it, unless the sandbox has ended. */
static int tolerate(int result, const struct progress *progress, const struct error *err)
{
    if (result >= 0 || err->code == ESRCH)
        return result;
    progress_say(progress, "its template's programs may not be running: %s", err->message);
    return 0;
}

/* FRAME_SEAL connects the agent to the template's wake hook, and the wake then tells the hook that
 * the sandbox is fresh. */
int provision_cold_boot(dayfly_sandbox *guest, const struct template *template, bool bare,
                        const struct progress *progress, struct error *err)
{
    AUTO(boot_settings_free) struct boot_settings settings = {0};
    struct progress_lines lines = {progress};

    if (boot_settings_read(&settings, guest, err) < 0)
        TRY(tolerate(template ? boot_settings_from_template(&settings, template, err) : -1,
                     progress, err));
    TRY(tolerate(set_environment(guest, &settings, err), progress, err));
    if (bare)
        return 0;
    TRY(tolerate(run_shell(guest, as_root, run_boot_hooks, AGENT_LONG_TIMEOUT_MS, &lines), progress,
                 err));
    TRY(tolerate(start_programs(guest, &settings, progress, err), progress, err));
    TRY(tolerate(agent_request(guest, FRAME_SEAL, NULL, 0, AGENT_LONG_TIMEOUT_MS, err), progress,
                 err));
    return tolerate(agent_wake(guest, WAKE_FRESH, err), progress, err);
}
