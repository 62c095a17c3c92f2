/* API keys. Each is a file that holds a hash of its secret: see docs/formats.md. */
#pragma once

#include "base/json.h"

#define KEY_VERSION 1
#define KEY_ID_LENGTH 8
/* Some of E2B's SDKs refuse any key but this prefix and hexadecimal digits. */
#define KEY_PREFIX "e2b_"
/* The keys that release 0.1 has made start with this. */
#define FIRST_KEY_PREFIX "dfly_"
#define KEY_TEXT_SIZE (sizeof KEY_PREFIX + KEY_ID_LENGTH + 48)
#define KEY_NAME_MAX 63
/* Designated initializers for a `struct key`. */
#define KEY_DEFAULTS                                                    \
    .version = KEY_VERSION, .sandboxes_max = 100, .snapshots_max = 100, \
    .memory_mib_max = 64 * GIB / MIB, .storage_bytes_max = 100 * GIB

struct key {
    char id[KEY_ID_LENGTH + 1];
    char name[KEY_NAME_MAX + 1];
    char hash[65]; /* SHA-256 of the key's text, which has too much entropy to be guessed */
    uint64_t version, created, sandboxes_max, snapshots_max, memory_mib_max, storage_bytes_max;
    bool admin;
};

/* Creates a key with the name, role and quotas in `key`, and fills in its other fields. `text`
 * receives the secret, which is not stored and cannot be shown again. */
int keys_create(struct key *key, char text[KEY_TEXT_SIZE], struct error *err);
int keys_revoke(const char *name_or_id, struct error *err);

/* Gives the key of that name or id each quota of `quotas` that is not zero. */
int keys_set_quotas(const char *name_or_id, const struct key *quotas, struct error *err);

/* These two functions apply a change that another node of the cluster has made. */
int keys_add(const struct key *key, struct error *err);
int keys_revoke_id(const char *id, struct error *err);
/* Returns an object whose member names are the ids of the valid keys, or of the revoked ones. */
json_t *keys_ids(bool revoked);

/* Fills in the id and the hash that a key with this text would have. It reads no file. */
void key_identify(struct key *key, const char *text);

/* These two functions fail with ENOENT if there is no such key. */
int keys_find(const char *id, struct key *key, struct error *err);
int keys_authenticate(const char *text, struct key *key, struct error *err);

/* False until the first key has been made, and true even if all have been revoked since. */
bool keys_were_made(void);

/* Returns an array with key_describe of each key, sorted by name, or NULL on failure. */
json_t *keys_list(struct error *err);
json_t *key_describe(const struct key *key);

/* These functions convert a key to and from the JSON in its file. */
json_t *key_document(const struct key *key);
int key_read(struct key *key, json_t *document, struct error *err);
int key_parse(struct key *key, const void *text, size_t size, struct error *err);
