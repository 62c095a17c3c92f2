/* Where Dayfly keeps its data, and where it finds its own files. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/folder.h"

#define HOME_VARIABLE "DAYFLY_HOME"

/* That variable moves them all. */
enum home_folder {
    HOME_RUN,        /* a folder for each live sandbox */
    HOME_TEMPLATES,  /* a folder for each template */
    HOME_DISKS,      /* the nameless files that hold sandboxes' writes; their links, and drafts */
    HOME_SNAPSHOTS,  /* a folder for each named snapshot */
    HOME_HIBERNATED, /* and for each hibernated sandbox */
    HOME_PERSISTENT, /* the disk of each persistent sandbox that is not hibernated */
    HOME_ENDED,      /* the records of the sandboxes that have ended */
    HOME_SERVICE,    /* dayflyd's keys and audit log */
    HOME_INCOMING,   /* the files of pulls that are not yet whole */
    HOME_BERTHS,     /* a socket for each allocation that waits for its sandbox */
};

#define HOME_NAME_MAX 63

void home_path(enum home_folder folder, char path[PATH_MAX]);

/* Makes the folder if need be. Fails for anyone but root. */
int home_open(enum home_folder folder, struct error *err);

/* Makes nothing. Returns -1, with errno set, if it cannot be opened. */
int home_find(enum home_folder folder);
/* Opens the folder `name` inside it, and is otherwise as home_find. */
int home_find_entry(enum home_folder folder, const char *name);

/* DAYFLY_HOME as an absolute path, for a program that gets neither our environment nor our working
 * directory. It is empty if the variable is not set. */
void home_setting(char path[PATH_MAX]);

/* Checks the name that a user gives a template or a snapshot. It may be NULL. */
int home_check_name(const char *name, const char *noun, struct error *err);

/* What a store holds, in order, without its hidden entries. A zeroed one can be freed. */
struct home_listing {
    struct dirent **entries;
    int count;
};

/* `nouns` is for the error, such as "templates". */
int home_list(struct home_listing *listing, int store, const char *nouns, struct error *err);
void home_listing_free(struct home_listing *listing);

#define INSTALLED_VMM "bin/dayfly-vmm"
#define INSTALLED_HELPER(name) "libexec/dayfly/dayfly-" name

/* The installation is DAYFLY_PREFIX, or the one that this code was loaded from, or else the one
 * that it was built for. */
void installed_path(const char *name, char path[PATH_MAX]);
int installed_open(const char *name, struct error *err);

/* Finds the path of the recipe that Dayfly ships under that name. False if there is none. */
bool installed_find_recipe(const char *name, char path[PATH_MAX]);
