#include "service/front/e2b/dockerfile.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "service/wire/fault.h"

#define USER "user"

/* The SDKs run every command with /bin/bash, and their users expect sudo. */
static const char install_tools[] =
    "[ -x /bin/bash ] && command -v sudo >/dev/null && exit 0\n"
    "if command -v apt-get >/dev/null; then\n"
    "    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy bash sudo\n"
    "elif command -v apk >/dev/null; then apk add --no-cache bash sudo\n"
    "elif command -v dnf >/dev/null; then dnf install -qy bash sudo\n"
    "fi\n"
    "command -v sudo >/dev/null || echo 'the template has no sudo, since none could be installed'\n"
    "[ -x /bin/bash ] || { echo 'the image has no /bin/bash, and none could be installed'; exit 1; "
    "}";

/* Adds the user $0 unless it exists. It writes the files itself, since not every image has useradd.
 */
static const char add_user[] =
    "set -e\n"
    "if ! grep -qs \"^$0:\" /etc/passwd; then\n"
    "    id=1000\n"
    "    while grep -qs \"^[^:]*:[^:]*:$id:\" /etc/passwd /etc/group; do id=$((id + 1)); done\n"
    "    mkdir -p /etc \"/home/$0\"\n"
    "    echo \"$0:x:$id:$id::/home/$0:/bin/bash\" >>/etc/passwd\n"
    "    grep -qs \"^$0:\" /etc/group || echo \"$0:x:$id:\" >>/etc/group\n"
    "    [ ! -f /etc/shadow ] || echo \"$0:*:::::::\" >>/etc/shadow\n"
    "    [ ! -d /etc/skel ] || cp -R /etc/skel/. \"/home/$0\"\n"
    "    chown -R \"$id:$id\" \"/home/$0\"\n"
    "fi\n"
    "[ ! -d /etc/sudoers.d ] || echo \"$0 ALL=(ALL:ALL) NOPASSWD: ALL\" >>/etc/sudoers.d/users";

struct step {
    unsigned type;
    json_t *arguments;
    const char *hash;
    bool is_forced, is_uploaded_again;
};

struct writer {
    FILE *text;
    struct dockerfile *dockerfile;
    const char *user; /* of the steps that follow */
    struct error *err;
};

static const char *argument(const struct step *step, size_t index)
{
    return json_string_value(json_array_get(step->arguments, index)) ?: "";
}

/* Writes an instruction in its JSON form, in which no text can end the line. Releases `words`. */
static void write_words(struct writer *writer, const char *start, json_t *words)
{
    AUTO_JSON *owned = words;

    fprintf(writer->text, "%s ", start);
    json_dumpf(owned, writer->text, JSON_COMPACT);
    fputc('\n', writer->text);
}

/* Returns the text with a backslash before each of the `special` characters, or NULL if it has a
 * line break or another control character. */
static json_t *escape(struct writer *writer, const char *text, const char *special)
{
    AUTO_FREE char *escaped = malloc(2 * strlen(text) + 1);
    size_t length = 0;

    if (!escaped || !text_is_printable(text, SIZE_MAX)) {
        error_record(
            writer->err, FAULT_INVALID,
            "a path or a variable of a build may have no line break or other control character");
        return NULL;
    }
    for (; *text; text++) {
        if (strchr(special, *text))
            escaped[length++] = '\\';
        escaped[length++] = *text;
    }
    return json_stringn(escaped, length);
}

static int check_user(struct writer *writer, const char *user)
{
    if (!text_is_name(user, 64, "._-:") || user[0] == '-')
        return error_set(writer->err, FAULT_INVALID, "\"%.64s\" is no name of a user", user);
    return 0;
}

/* An image may have no entry for root. */
static const char *spell(const char *user)
{
    return strcmp(user, "root") == 0 ? "0" : user;
}

static void become(struct writer *writer, const char *user)
{
    fprintf(writer->text, "USER %s\n", spell(user));
}

/* As on E2B, a user who is named is created if need be. */
static int write_user(struct writer *writer, const struct step *step)
{
    const char *user = writer->user = argument(step, 0);
    size_t length = strcspn(user, ":");

    TRY(check_user(writer, user));
    if (strspn(user, "0123456789") != length && strcmp(user, "root") != 0) {
        become(writer, "root");
        write_words(writer, "RUN", json_pack("[sss s%]", "/bin/sh", "-c", add_user, user, length));
    }
    become(writer, user);
    return 0;
}

static int write_run(struct writer *writer, const struct step *step)
{
    const char *user = argument(step, 1);

    TRY(user[0] ? check_user(writer, user) : 0);
    if (user[0])
        become(writer, user);
    write_words(writer, "RUN", json_pack("[sss]", "/bin/bash", "-c", argument(step, 0)));
    if (user[0])
        become(writer, writer->user);
    return 0;
}

/* A value may refer to other variables, as in "/opt/bin:$PATH". */
static int write_env(struct writer *writer, const struct step *step)
{
    for (size_t i = 0; i < json_array_size(step->arguments); i += 2) {
        AUTO_JSON *value = escape(writer, argument(step, i + 1), "\\\"");

        TRY(value ? 0 : -1);
        if (!text_is_name(argument(step, i), KIB, "_.-"))
            return error_set(writer->err, FAULT_INVALID, "\"%.64s\" is no name of a variable",
                             argument(step, i));
        fprintf(writer->text, "ENV %s=\"%s\"\n", argument(step, i), json_string_value(value));
    }
    return 0;
}

static int write_workdir(struct writer *writer, const struct step *step)
{
    AUTO_JSON *path = escape(writer, argument(step, 0), "\\\"");

    TRY(path ? 0 : -1);
    fprintf(writer->text, "WORKDIR \"%s\"\n", json_string_value(path));
    return 0;
}

/* The arguments are the source, the destination, the owner and the mode. The upload has been
 * unpacked in a stage of its own, which is named after its hash. */
static int write_copy(struct writer *writer, const struct step *step)
{
    const char *owner = argument(step, 2)[0] ? argument(step, 2) : writer->user,
               *mode = argument(step, 3);
    AUTO_JSON *from = escape(writer, argument(step, 0), "\\\"'$");
    AUTO_JSON *to = escape(writer, argument(step, 1), "\\\"'");
    char start[KIB];

    TRY(from && to ? check_user(writer, owner) : -1);
    if (!step->hash || strlen(mode) > 5 || mode[strspn(mode, "01234567")])
        return error_set(writer->err, FAULT_INVALID, "a COPY needs a hash, and any mode in octal");
    text_format(start, sizeof start, "COPY --from=files-%s --chown=%s%s%s", step->hash,
                spell(owner), mode[0] ? " --chmod=" : "", mode);
    write_words(writer, start, json_pack("[OO]", from, to));
    return 0;
}

static const char *const step_names[] = {"RUN", "COPY", "ENV", "WORKDIR", "USER", NULL};
static int (*const step_writers[])(struct writer *, const struct step *) = {
    write_run, write_copy, write_env, write_workdir, write_user};

static int read_step(json_t *given, struct step *step, struct error *err)
{
    static const struct field fields[] = {
        {"type", FIELD_CHOICE, offsetof(struct step, type), true, .choices = step_names},
        {"args", FIELD_STRINGS, offsetof(struct step, arguments), .max = 4 * KIB},
        {"filesHash", FIELD_STRING, offsetof(struct step, hash), false, 1, 80},
        {"force", FIELD_BOOL, offsetof(struct step, is_forced)},
        /* Files are uploaded again for every build. */
        {"forceUpload", FIELD_BOOL, offsetof(struct step, is_uploaded_again)},
        {0},
    };

    *step = (struct step){0};
    TRY(json_read_fields(given, fields, step, err));
    if (step->hash && step->hash[strspn(step->hash, "0123456789abcdef")])
        return error_set(err, FAULT_INVALID, "\"filesHash\" must be hexadecimal");
    return 0;
}

static int write_stages(struct writer *writer, json_t *steps)
{
    AUTO_JSON *seen = json_object();
    struct step step;

    for (size_t i = 0; i < json_array_size(steps); i++) {
        TRY(read_step(json_array_get(steps, i), &step, writer->err));
        writer->dockerfile->is_forced |= step.is_forced;
        if (!step.hash || json_object_get(seen, step.hash))
            continue;
        json_object_set(seen, step.hash, json_true());
        json_array_append_new(writer->dockerfile->parts, json_string(step.hash));
        fprintf(writer->text, "FROM scratch AS files-%s\nADD %s.tar /\n", step.hash, step.hash);
    }
    return 0;
}

static int write_all(struct writer *writer, const char *image, json_t *steps)
{
    AUTO_JSON *first_user = json_pack("[s]", USER);
    struct step step;

    if (!text_is_name(image, KIB, "._-:/@") || image[0] == '-')
        return error_set(writer->err, FAULT_INVALID, "\"%.200s\" is no name of an image", image);
    TRY(write_stages(writer, steps));
    fprintf(writer->text, "FROM %s\nUSER 0\n", image);
    write_words(writer, "RUN", json_pack("[sss]", "/bin/sh", "-c", install_tools));
    TRY(write_user(writer, &(struct step){.arguments = first_user}));
    fputs("WORKDIR /home/" USER "\n", writer->text);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        TRY(read_step(json_array_get(steps, i), &step, writer->err));
        TRY(step_writers[step.type](writer, &step));
    }
    return 0;
}

int dockerfile_compose(struct dockerfile *dockerfile, const char *image, json_t *steps,
                       struct error *err)
{
    size_t size;
    struct writer writer = {open_memstream(&dockerfile->text, &size), dockerfile, .err = err};

    if (!writer.text)
        return fault_no_memory(err);
    dockerfile->parts = json_array();

    int result = write_all(&writer, image, steps);
    return fclose(writer.text) != 0 ? fault_no_memory(err) : result;
}

void dockerfile_free(struct dockerfile *dockerfile)
{
    free(dockerfile->text);
    json_decref(dockerfile->parts);
}
