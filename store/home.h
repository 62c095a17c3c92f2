/* Where Dayfly keeps its data, and where it finds its own files. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/folder.h"

#define HOME_VARIABLE "DAYFLY_HOME"

/* The folders of the store. Setting DAYFLY_HOME moves them all. */
enum home_folder {
    HOME_RUN,          /* a folder for each live sandbox */
    HOME_TEMPLATES,    /* a folder for each template */
    HOME_DISKS,        /* sandboxes' layers as unnamed files, links to them, and drafts */
    HOME_SNAPSHOTS,    /* a folder for each named snapshot */
    HOME_HIBERNATED,   /* a folder for each hibernated sandbox */
    HOME_PERSISTENT,   /* the disk of each persistent sandbox that is not hibernated */
    HOME_ENDED,        /* the records of the sandboxes that have ended */
    HOME_SERVICE,      /* dayflyd's keys and audit log */
    HOME_INCOMING,     /* the files of unfinished pulls */
    HOME_BERTHS,       /* a socket for each allocation that waits for its sandbox */
    HOME_HUGE_LAYERS,  /* a folder for each template that has been used; see huge_cache.h */
    HOME_BUILD_CACHES, /* a folder for each name that a Dockerfile has been built under */
    HOME_CHECKPOINTS,  /* a folder for each sandbox that has checkpoints or has hibernated */
    HOME_SECRETS,      /* the keyring, and a folder of secrets for each owner */
};

#define HOME_NAME_MAX 63

void home_path(enum home_folder folder, char path[PATH_MAX]);

/* Opens the folder, and creates it if it is missing. Fails for anyone but root. */
int home_open(enum home_folder folder, struct error *err);

/* Opens a subfolder, creates it if it is missing, and waits for its lock. `nouns`, such as "keys",
 * names its entries in an error message. */
int home_open_locked(enum home_folder folder, const char *name, const char *nouns,
                     struct error *err);

/* Opens the folder without creating it. Returns -1 with errno set on failure. */
int home_find(enum home_folder folder);
/* Opens the subfolder `name` without creating it. Returns -1 with errno set on failure. */
int home_find_entry(enum home_folder folder, const char *name);

/* Gets DAYFLY_HOME as an absolute path, for a program that inherits neither our environment nor our
 * working directory. The path is empty if the variable is not set. */
void home_setting(char path[PATH_MAX]);

/* Checks a name that a user has given, such as a template's or a snapshot's. A NULL name is
 * invalid. */
int home_check_name(const char *name, const char *noun, struct error *err);

/* The sorted entries of a folder, without the hidden ones. A zeroed struct is safe to free. */
struct home_listing {
    struct dirent **entries;
    int count;
};

/* Lists a folder. `nouns`, such as "templates", names its entries in an error message. */
int home_list(struct home_listing *listing, int store, const char *nouns, struct error *err);
void home_listing_free(struct home_listing *listing);

#define INSTALLED_VMM "bin/dayfly-vmm"
#define INSTALLED_HELPER(name) "libexec/dayfly/dayfly-" name

/* Gets the path of an installed file. The installation is DAYFLY_PREFIX if that is set, or else the
 * one that this code was loaded from, or else the prefix that it was built for. */
void installed_path(const char *name, char path[PATH_MAX]);
int installed_open(const char *name, struct error *err);

/* Finds the path of the recipe that Dayfly ships under that name. False if there is none. */
bool installed_find_recipe(const char *name, char path[PATH_MAX]);
