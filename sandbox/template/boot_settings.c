#include "sandbox/template/boot_settings.h"

#include <errno.h>
#include <string.h>

#include "guest/protocol.h"

static const struct {
    const char *path;
    size_t offset, size_max;
    bool is_optional; /* an older disk lacks it */
} files[] = {
    {BOOT_SETTINGS_FOLDER "/environment", offsetof(struct boot_settings, environment), FRAME_MAX},
    {BOOT_SETTINGS_FOLDER "/start", offsetof(struct boot_settings, start), FRAME_EXEC_MAX},
    {BOOT_SETTINGS_FOLDER "/ready", offsetof(struct boot_settings, ready), FRAME_EXEC_MAX},
    {BOOT_SETTINGS_FOLDER "/start-user", offsetof(struct boot_settings, user), FRAME_MAX, true},
    {BOOT_SETTINGS_FOLDER "/start-cwd", offsetof(struct boot_settings, cwd), FRAME_MAX, true},
};

static struct blob *blob_of(const struct boot_settings *settings, size_t file)
{
    return (struct blob *)((const char *)settings + files[file].offset);
}

void boot_settings_free(struct boot_settings *settings)
{
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        blob_free(blob_of(settings, i));
}

struct collector {
    struct blob *blob;
    size_t size_max;
};

/* A dayfly_data_fn. */
static int collect(void *context, const void *data, size_t size)
{
    const struct collector *collector = context;
    struct blob *blob = collector->blob;
    uint8_t *grown =
        blob->size + size > collector->size_max ? NULL : realloc(blob->data, blob->size + size + 1);

    if (!grown)
        return -1;
    memcpy(grown + blob->size, data, size);
    *blob = (struct blob){grown, blob->size + size};
    grown[blob->size] = '\0';
    return 0;
}

static int copy_command(struct blob *blob, const char *command, struct error *err)
{
    if (command && collect(&(struct collector){blob, FRAME_EXEC_MAX}, command, strlen(command)) < 0)
        return error_set(err, E2BIG, "the command \"%.40s...\" is too long", command);
    return 0;
}

int boot_settings_from_template(struct boot_settings *settings, const struct template *template,
                                struct error *err)
{
    struct collector environment = {&settings->environment, FRAME_MAX};

    boot_settings_free(settings);
    for (size_t i = 0; i < json_array_size(template->environment); i++) {
        const char *variable = json_string_value(json_array_get(template->environment, i));

        if (collect(&environment, variable, strlen(variable) + 1) < 0)
            return error_set(err, E2BIG, "the environment is too large");
    }
    TRY(copy_command(&settings->user, template->user, err));
    TRY(copy_command(&settings->cwd, template->cwd, err));
    TRY(copy_command(&settings->start, template->start, err));
    return copy_command(&settings->ready, template->ready, err);
}

/* The public functions called here set last_error(), which `err` must point to. */
int boot_settings_read(struct boot_settings *settings, dayfly_sandbox *guest, struct error *err)
{
    boot_settings_free(settings);
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        struct collector collector = {blob_of(settings, i), files[i].size_max};

        if (dayfly_read_file(guest, files[i].path, collect, &collector) < 0 &&
            !(files[i].is_optional && err->code == ENOENT))
            return error_wrap(err, "cannot read %s", files[i].path);
    }
    return 0;
}

int boot_settings_write(const struct boot_settings *settings, dayfly_sandbox *guest,
                        struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        const struct blob *blob = blob_of(settings, i);

        if (dayfly_write_file(guest, files[i].path, blob->data, blob->size, 0600) < 0)
            return error_wrap(err, "cannot write %s", files[i].path);
    }
    return 0;
}
