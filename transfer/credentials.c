#include "transfer/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <pwd.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "base/spawn.h"
#include "base/text.h"

#define TIMEOUT_SECONDS 60
#define SHORT_TIMEOUT_SECONDS 5
#define START_SECONDS 10 /* for Python and botocore to load */
#define RETRY_SECONDS 5
#define NO_SIGN "AWS_NO_SIGN_REQUEST"
#define BOTOCORE_HINT "profiles and roles need the package python3-botocore"

static struct {
    pthread_mutex_t lock; /* guards `current`, and is never held for long */
    struct credentials current;

    pthread_mutex_t asking; /* guards the socket and `next_refresh` */
    int socket;             /* to dayfly-credentials, or -1 */
    int64_t next_refresh;

    int timeout_seconds;
    bool lacks_botocore, is_unsigned;
    bool profile_only; /* the credentials are settled, so botocore must look for none */
    char source[64];   /* botocore's name for where it first found them */
} chain = {PTHREAD_MUTEX_INITIALIZER, .asking = PTHREAD_MUTEX_INITIALIZER, .socket = -1};

struct answer {
    const char *access_key, *secret_key, *token, *source;
    struct profile profile;
};

#define IN_ANSWER(member) offsetof(struct answer, member)

static const struct field answer_fields[] = {
    {"access_key", FIELD_STRING, IN_ANSWER(access_key), .max = MESSAGE_SIZE_MAX},
    {"secret_key", FIELD_STRING, IN_ANSWER(secret_key), .max = MESSAGE_SIZE_MAX},
    {"token", FIELD_STRING, IN_ANSWER(token), .max = MESSAGE_SIZE_MAX},
    {"source", FIELD_STRING, IN_ANSWER(source), .max = KIB},
    {"region", FIELD_TEXT, IN_ANSWER(profile.region), .max = KIB},
    {"endpoint", FIELD_TEXT, IN_ANSWER(profile.endpoint), .max = KIB},
    {"ca_bundle", FIELD_TEXT, IN_ANSWER(profile.ca_bundle), .max = PATH_MAX - 1},
    {0},
};

const char *aws_variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

static bool is_token(const char *text)
{
    return text_is_name(text, CREDENTIALS_TOKEN_MAX, "._-+=/*!:");
}

/* Checks the credentials and makes them current. The key's id and the token go into HTTP headers,
 * so their characters are restricted. */
static bool adopt(const char *access_key, const char *secret_key, const char *token)
{
    struct credentials *current = &chain.current;

    if (!text_is_name(access_key, sizeof current->access_key - 1, "._-+=@:$") ||
        strlen(secret_key) >= sizeof current->secret_key || (token[0] && !is_token(token)))
        return false;
    pthread_mutex_lock(&chain.lock);
    *current = (struct credentials){0};
    text_copy(current->access_key, sizeof current->access_key, access_key);
    text_copy(current->secret_key, sizeof current->secret_key, secret_key);
    text_copy(current->token, sizeof current->token, token);
    pthread_mutex_unlock(&chain.lock);
    return true;
}

/* A failure to send is ignored, because a helper that has exited may have left a message that says
 * why. */
static json_t *ask(bool anew, struct error *err)
{
    message_send(chain.socket,
                 json_pack("{sb sb si}", "anew", anew, "profile_only", chain.profile_only,
                           "seconds", chain.timeout_seconds),
                 NULL, err);

    json_t *answer = message_receive(
        chain.socket, deadline_in_ms((uint64_t)(chain.timeout_seconds + START_SECONDS) * 1000),
        NULL, err);
    if (!answer && (err->code == ENOTCONN || err->code == ETIMEDOUT)) {
        error_record(err, EKEYREJECTED, "dayfly-credentials does not answer");
        fd_close(&chain.socket);
    }

    json_int_t pause = json_get_integer(answer, "pause");
    chain.next_refresh = deadline_in_ms((uint64_t)(pause ?: RETRY_SECONDS) * 1000);
    return answer;
}

/* An answer without credentials leaves the current ones in place. `profile` is NULL except for the
 * first answer. */
static int take_answer(json_t *message, struct profile *profile, struct error *err)
{
    struct answer answer = {"", "", "", ""};

    TRY(json_read_known(message, answer_fields, &answer, err));
    if (answer.access_key[0] && !adopt(answer.access_key, answer.secret_key, answer.token))
        return error_set(err, EKEYREJECTED, "those from %s are too long, or have a stray character",
                         answer.source);
    if (profile) {
        text_copy(chain.source, sizeof chain.source, answer.source);
        *profile = answer.profile;
    }
    return 0;
}

static int refresh(bool anew, struct error *err)
{
    AUTO_JSON *answer = ask(anew, err);

    return answer ? take_answer(answer, NULL, err) : -1;
}

/* The header of the cache file. The answer's text follows it. */
struct cached {
    int64_t next_refresh;
    size_t size;
};

static bool lock_cache(int cache, short type)
{
    return cache >= 0 && fcntl(cache, F_SETLKW, &(struct flock){.l_type = type}) == 0;
}

/* Returns the cached answer, or NULL if there is none or it is due for a refresh. */
static json_t *read_cache(int cache)
{
    char text[MESSAGE_SIZE_MAX];
    struct cached cached;
    bool found = lock_cache(cache, F_RDLCK) && io_pread(cache, &cached, sizeof cached, 0) == 0 &&
                 clock_now() < cached.next_refresh && cached.size <= sizeof text &&
                 io_pread(cache, text, cached.size, sizeof cached) == 0;

    lock_cache(cache, F_UNLCK);
    if (!found)
        return NULL;
    chain.next_refresh = cached.next_refresh;
    return json_parse(text, cached.size, &(struct error){0});
}

static void write_cache(int cache, json_t *answer)
{
    char text[MESSAGE_SIZE_MAX];
    struct cached cached = {chain.next_refresh,
                            json_dumpb(answer, text, sizeof text, JSON_COMPACT)};

    if (cached.size <= sizeof text && lock_cache(cache, F_WRLCK) &&
        io_pwrite(cache, text, cached.size, sizeof cached) == 0)
        io_pwrite(cache, &cached, sizeof cached, 0);
    lock_cache(cache, F_UNLCK);
}

static int find_first(struct profile *profile, int cache, struct error *err)
{
    AUTO_JSON *answer = read_cache(cache);

    if (answer)
        return take_answer(answer, profile, err);
    if (!(answer = ask(true, err)))
        return -1;
    TRY(take_answer(answer, profile, err));
    write_cache(cache, answer);
    return 0;
}

/* Starts dayfly-credentials, which exits when its socket is closed. */
static int start_helper(struct error *err)
{
    char own[PATH_MAX] = "", path[PATH_MAX];
    int ends[2];

    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0)
        return error_errno(err, "cannot find dayfly-credentials");
    text_format(path, sizeof path, "%s/dayfly-credentials", dirname(own));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");
    chain.socket = ends[0];

    pid_t pid = spawn_start(&(struct spawn){(char *[]){path, NULL}, environ, -1, ends[1]}, err);
    close(ends[1]);
    if (pid < 0 && err->code == ENOENT)
        err->code = ENOPKG; /* the host has no Python */
    return pid < 0 ? -1 : 0;
}

static bool names_a_source(void)
{
    static const char *const variables[] = {
        "AWS_PROFILE",
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    };

    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        if (aws_variable(variables[i]))
            return true;
    }
    return false;
}

/* A public bucket needs no credentials, and so no botocore. */
static int open_chain(struct profile *profile, int cache, struct error *err)
{
    bool failed = start_helper(err) < 0 || find_first(profile, cache, err) < 0;

    if (!chain.current.access_key[0])
        fd_close(&chain.socket);
    chain.lacks_botocore = failed && err->code == ENOPKG;
    if (!failed || (chain.lacks_botocore && !names_a_source()))
        return 0;
    if (chain.lacks_botocore)
        error_record(err, ENOPKG, BOTOCORE_HINT);
    err->code = EKEYREJECTED;
    error_record_hint(err, "mend the profile or log in again; for a public bucket, set " NO_SIGN
                           "=true");
    return error_wrap(err, "cannot get AWS credentials");
}

static bool may_have_config_file(void)
{
    const char *home = aws_variable("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    char path[PATH_MAX];

    text_format(path, sizeof path, "%s/.aws/config", user ? user->pw_dir : home ?: "");
    return aws_variable("AWS_CONFIG_FILE") || access(path, F_OK) == 0;
}

/* Unless a variable names the endpoint, the profile may name it. So a profile that cannot be read
 * is an error, or else requests meant for that endpoint would go to Amazon. */
static int read_profile_only(struct profile *profile, int cache, struct error *err)
{
    if (aws_variable("AWS_ENDPOINT_URL_S3") || aws_variable("AWS_ENDPOINT_URL") ||
        !may_have_config_file())
        return 0;
    chain.profile_only = true;

    bool failed = start_helper(err) < 0 || find_first(profile, cache, err) < 0;
    fd_close(&chain.socket);
    if (!failed || err->code == ENOPKG)
        return 0;
    err->code = EINVAL;
    error_record_hint(err, "mend the profile, or set AWS_CONFIG_FILE=/dev/null and no AWS_PROFILE");
    return error_wrap(err, "cannot read the AWS profile");
}

static int read_no_sign(struct error *err)
{
    const char *value = aws_variable(NO_SIGN) ?: "false";

    chain.is_unsigned = strcasecmp(value, "true") == 0 || strcasecmp(value, "yes") == 0;
    if (!chain.is_unsigned && strcasecmp(value, "false") != 0 && strcasecmp(value, "no") != 0)
        return error_set(err, EINVAL, NO_SIGN " must be true or false");
    return 0;
}

int credentials_open(struct profile *profile, bool fails_fast, int cache, struct error *err)
{
    AUTO_CLOSE int owned = cache;
    const char *access_key = aws_variable("AWS_ACCESS_KEY_ID");
    const char *secret_key = aws_variable("AWS_SECRET_ACCESS_KEY");
    const char *token = aws_variable("AWS_SESSION_TOKEN") ?: "";

    *profile = (struct profile){0};
    chain.timeout_seconds = fails_fast ? SHORT_TIMEOUT_SECONDS : TIMEOUT_SECONDS;
    TRY(read_no_sign(err));
    if (chain.is_unsigned)
        return read_profile_only(profile, owned, err);
    if (token[0] && !is_token(token))
        return error_set(err, EINVAL, "AWS_SESSION_TOKEN is too long, or has a stray character");
    if (!access_key && !secret_key)
        return open_chain(profile, owned, err);
    if (!access_key || !secret_key)
        return error_set(err, EINVAL, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together");
    if (!adopt(access_key, secret_key, token))
        return error_set(
            err, EINVAL,
            "AWS_ACCESS_KEY_ID or AWS_SECRET_ACCESS_KEY is too long, or has a stray character");
    return read_profile_only(profile, owned, err);
}

static bool is_current(const struct credentials *credentials)
{
    pthread_mutex_lock(&chain.lock);

    bool same = memcmp(credentials, &chain.current, sizeof *credentials) == 0;
    pthread_mutex_unlock(&chain.lock);
    return same;
}

/* Credentials are refreshed well before they expire. So the other threads keep using the old ones
 * during a refresh, and all threads do after a refresh that fails. */
void credentials_get(struct credentials *credentials)
{
    struct error ignored;

    if (pthread_mutex_trylock(&chain.asking) == 0) {
        if (chain.socket >= 0 && clock_now() >= chain.next_refresh)
            refresh(false, &ignored);
        pthread_mutex_unlock(&chain.asking);
    }
    pthread_mutex_lock(&chain.lock);
    *credentials = chain.current;
    pthread_mutex_unlock(&chain.lock);
}

int credentials_replace(const struct credentials *refused, struct error *err)
{
    pthread_mutex_lock(&chain.asking);

    int result = chain.socket >= 0 && is_current(refused) ? refresh(true, err) : 0;
    pthread_mutex_unlock(&chain.asking);
    if (result < 0)
        return error_wrap(err, "cannot refresh the AWS credentials");
    return !is_current(refused);
}

void credentials_hint(struct error *err)
{
    if (chain.is_unsigned)
        error_record_hint(err, "the request was not signed, since " NO_SIGN " is set");
    else if (chain.source[0])
        error_record_hint(
            err, "check the credentials from %s, and what they may do, s3:ListBucket included",
            chain.source);
    else if (aws_variable("AWS_ACCESS_KEY_ID"))
        error_record_hint(err, "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they "
                               "may do, s3:ListBucket included");
    else
        error_record_hint(err,
                          "check AWS_ACCESS_KEY_ID or AWS_PROFILE, as no credentials were found; "
                          "sudo drops them unless it is given -E%s",
                          chain.lacks_botocore ? "; " BOTOCORE_HINT : "");
}
