#include "service/nomad/sidecar/nomad.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <string.h>

#include "base/text.h"
#include "service/nomad/sidecar/protocol.h"

#define TIMEOUT_SECONDS 30L
/* By default Nomad takes 100 connections from one address, and other programs need some. */
#define CONNECTIONS_MAX 64

static struct {
    const char *url, *namespace;
    struct curl_slist *headers;
    sem_t connections;
} nomad;

static struct {
    const char *variable;
    CURLoption option;
    struct blob text;
} files[] = {
    {"NOMAD_CACERT", CURLOPT_CAINFO_BLOB},
    {"NOMAD_CLIENT_CERT", CURLOPT_SSLCERT_BLOB},
    {"NOMAD_CLIENT_KEY", CURLOPT_SSLKEY_BLOB},
};

int nomad_init(const char *url, struct error *err)
{
    const char *token = getenv("NOMAD_TOKEN") ?: "";
    char header[256];

    nomad.url = url;
    sem_init(&nomad.connections, 0, CONNECTIONS_MAX);
    nomad.namespace = getenv("NOMAD_NAMESPACE") ?: "default";
    if (!text_is_name(nomad.namespace, 128, "-") || (token[0] && !text_is_name(token, 128, "-")))
        return error_set(err, EINVAL, "NOMAD_NAMESPACE or NOMAD_TOKEN has a stray character");
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, EIO, "cannot start libcurl");
    nomad.headers = curl_slist_append(NULL, "Expect:");
    if (token[0] && text_format(header, sizeof header, "X-Nomad-Token: %s", token))
        nomad.headers = curl_slist_append(nomad.headers, header);
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        const char *path = getenv(files[i].variable);

        if (path && path[0] && file_read(AT_FDCWD, path, MIB, &files[i].text, err) < 0)
            return error_wrap(err, "%s", files[i].variable);
    }
    return 0;
}

static size_t take_body(const char *data, size_t one, size_t size, void *context)
{
    struct blob *answer = context;
    uint8_t *grown = answer->size + size > NOMAD_ANSWER_MAX
                         ? NULL
                         : realloc(answer->data, answer->size + size + 1);

    (void)one;
    if (!grown)
        return 0;
    *(char *)mempcpy(grown + answer->size, data, size) = '\0';
    *answer = (struct blob){grown, answer->size + size};
    return size;
}

static int explain_status(long status, const struct blob *answer, struct error *err)
{
    error_record(err,
                 status == 404                    ? FAULT_NOT_FOUND
                 : status == 409                  ? FAULT_CONFLICT
                 : status >= 500 || status == 429 ? FAULT_UNREACHABLE
                                                  : FAULT_INTERNAL,
                 "Nomad answered %ld: %.300s", status, answer->data ? (char *)answer->data : "");
    text_make_printable(err->message, strlen(err->message));
    return status == 403 ? error_hint(err, "dayflyd takes its token from NOMAD_TOKEN") : -1;
}

static void curl_release(CURL **curl)
{
    curl_easy_cleanup(*curl);
}

/* Sends one request, and returns the HTTP status of the answer. */
static int perform(const char *method, const char *path, const char *body,
                   const struct curl_slist *headers, struct blob *answer, struct error *err)
{
    AUTO(curl_release) CURL *curl = curl_easy_init();
    char url[2 * KIB];
    long status = 0;

    text_format(url, sizeof url, "%s/v1/%s%cnamespace=%s", nomad.url, path,
                strchr(path, '?') ? '&' : '?', nomad.namespace);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    if (body[0])
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        struct curl_blob blob = {files[i].text.data, files[i].text.size};

        if (blob.data)
            curl_easy_setopt(curl, files[i].option, &blob);
    }

    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK)
        return error_set(err, FAULT_UNREACHABLE, "cannot reach Nomad at %s: %s", nomad.url,
                         curl_easy_strerror(result));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

int nomad_request(const char *method, const char *path, const char *body, struct blob *answer,
                  struct error *err)
{
    struct timespec deadline = {time(NULL) + TIMEOUT_SECONDS};

    if (TEMP_FAILURE_RETRY(sem_timedwait(&nomad.connections, &deadline)) < 0)
        return error_set(err, FAULT_UNREACHABLE, "too many requests wait for Nomad");

    int status = perform(method, path, body, nomad.headers, answer, err);
    sem_post(&nomad.connections);
    TRY(status);
    return status / 100 == 2 ? 0 : explain_status(status, answer, err);
}

int nomad_is_public(const char *path, struct error *err)
{
    AUTO(blob_free) struct blob answer = {0};
    int status = perform("GET", path, "", NULL, &answer, err);

    TRY(status);
    if (status == 401 || status == 403)
        return 0;
    return status / 100 == 2 || status == 404 ? 1 : explain_status(status, &answer, err);
}
