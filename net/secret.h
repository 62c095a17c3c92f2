/* A secret: a value, the requests that get it, and the header that carries it. docs/secrets.md
 * describes it for users. */
#pragma once

#include "base/json.h"
#include "net/rule.h"

#define SECRET_NAME_MAX 63
/* Responses are searched for the value, and a shorter one would be found in ordinary text. */
#define SECRET_VALUE_MIN 8
#define SECRET_VALUE_MAX (8 * KIB)
#define SECRET_HOSTS_MAX 8
#define SECRET_METHODS_MAX 16
#define SECRET_PATHS_MAX 16
#define SECRET_TEXT_MAX 255 /* of a header, a user, a variable's name or a path */
#define SECRETS_MAX 32      /* of one sandbox */

/* It borrows its pointers from the JSON that it was read from. */
struct secret {
    const char *name, *value;
    json_t *hosts, *methods, *paths;
    const char *header; /* such as "Authorization: Bearer {}"; NULL with `basic` */
    const char *basic;  /* the user, for Basic authentication */
    const char *env;    /* the variable that holds the guest's placeholder */
    bool plain_http;
};

extern const struct field secret_fields[];

int secret_check_name(const char *name, struct error *err);

/* Checks a secret as a user has typed it, and returns it in its canonical form, or NULL. No message
 * quotes the value. */
json_t *secret_normalize(const struct secret *typed, struct error *err);

/* Appends to `rules` the egress rules, each with a port, that match the secret's hosts over TLS, or
 * with `is_plain` over plain HTTP. */
void secret_list_bindings(const struct secret *secret, bool is_plain, json_t *rules);

bool secret_binds(const struct secret *secret, const char *name, uint16_t port, bool is_plain);

/* Returns 0 if a request with that method and target does not get the secret. Otherwise, the number
 * is larger for a longer prefix. */
size_t secret_match(const struct secret *secret, const char *method, const char *target);

/* True if two names could be the same header's to some server, which may read '_' as '-'. */
bool header_is_same(const char *name, size_t length, const char *other);

/* True for a header that frames a message or concerns only one connection. No secret can set it,
 * and the guest's is not passed on. */
bool header_is_managed(const char *name, size_t length);

/* These convert to and from libdayfly's struct dayfly_secret, which this folder cannot include. The
 * first initializes one from a struct secret, and whoever has it frees its three lists. The second
 * describes one in JSON, without its value. */
/* clang-format off */
#define SECRET_AS_OPTIONS(secret)                                                                  \
    {sizeof(struct dayfly_secret), (secret).plain_http ? DAYFLY_SECRET_PLAIN_HTTP : 0,             \
     (secret).name, (secret).value, json_borrow_strings((secret).hosts),                           \
     json_borrow_strings((secret).methods), json_borrow_strings((secret).paths), (secret).header,  \
     (secret).basic, (secret).env}
#define SECRET_DESCRIBE(shown)                                                                     \
    json_pack("{ss so so so ss? ss? ss? sb}", "name", (shown)->name,                               \
              "hosts", json_from_strings((shown)->hosts),                                          \
              "methods", json_from_strings((shown)->methods),                                      \
              "paths", json_from_strings((shown)->paths), "header", (shown)->header,               \
              "basic", (shown)->basic, "env", (shown)->env,                                        \
              "plain_http", ((shown)->flags & DAYFLY_SECRET_PLAIN_HTTP) != 0)
/* clang-format on */
