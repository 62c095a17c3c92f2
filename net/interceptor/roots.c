#include "net/interceptor/roots.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/file.h"

struct root {
    uint8_t *encoded;
    long size;
    SLIST_ENTRY(root) link;
};

static SLIST_HEAD(, root) roots;

/* Adds each certificate that has the name's bytes anywhere to the store, which then searches as
 * usual. The result is only borrowed from the store, as OpenSSL expects. */
static int find(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *name,
                X509_OBJECT *result)
{
    X509_STORE *store = X509_LOOKUP_get_store(lookup);
    const struct root *root;
    const uint8_t *bytes;
    size_t size;

    if (type != X509_LU_X509 || !X509_NAME_get0_der(name, &bytes, &size))
        return 0;
    SLIST_FOREACH(root, &roots, link)
    {
        X509 *decoded = memmem(root->encoded, (size_t)root->size, bytes, size)
                            ? d2i_X509(NULL, &(const uint8_t *){root->encoded}, root->size)
                            : NULL;

        if (decoded)
            X509_STORE_add_cert(store, decoded);
        X509_free(decoded);
    }

    X509 *found = X509_OBJECT_get0_X509(
        X509_OBJECT_retrieve_by_subject(X509_STORE_get0_objects(store), type, name));
    if (!found || !X509_OBJECT_set1_X509(result, found))
        return 0;
    X509_free(found);
    return 1;
}

static bool read_root(BIO *text)
{
    struct root *root = malloc(sizeof *root);

    if (root &&
        PEM_bytes_read_bio(&root->encoded, &root->size, NULL, PEM_STRING_X509, text, NULL, NULL)) {
        SLIST_INSERT_HEAD(&roots, root, link);
        return true;
    }
    free(root);
    return false;
}

int roots_load(X509_STORE *store, int fd, struct error *err)
{
    static X509_LOOKUP_METHOD *method;
    AUTO(blob_free) struct blob file = {0};

    TRY(file_read_fd(fd, ROOTS_SIZE_MAX, &file, err));

    BIO *text = BIO_new_mem_buf(file.data, (int)file.size);
    while (text && read_root(text))
        continue;
    BIO_free(text);
    ERR_clear_error();
    method = X509_LOOKUP_meth_new("roots");
    if (!method || !X509_LOOKUP_meth_set_get_by_subject(method, find) ||
        !X509_STORE_add_lookup(store, method))
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}
