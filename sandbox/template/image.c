#include "sandbox/template/image.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "guest/strings.h"
#include "sandbox/template/build.h"
#include "sandbox/template/plan.h"

#define REGISTRY_PREFIX "docker://"
#define READABLE_LENGTH_MAX 36

static void tell_of_command(json_t *plan, const char *command, const struct progress *progress)
{
    if (!command[0] || json_object_get(plan, "start"))
        return;
    progress_say(progress, "the image's Entrypoint and Cmd are not started: %s", command);
    progress_say(
        progress,
        "to start them in each sandbox, give that command as --start to \"dayfly template build\"");
}

int image_adopt_settings(json_t *plan, int draft, const struct progress *progress,
                         struct error *err)
{
    AUTO(blob_free) struct blob text = {0};
    struct strings settings;
    size_t count = 0;

    if (file_read(draft, IMAGE_SETTINGS, IMAGE_SETTINGS_MAX, &text, err) < 0)
        return err->code == ENOENT ? 0 : error_wrap(err, "cannot take the image's settings");
    TRY(strings_open(&settings, &(struct frame){0, (uint32_t)text.size, text.data}, err));

    const char *user = strings_next(&settings);
    const char *cwd = strings_next(&settings);
    const char *command = strings_next(&settings);
    if (!command)
        return error_set(err, EINVAL, "the image's settings are cut short");
    if ((user[0] && json_object_set_new(plan, "image_user", json_string(user)) < 0) ||
        (cwd[0] && json_object_set_new(plan, "image_cwd",
                                       json_sprintf("%s%s", cwd[0] == '/' ? "" : "/", cwd)) < 0))
        return error_set(err, EINVAL, "the image's User or WorkingDir is not UTF-8 text");
    for (const char *one; (one = strings_next(&settings));) {
        if (strchr(one, '=') &&
            json_array_insert_new(json_object_get(plan, "env"), count, json_string(one)) == 0)
            count++;
    }
    json_set_number(plan, "image_env", count);
    tell_of_command(plan, command, progress);
    return folder_remove(draft, IMAGE_SETTINGS, err);
}

void image_forget_settings(json_t *plan)
{
    for (json_int_t left = json_get_integer(plan, "image_env");
         left > 0 && json_array_remove(json_object_get(plan, "env"), 0) == 0;)
        left--;
    json_object_del(plan, "image_env");
    json_object_del(plan, "image_user");
    json_object_del(plan, "image_cwd");
}

/* Where an image is. */
struct source {
    char location[PATH_MAX]; /* an absolute path with any tag, or a name with REGISTRY_PREFIX */
    uint64_t changed;        /* when a file last changed, in seconds since 1970 */
};

static bool is_spelled_as_path(const char *image)
{
    return fnmatch("@([./]*|*.@(tgz|tar?(.@(gz|bz2|xz|zst|lz4)))?(:*))", image, FNM_EXTMATCH) == 0;
}

/* Finds the file or the layout that `image` names, with or without a tag. */
static bool find_file(struct source *source, const char *image)
{
    char path[PATH_MAX];
    struct stat info;

    text_copy(path, sizeof path, image);
    for (char *colon; stat(path, &info) < 0; *colon = '\0') {
        if (!(colon = strrchr(path, ':')))
            return false;
    }
    if (!realpath(path, source->location))
        return false;
    text_append(source->location, sizeof source->location, "%s", image + strlen(path));

    /* A file or a directory that is no image must not hide the registry's image of that name. */
    if (S_ISDIR(info.st_mode)
            ? !text_append(path, sizeof path, "/index.json") || stat(path, &info) < 0
            : !is_spelled_as_path(image))
        return false;
    source->changed = (uint64_t)info.st_ctime;
    return true;
}

/* A mistyped path must not be sent to a registry. */
static int locate(struct source *source, const char *image, struct error *err)
{
    const char *in_registry = text_after(image, REGISTRY_PREFIX);

    if (!in_registry && find_file(source, image))
        return 0;
    if (!in_registry && (!image[0] || is_spelled_as_path(image)))
        return error_set(err, ENOENT, "there is no archive or OCI layout %s", image);
    *source = (struct source){0};
    if (!text_format(source->location, sizeof source->location, REGISTRY_PREFIX "%s",
                     in_registry ?: image))
        return error_set(err, ENAMETOOLONG, "the image's name is too long");
    return 0;
}

static void name_template(char name[TEMPLATE_NAME_MAX + 1], const char *location)
{
    text_format(name, TEMPLATE_NAME_MAX + 1, IMAGE_TEMPLATE_PREFIX "%.*s-%016" PRIx64,
                READABLE_LENGTH_MAX, strrchr(location, '/') + 1,
                XXH3_64bits(location, strlen(location)));
    for (char *at = name; *at; at++)
        *at = isascii(*at) && (isalnum(*at) || *at == '.') ? *at : '-';
}

static bool is_built(const char *name, const struct source *source)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;

    return template_find(&template, name, &(struct error){0}) == 0 &&
           template.built > source->changed &&
           strcmp(plan_source(template.manifest) ?: "", source->location) == 0;
}

/* The bake is left to the create, which may want another size. */
int image_prepare(const char *image, uint64_t disk_mib, char name[TEMPLATE_NAME_MAX + 1],
                  const struct progress *progress, struct error *err)
{
    AUTO(template_unlock) struct template_lock lock = TEMPLATE_LOCK_INIT;
    struct source source;

    TRY(locate(&source, image, err));
    name_template(name, source.location);
    if (is_built(name, &source))
        return 0;
    TRY(template_lock(&lock, name, progress, err));

    struct dayfly_build_options options = {
        .flags = DAYFLY_BUILD_NO_BAKE,
        .image = source.location,
        .disk_mib = MAX(disk_mib, PLAN_DISK_MIB),
        .progress = progress->report,
        .context = progress->context,
    };
    return is_built(name, &source) ? 0 : build_template(&lock, &options, err);
}
