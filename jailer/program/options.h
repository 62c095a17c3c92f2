/* Parses the command line of dayfly-jailer, and checks it as far as possible without looking at the
 * system. */
#pragma once

#include <stdbool.h>

#include "jailer/confine.h"

#define OPTIONS_ID_MAX 64
#define OPTIONS_VALUE_MAX 4095 /* the most bytes in the value of any flag */
#define OPTIONS_SETTINGS_MAX 64
#define OPTIONS_SETTING_FILE_MAX 63
#define OPTIONS_FORWARDED_MAX 256
#define OPTIONS_LIMIT_KINDS 2

/* The value of one --cgroup flag. */
struct cgroup_setting {
    char controller[OPTIONS_SETTING_FILE_MAX + 1];
    char file[OPTIONS_SETTING_FILE_MAX + 1];
    const char *value;
};

/* The parsed command line. Its pointers point into the words that it was parsed from. */
struct options {
    enum options_action {
        OPTIONS_RUN,
        OPTIONS_HELP,
        OPTIONS_VERSION,
    } action;
    const char *id, *exec_file, *base;
    const char *netns, *parent_cgroup; /* may be NULL */
    uid_t uid;
    gid_t gid;
    bool daemonize, new_pid_ns;
    unsigned cgroup_version;
    struct cgroup_setting settings[OPTIONS_SETTINGS_MAX];
    size_t setting_count;
    struct resource_limit limits[OPTIONS_LIMIT_KINDS];
    size_t limit_count;
    char *const *forwarded;
    size_t forwarded_count;
};

/* Parses `words`, which excludes the program's name. The other fields of `options` are valid only
 * if its action is OPTIONS_RUN. */
int options_parse(struct options *options, char *const *words, size_t count, struct error *err);

void options_print_help(void);
