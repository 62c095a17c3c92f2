/* The command line of dayfly-jailer. An input is its words, with spaces between them. */
#include "jailer/program/options.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    fuzz_seed_text("--id vm-1 --exec-file /bin/vmm --uid 123 --gid 100 --chroot-base-dir /b "
                   "--netns /n --daemonize --new-pid-ns --resource-limit fsize=1 "
                   "--resource-limit no-file=2 --cgroup cpu.max=3 --cgroup cpuset.mems=0 "
                   "--cgroup-version 2 --parent-cgroup a/b.c -- --api-sock /s");
    fuzz_seed_text("--version -h --help");
}

static bool stays_beneath(const char *path)
{
    AUTO_FREE char *copy = strdup(path);

    for (char *name, *rest = copy; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0)
            return false;
    }
    return path[0] != '/';
}

static bool is_one_name(const char *name)
{
    return name[0] && name[0] != '.' && !strchr(name, '/');
}

void fuzz_one(struct input input)
{
    AUTO_FREE char *text = strndup((const char *)input.data, input.size);
    AUTO_FREE char **words = calloc(input.size + 1, sizeof *words);
    struct options options;
    struct error err;
    size_t count = 0;

    MUST(text && words);
    for (char *rest = text; rest;)
        words[count++] = strsep(&rest, " ");
    if (options_parse(&options, words, count, &err) < 0 || options.action != OPTIONS_RUN)
        return;

    MUST(is_one_name(options.id) && strlen(options.id) <= OPTIONS_ID_MAX);
    MUST(options.exec_file[0] && options.base[0]);
    MUST(options.uid != (uid_t)-1 && options.gid != (gid_t)-1);
    MUST(options.cgroup_version == 1 || options.cgroup_version == 2);
    MUST(!options.parent_cgroup || stays_beneath(options.parent_cgroup));
    MUST(options.limit_count >= 1 && options.limit_count <= OPTIONS_LIMIT_KINDS);
    MUST(options.forwarded_count <= OPTIONS_FORWARDED_MAX);
    MUST(options.forwarded + options.forwarded_count == words + count);
    MUST(options.setting_count <= OPTIONS_SETTINGS_MAX);
    for (size_t i = 0; i < options.setting_count; i++) {
        const struct cgroup_setting *setting = &options.settings[i];

        MUST(is_one_name(setting->file) && setting->value[0]);
        MUST(setting->file[strlen(setting->controller)] == '.');
    }
}
