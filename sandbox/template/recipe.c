#include "sandbox/template/recipe.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/lines.h"
#include "base/text.h"
#include "net/rule_list.h"
#include "snapshot/cpu_level.h"

#define DIGITS "0123456789"

struct parser {
    json_t *recipe;
    const char *folder;
};

struct key {
    const char *name;
    int (*read)(struct parser *parser, const struct key *key, char *value, struct error *err);
    bool is_command; /* the value is a shell command, so '#' and quotes are left to the shell */
    uint64_t min, max;
};

/* Cuts the next word out of `*text`, or returns NULL at the end. A quoted word may contain
 * blanks. */
static char *next_word(char **text, const char *separators)
{
    char *word = *text;

    while (lines_blank_width(word) || (*word && strchr(separators, *word)))
        word += MAX(lines_blank_width(word), 1);
    if (!*word)
        return NULL;

    char *end = *word == '"' || *word == '\'' ? strchr(word + 1, *word) : NULL;
    if (end) {
        word++;
    } else {
        for (end = word; *end && !lines_blank_width(end) && !strchr(separators, *end);)
            end++;
    }
    *text = end + MAX(lines_blank_width(end), *end != '\0');
    *end = '\0';
    return word;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !strchr("\"'", value[0]) || strchr(value + 1, value[0]) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

/* If a quote opens at `at`, returns its closing quote, or else NULL. An apostrophe inside a word
 * does not open a quote, and an escaped double quote does not close one. */
static char *closing_quote(const char *text, char *at)
{
    bool opens = *at == '"' || (*at == '\'' && (at == text || !isalnum((unsigned char)at[-1])));

    for (char *end = at + 1; opens && *end; end++) {
        if (*end == *at)
            return end;
        end += *at == '"' && end[0] == '\\' && end[1] == '"';
    }
    return NULL;
}

/* A comment starts with a '#' outside quotes, at the start or after a blank or a closing quote. */
static void cut_comment(char *text)
{
    bool may_start = true;

    for (char *at = text; *at;) {
        char *quote = closing_quote(text, at);
        size_t blank = lines_blank_width(at);

        if (*at == '#' && may_start) {
            *at = '\0';
            return;
        }
        may_start = blank || quote;
        at = quote ? quote + 1 : at + MAX(blank, 1);
    }
}

static int set_once(struct parser *parser, const struct key *key, json_t *value, struct error *err)
{
    AUTO_JSON *owned = value;

    if (json_object_get(parser->recipe, key->name))
        return error_set(err, EINVAL, "\"%s\" is set twice", key->name);
    if (json_object_set(parser->recipe, key->name, owned) < 0)
        return error_set(err, EINVAL, "the value is not UTF-8 text");
    return 0;
}

static int append(struct parser *parser, const struct key *key, json_t *value, struct error *err)
{
    if (!json_object_get(parser->recipe, key->name))
        json_object_set_new(parser->recipe, key->name, json_array());
    if (json_array_append_new(json_object_get(parser->recipe, key->name), value) < 0)
        return error_set(err, EINVAL, "the value is not UTF-8 text");
    return 0;
}

static int check_path(const struct parser *parser, const char *path, struct error *err)
{
    if (path[0] != '/' && !parser->folder)
        return error_set(err, EINVAL,
                         "\"%.64s\" must be an absolute path, since this recipe is in no folder",
                         path);
    return 0;
}

static json_t *host_path(const struct parser *parser, const char *path)
{
    return path[0] == '/' ? json_string(path) : json_sprintf("%s/%s", parser->folder, path);
}

static int read_text(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    return set_once(parser, key, json_string(key->is_command ? value : unquote(value)), err);
}

static int read_path(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    const char *path = unquote(value);

    TRY(check_path(parser, path, err));
    return set_once(parser, key, host_path(parser, path), err);
}

/* An image is a path, unless it names a registry. */
static int read_image(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    return (strstr(value, "://") ? read_text : read_path)(parser, key, value, err);
}

static int read_step(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    return append(parser, key, json_string(value), err);
}

static int read_packages(struct parser *parser, const struct key *key, char *value,
                         struct error *err)
{
    for (const char *word; (word = next_word(&value, ","));) {
        if (!text_is_name(word, 128, "+-.:=~") || !text_is_name((char[]){word[0], 0}, 1, ""))
            return error_set(err, EINVAL, "\"%.64s\" is no Debian package's name", word);
        TRY(append(parser, key, json_string(word), err));
    }
    return 0;
}

static int read_downloads(struct parser *parser, const struct key *key, char *value,
                          struct error *err)
{
    for (char *word; (word = next_word(&value, ""));) {
        size_t length = strlen(word);

        if (length > 1 && word[length - 1] == ',')
            word[length - 1] = '\0';
        if (word[0] != '@' && !text_is_name((char[]){word[0], 0}, 1, ""))
            return error_set(err, EINVAL, "\"%.64s\" is no %s package's name", word, key->name);
        TRY(append(parser, key, json_string(word), err));
    }
    return 0;
}

static int read_file(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    const char *source = next_word(&value, "");
    const char *destination = next_word(&value, "");

    if (!destination || !source[0] || !destination[0] || next_word(&value, ""))
        return error_set(err, EINVAL,
                         "expected \"file = SOURCE DESTINATION\"; quote a path with spaces");
    TRY(check_path(parser, source, err));
    TRY(append(parser, key, host_path(parser, source), err));
    return append(parser, key, json_string(destination), err);
}

static int read_variable(struct parser *parser, const struct key *key, char *value,
                         struct error *err)
{
    const char *name = lines_trim(strsep(&value, "="));

    if (!value || !text_is_name(name, 128, "_"))
        return error_set(err, EINVAL, "expected \"env = NAME=VALUE\"");
    return append(parser, key, json_sprintf("%s=%s", name, unquote(lines_trim(value))), err);
}

static int read_switch(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    static const char *const words[] = {"no", "yes", "false", "true"};
    const char *word = unquote(value);

    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (strcasecmp(word, words[i]) == 0)
            return set_once(parser, key, json_boolean(i % 2), err);
    }
    return error_set(err, EINVAL, "\"%s\" must be yes or no", key->name);
}

static int read_directory(struct parser *parser, const struct key *key, char *value,
                          struct error *err)
{
    const char *path = unquote(value);

    if (path[0] != '/')
        return error_set(err, EINVAL, "\"%s\" must be an absolute path in the guest", key->name);
    return set_once(parser, key, json_string(path), err);
}

static int read_egress(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    static const char *const modes[] = {"none", "public"};
    const char *word = unquote(value);

    for (size_t i = 0; i < ARRAY_LEN(modes); i++) {
        if (strcasecmp(word, modes[i]) == 0)
            return set_once(parser, key, json_string(modes[i]), err);
    }
    return error_set(err, EINVAL, "\"%s\" must be none or public", key->name);
}

static int read_rules(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    if (!json_object_get(parser->recipe, key->name))
        json_object_set_new(parser->recipe, key->name, json_array());
    for (const char *word; (word = next_word(&value, ","));)
        TRY(rule_list_add(json_object_get(parser->recipe, key->name), word, err));
    return 0;
}

static int read_count(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    uint64_t count;

    if (!text_to_number(unquote(value), key->max, &count) || count < key->min)
        return error_set(err, EINVAL, "\"%s\" must be a number from %" PRIu64 " to %" PRIu64,
                         key->name, key->min, key->max);
    return set_once(parser, key, json_integer((json_int_t)count), err);
}

int recipe_check_cpu(const char *text, struct error *err)
{
    char known[64] = "";

    for (size_t i = 0; cpu_level_names[i]; i++) {
        if (strcmp(text, cpu_level_names[i]) == 0)
            return 0;
        text_append(known, sizeof known, "%s%s", i ? ", " : "", cpu_level_names[i]);
    }
    error_record(err, EINVAL, "\"cpu\" must be one of %s", known);
    return strspn(text, DIGITS) ? error_hint(err, "the number of vCPUs is \"cpus\"") : -1;
}

static int read_cpu(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    const char *level = unquote(value);

    TRY(recipe_check_cpu(level, err));
    return set_once(parser, key, json_string(level), err);
}

static int read_size(struct parser *parser, const struct key *key, char *value, struct error *err)
{
    uint64_t mib;

    if (!text_to_mib(unquote(value), &mib) || mib < key->min || mib > key->max)
        return error_set(err, EINVAL, "\"%s\" must be a size from %" PRIu64 "M to %" PRIu64 "G",
                         key->name, key->min, key->max / KIB);
    return set_once(parser, key, json_integer((json_int_t)mib), err);
}

static const struct key keys[] = {
    {"from", read_text},
    {"image", read_image},
    {"rootfs", read_path},
    {"packages", read_packages},
    {"pip", read_downloads},
    {"npm", read_downloads},
    {"file", read_file},
    {"env", read_variable},
    {"user", read_text},
    {"cwd", read_directory},
    {"setup", read_step, true},
    {"egress", read_egress},
    {"allow", read_rules},
    {"start", read_text, true},
    {"ready", read_text, true},
    {"bake_start", read_switch},
    {"warm", read_step, true},
    {"cpu", read_cpu},
    {"cpus", read_count, false, 1, SPEC_CPUS_MAX},
    {"memory", read_size, false, SPEC_MEMORY_MIB_MIN, SPEC_MEMORY_MIB_MAX},
    {"disk", read_size, false, SPEC_DISK_MIB_MIN, SPEC_DISK_MIB_MAX},
};

static const struct key *find_key(const char *name, struct error *err)
{
    char known[200] = "";

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (strcasecmp(name, keys[i].name) == 0)
            return &keys[i];
        text_append(known, sizeof known, "%s%s", i ? ", " : "", keys[i].name);
    }
    error_record(err, EINVAL, "there is no key \"%.64s\"", name);
    error_record_hint(err, "the keys are %s", known);
    return NULL;
}

static int parse_line(struct parser *parser, char *line, struct error *err)
{
    char *name = lines_trim(strsep(&line, "="));

    if (!line) {
        error_record(err, EINVAL, "expected \"key = value\", not \"%.64s\"", name);
        return error_hint(err, "this file is read as a recipe; for a Dockerfile, use --dockerfile");
    }

    const struct key *key = find_key(name, err);
    if (!key)
        return -1;
    if (!key->is_command)
        cut_comment(line);

    char *value = lines_trim(line);
    if (!value[0])
        return error_set(err, EINVAL, "\"%s\" has no value", key->name);
    return key->read(parser, key, value, err);
}

/* If the line ends in a backslash, this appends the next line, with one space between them. */
static void join_lines(char *line, char **text, unsigned *number)
{
    for (size_t length; (length = strlen(line)) > 0 && line[length - 1] == '\\'; ++*number) {
        const char *more = *text ? lines_next(text) : "";

        line[length - 1] = '\0';
        length = strlen(lines_trim(line));
        if (length > 0 && more[0])
            line[length++] = ' ';
        memmove(line + length, more, strlen(more) + 1);
    }
}

json_t *recipe_parse(const char *text, size_t size, const char *folder, struct error *err)
{
    AUTO_JSON *recipe = json_object();
    AUTO_FREE char *copy = lines_copy(text, size, err);
    struct parser parser = {recipe, folder};
    unsigned number = 0;

    if (!copy)
        return NULL;
    for (char *rest = copy; rest;) {
        char *line = lines_next(&rest);
        unsigned first = ++number;

        if (line[0] == '#')
            continue;
        join_lines(line, &rest, &number);
        if (line[0] && parse_line(&parser, line, err) < 0) {
            error_record_context(err, "line %u", first);
            return NULL;
        }
    }
    return json_incref(recipe);
}

/* `name` is what an error calls the recipe. */
static json_t *parse_named(const char *name, const char *text, size_t size, const char *folder,
                           struct error *err)
{
    AUTO_JSON *recipe = recipe_parse(text, size, folder, err);

    if (json_object_size(recipe) > 0)
        return json_incref(recipe);
    if (recipe)
        error_record(err, EINVAL, "it sets nothing");
    error_record_context(err, "%s", name);
    return NULL;
}

json_t *recipe_from_text(const char *text, struct error *err)
{
    if (strlen(text) <= RECIPE_SIZE_MAX)
        return parse_named("the recipe", text, strlen(text), NULL, err);
    error_record(err, EFBIG, "the recipe is larger than %d KiB", (int)(RECIPE_SIZE_MAX / KIB));
    return NULL;
}

json_t *recipe_read(const char *path, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};
    char folder[PATH_MAX];

    if (file_read(AT_FDCWD, path, RECIPE_SIZE_MAX, &text, err) < 0)
        return NULL;
    text_copy(folder, sizeof folder, path);
    return parse_named(path, (char *)text.data, text.size, dirname(folder), err);
}

int recipe_merge(json_t *base, json_t *recipe, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (recipe, key, value) {
        json_t *list = json_object_get(base, key);

        if ((json_is_array(list) ? json_array_extend(list, value)
                                 : json_object_set(base, key, value)) < 0)
            return error_set(err, ENOMEM, "out of memory");
    }
    return 0;
}
