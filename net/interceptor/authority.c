#include "net/interceptor/authority.h"

#include <errno.h>
#include <string.h>

#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/text.h"
#include "net/rule.h"

#define SECONDS_EACH_DAY 86400L
#define AUTHORITY_DAYS 36500
#define HOST_DAYS 30
/* A guest's clock may be behind. */
#define DAYS_BACK 7

struct extension {
    int nid;
    const char *value;
};

/* Makes a P-256 key by decoding RFC 5915's form of it, from which OpenSSL computes the public half.
 * With its top bit cleared, the number is below the order of the curve. */
static EVP_PKEY *derive_key(const uint8_t seed[AUTHORITY_SEED_SIZE])
{
    struct {
        uint8_t start[7], number[AUTHORITY_SEED_SIZE], curve[12];
    } encoded = {{0x30, 0x31, 0x02, 0x01, 0x01, 0x04, 0x20},
                 .curve = {0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07}};

    memcpy(encoded.number, seed, AUTHORITY_SEED_SIZE);
    encoded.number[0] &= INT8_MAX;
    return d2i_PrivateKey(EVP_PKEY_EC, NULL, &(const uint8_t *){encoded.start}, sizeof encoded);
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; extensions->nid; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);
        bool is_added = made && X509_add_ext(certificate, made, -1);

        X509_EXTENSION_free(made);
        if (!is_added)
            return false;
    }
    return true;
}

/* The authority signs its own certificate, for as long as it has none. */
static X509 *issue(const struct authority *authority, const char *subject, EVP_PKEY *key, long days,
                   const struct extension *extensions)
{
    X509 *made = X509_new(), *issuer = authority->certificate ?: made;
    uint64_t serial;

    if (made && X509_set_version(made, X509_VERSION_3) &&
        RAND_bytes((uint8_t *)&serial, sizeof serial) > 0 &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
        X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                   (const uint8_t *)subject, -1, -1, 0) &&
        X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
        X509_gmtime_adj(X509_getm_notBefore(made), -DAYS_BACK * SECONDS_EACH_DAY) &&
        X509_gmtime_adj(X509_getm_notAfter(made), days * SECONDS_EACH_DAY) &&
        X509_set_pubkey(made, key) && add_extensions(made, issuer, extensions) &&
        X509_sign(made, authority->key, EVP_sha256()))
        return made;
    X509_free(made);
    return NULL;
}

int authority_open(struct authority *authority, const uint8_t seed[AUTHORITY_SEED_SIZE],
                   const char *id, struct error *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    char subject[ub_common_name + 1];

    text_format(subject, sizeof subject, "Dayfly sandbox %s", id);
    *authority = (struct authority){derive_key(seed), NULL, EVP_EC_gen("P-256")};
    if (authority->key && authority->hosts_key)
        authority->certificate =
            issue(authority, subject, authority->key, AUTHORITY_DAYS, extensions);
    return authority->certificate ? 0 : error_set(err, EIO, "cannot make the authority");
}

X509 *authority_issue(const struct authority *authority, const char *name)
{
    char alternative[sizeof "DNS:" + HOST_NAME_SIZE], subject[ub_common_name + 1];
    const struct extension extensions[] = {
        {NID_subject_alt_name, alternative},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_authority_key_identifier, "keyid"},
        {0},
    };

    text_format(alternative, sizeof alternative, "DNS:%s", name);
    text_copy(subject, sizeof subject, name);
    return issue(authority, subject, authority->hosts_key, HOST_DAYS, extensions);
}
