/* Fuzzes the check of a secret as a user has typed it. Its canonical form must pass again, and must
 * not be able to end a header's line. */
#include "net/secret.h"

#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    fuzz_seed_text("{'name':'n','value':' 12345678\\r\\n','hosts':['*.A.test:8'],'methods':['get'],"
                   "'paths':['/a%20b/'],'header':'X-Key : k {}','env':'E','plain_http':true}");
    fuzz_seed_text("{'name':'n','value':'12345678','hosts':['https://a.test/'],'basic':'user'}");
}

static json_t *normalize(json_t *document, struct secret *secret)
{
    struct error err;

    return document && json_read_fields(document, secret_fields, secret, &err) == 0
               ? secret_normalize(secret, &err)
               : NULL;
}

void fuzz_one(struct input input)
{
    struct secret typed = {0}, secret = {0};
    AUTO_JSON *document = json_parse(input.data, input.size, &(struct error){0});
    AUTO_JSON *normal = normalize(document, &typed);
    AUTO_JSON *again = normalize(normal, &secret);

    if (!normal)
        return;
    MUST(again && json_equal(json_object_get(normal, "hosts"), json_object_get(again, "hosts")));
    MUST(!strpbrk(secret.value, "\r\n") && !strpbrk(secret.header ?: "", "\r\n"));
    MUST(!secret.header != !secret.basic);
    MUST(json_array_size(secret.paths) == 0 || !secret_match(&secret, "GET", "/a/%2e%2e/b"));
}
