#include "sandbox/template/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "sandbox/bulk.h"
#include "sandbox/overrides.h"
#include "sandbox/template/cold.h"
#include "sandbox/template/image.h"
#include "sandbox/template/storage_guard.h"
#include "store/build_cache.h"
#include "store/template.h"

#define BUILD_TIMEOUT_MS UINT64_C(7200000)
#define CLEAN_UP_TIMEOUT_MS 600000
#define AUTHORITIES_SIZE_MAX (16 * MIB)

/* Paths in the guest. The logins stay off the disk, which becomes the cache. */
#define WORK "/var/lib/dayfly-build"
#define LOGINS "/run/dayfly-logins.json"
#define AUTHORITIES "/run/dayfly-authorities.pem"

static const char *const labels[] = {"dayfly/purpose=build", NULL};

int builder_refuse_storage(const struct dayfly_build_options *options, struct error *err)
{
    return error_set(err, EDQUOT, "it needs more than the %" PRIu64 " MiB of storage that are left",
                     options->storage_max / MIB);
}

static dayfly_sandbox *boot_cache(const struct builder_job *job, struct snapshot *cache,
                                  struct error *err)
{
    AUTO(overrides_free) struct overrides overrides = {0};
    struct launch launch = {cache, DAYFLY_CREATE_ATTACHED, DAYFLY_TTL_NONE};

    if (overrides_read(&overrides, labels, job->options->egress, err) < 0 ||
        overrides_apply(&overrides, cache, err) < 0)
        return NULL;

    AUTO_LAUNCHED *guest = cold_boot(launch, &(struct progress){0}, err);
    return guest && launch_release(guest, &launch, err) == 0 ? sandbox_take(&guest) : NULL;
}

/* Boots the disk of the last build, or else makes a fresh builder. A cache from before the
 * builder's template was last built is not used, so that an update of Buildah takes effect. */
static dayfly_sandbox *start_builder(const struct builder_job *job, struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO(snapshot_close) struct snapshot cache = SNAPSHOT_INIT;
    struct dayfly_create_options fresh = {
        sizeof fresh, DAYFLY_CREATE_ATTACHED, BUILDER_TEMPLATE,       DAYFLY_TTL_NONE,
        labels,       job->progress->report,  job->progress->context, job->options->egress,
    };

    if (!(job->options->flags & DAYFLY_BUILD_REFRESH) &&
        template_find(&template, BUILDER_TEMPLATE, err) == 0 &&
        build_cache_open(&cache, job->name, template.built, err) == 0) {
        dayfly_sandbox *guest = boot_cache(job, &cache, err);

        if (guest)
            return guest;
        progress_say(job->progress, "building without the cache: %s", err->message);
    }
    return dayfly_create(&fresh);
}

static bool is_archive(const char *context)
{
    struct stat info;

    return context && stat(context, &info) == 0 && !S_ISDIR(info.st_mode);
}

static int copy_helper(dayfly_sandbox *guest, const char *name, const char *place)
{
    char path[PATH_MAX];

    installed_path(name, path);
    return dayfly_copy_in(guest, path, place);
}

/* Buildah prefers an ignore file that is named after the Dockerfile to the context's. */
static int copy_dockerfile(dayfly_sandbox *guest, const char *dockerfile)
{
    char ignores[PATH_MAX];

    text_format(ignores, sizeof ignores, "%s.dockerignore", dockerfile);
    TRY(dayfly_copy_in(guest, dockerfile, WORK "/Dockerfile"));
    return access(ignores, F_OK) < 0
               ? 0
               : dayfly_copy_in(guest, ignores, WORK "/Dockerfile.dockerignore");
}

static int copy_context(dayfly_sandbox *guest, const struct dayfly_build_options *options)
{
    char beside[PATH_MAX];

    if (is_archive(options->build_context))
        return dayfly_copy_in(guest, options->build_context, WORK "/context.tar");
    if (!options->dockerfile)
        return options->build_context
                   ? dayfly_copy_in(guest, options->build_context, WORK "/context")
                   : 0;
    text_copy(beside, sizeof beside, options->dockerfile);
    TRY(copy_dockerfile(guest, options->dockerfile));
    return dayfly_copy_in(guest, options->build_context ?: dirname(beside), WORK "/context");
}

/* Returns the file of certificates that this host trusts instead of the system's, or NULL. */
static const char *find_authorities(void)
{
    const char *path = secure_getenv("SSL_CERT_FILE");

    return path && access(path, R_OK) == 0 ? path : NULL;
}

/* The file may hold private keys too, and a key of the service controls what its builder runs. */
static int copy_authorities(dayfly_sandbox *guest, const char *path)
{
    static const char last_line[] = "-----END CERTIFICATE-----";
    AUTO(blob_free) struct blob file = {0};
    size_t size = 0;

    TRY(file_read(AT_FDCWD, path, AUTHORITIES_SIZE_MAX, &file, last_error()));
    for (char *start, *end = (char *)file.data;
         (start = strstr(end, "-----BEGIN CERTIFICATE-----")) &&
         (end = strstr(start, last_line));) {
        end += strlen(last_line);
        end += strspn(end, "\r\n");
        memmove(file.data + size, start, (size_t)(end - start));
        size += (size_t)(end - start);
    }
    return dayfly_write_file(guest, AUTHORITIES, file.data, size, 0644);
}

static int copy_inputs(dayfly_sandbox *guest, const struct dayfly_build_options *options)
{
    const char *text = options->dockerfile_text;

    TRY(copy_helper(guest, INSTALLED_HELPER("build-dockerfile"), WORK "/build"));
    TRY(copy_helper(guest, "libexec/dayfly/image.sh", WORK "/image.sh"));
    TRY(text ? dayfly_write_file(guest, WORK "/Dockerfile", text, strlen(text), 0644) : 0);
    TRY(options->registry_auth ? dayfly_copy_in(guest, options->registry_auth, LOGINS) : 0);
    TRY(find_authorities() ? copy_authorities(guest, find_authorities()) : 0);
    return copy_context(guest, options);
}

/* Returns NULL if a word is not UTF-8. */
static json_t *make_command(const struct builder_job *job)
{
    const struct dayfly_build_options *options = job->options;
    bool is_inside = options->dockerfile && is_archive(options->build_context);
    AUTO_JSON *words = json_pack("[soo]", WORK "/build", json_sprintf("%" PRIu64, job->disk_mib),
                                 is_inside ? json_sprintf("context/%s", options->dockerfile)
                                           : json_string("Dockerfile"));
    int failed = 0;

    if (options->target)
        failed |= json_array_append_new(words, json_sprintf("--target=%s", options->target));
    if (options->registry_auth)
        failed |= json_array_append_new(words, json_string("--authfile=" LOGINS));
    for (const char *const *one = options->build_args; one && *one; one++)
        failed |= json_array_append_new(words, json_sprintf("--build-arg=%s", *one));
    return failed ? NULL : json_incref(words);
}

static int run_buildah(dayfly_sandbox *guest, const struct builder_job *job, struct error *err)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    struct progress_lines lines = {job->progress};
    AUTO_JSON *words = make_command(job);
    AUTO_FREE const char **argv = json_borrow_strings(words);
    struct dayfly_exec_options options = {
        sizeof options,
        .argv = argv,
        .env = (const char *[]){find_authorities() ? "SSL_CERT_FILE=" AUTHORITIES : NULL, NULL},
        .cwd = WORK,
        .timeout_ms = BUILD_TIMEOUT_MS,
        .on_stdout = progress_take,
        .on_stderr = progress_take,
        .context = &lines,
    };

    if (!words || !argv)
        return error_set(err, EINVAL, "a build argument, the target or a name is not UTF-8 text");
    TRY(dayfly_exec(guest, &options, &result));
    if (result.timed_out)
        return error_set(err, ETIMEDOUT, "it did not end within %d minutes",
                         (int)(BUILD_TIMEOUT_MS / 60000));
    text_make_printable(lines.line, strlen(lines.line));
    if (result.status != 0)
        return error_set(err, EINVAL, "%s", text_after(lines.line, "Error: ") ?: lines.line);
    return 0;
}

static int fetch(dayfly_sandbox *guest, const struct builder_job *job, const char *name,
                 uint64_t size, struct error *err)
{
    AUTO_CLOSE int file = openat(job->draft, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    char path[64];

    text_format(path, sizeof path, WORK "/%s", name);
    if (file < 0)
        return error_errno(err, "cannot create %s", name);
    if (bulk_receive_sparse(guest, path, file, size, job->storage_left) == 0)
        return 0;
    return err->code == EDQUOT ? builder_refuse_storage(job->options, err)
                               : error_wrap(err, "cannot fetch the image's %s", name);
}

static int build(dayfly_sandbox *guest, const struct builder_job *job, struct error *err)
{
    uint64_t disk_size = job->disk_mib * MIB;

    TRY(copy_inputs(guest, job->options));
    TRY(run_buildah(guest, job, err));
    TRY(fetch(guest, job, IMAGE_SETTINGS, IMAGE_SETTINGS_MAX, err));
    TRY(fetch(guest, job, TEMPLATE_ROOT_DISK, disk_size, err));

    AUTO_CLOSE int disk = openat(job->draft, TEMPLATE_ROOT_DISK, O_WRONLY | O_CLOEXEC);
    return ftruncate(disk, (off_t)disk_size) < 0 ? error_errno(err, "cannot size the disk") : 0;
}

/* The keeper can only store a whole snapshot. Its memory is dropped again at once. */
static int save_cache(dayfly_sandbox *guest, const struct builder_job *job,
                      const struct storage_guard *guard, struct error *err)
{
    const char *clean_up = "rm -rf " WORK " " LOGINS "; sync";
    struct dayfly_exec_options options = {sizeof options,
                                          .argv = (const char *[]){"sh", "-c", clean_up, NULL},
                                          .timeout_ms = CLEAN_UP_TIMEOUT_MS};

    TRY(dayfly_exec(guest, &options, NULL));
    TRY(dayfly_pause(guest));

    uint64_t growth = storage_guard_measure(guard);
    if (growth > *job->storage_left)
        return builder_refuse_storage(job->options, err);

    AUTO_CLOSE int folder = build_cache_begin(job->name, err);
    TRY(folder);

    struct keeper_call call = {"snapshot",
                               json_pack("{ss}", "name", BUILD_CACHE_DRAFT),
                               {{folder}, 1},
                               .timeout_ms = UINT64_MAX};
    TRY(sandbox_tell(guest, call, err));
    *job->storage_left -= growth;
    return build_cache_publish(folder, err);
}

/* Checks what can be checked before the builder starts, which may take minutes the first time. */
static int check_job(const struct builder_job *job, struct error *err)
{
    const struct dayfly_build_options *options = job->options;
    const char *file = is_archive(options->build_context) ? NULL : options->dockerfile;
    const char *paths[] = {options->build_context, file, options->registry_auth};
    struct stat info;

    if (strcmp(job->name, BUILDER_TEMPLATE) == 0)
        return error_set(err, EINVAL, "the builder's own template cannot come from a Dockerfile");
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        if (paths[i] && access(paths[i], R_OK) < 0)
            return error_errno(err, "cannot read %s", paths[i]);
    }
    if (file && stat(file, &info) == 0 && !S_ISREG(info.st_mode))
        return error_set(err, EINVAL, "the Dockerfile %s is not a file", file);
    return 0;
}

/* The cache is saved after a failure too, so that the steps before it are not run again. */
int builder_run(const struct builder_job *job, struct error *err)
{
    TRY(check_job(job, err));

    AUTO_LAUNCHED *guest = start_builder(job, err);
    AUTO(storage_guard_stop) struct storage_guard guard = STORAGE_GUARD_INIT;
    TRY(guest ? storage_guard_start(&guard, guest, *job->storage_left, err) : -1);

    int result = build(guest, job, err);
    struct error failure = *err;
    if (guard.has_killed)
        return builder_refuse_storage(job->options, err);
    if (save_cache(guest, job, &guard, err) < 0)
        progress_say(job->progress, "the next build cannot reuse these steps: %s", err->message);
    *err = failure;
    return result;
}
