/* A sandbox's spec is its template, its size and its labels. A fork or a snapshot inherits it. */
#pragma once

#include "base/json.h"
#include "store/home.h"

#define SPEC_CPUS_MAX 32
#define SPEC_MEMORY_MIB_MAX (1024 * KIB)
#define SPEC_DISK_MIB_MAX (1024 * KIB)

/* Labels whose keys start with this belong to the service. */
#define LABEL_PREFIX "dayfly/"
#define LABEL_KEY_MAX 63

struct sandbox_spec {
    char template_name[HOME_NAME_MAX + 1];
    uint64_t cpus, memory_mib, disk_mib;
    json_t *labels; /* an object of strings, which the struct that holds the spec owns or borrows */
};

/* The spec's keys in a manifest, and in the messages between the library and a keeper. */
extern const struct field spec_fields[];

int label_check(const char *key, const char *value, struct error *err);
int labels_check_count(json_t *labels, struct error *err);
