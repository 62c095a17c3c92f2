/* Builds a key's own template in the steps that E2B's SDKs take: they ask for a build, upload the
 * files of each COPY, start the build, and then poll its log. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "service/front/e2b/dockerfile.h"
#include "service/front/e2b/handlers.h"

#define UPLOAD_SECONDS 3600
#define LOG_LINES_DEFAULT 100

/* Nothing is stored before a build starts, so its id carries the size that was asked for. It has
 * the form of a UUID, and these are the places of the size in it. */
#define ID_FORMAT "%08" PRIx64 "-%04" PRIx64 "-4000-8000-%012" PRIx64
#define ID_LENGTH 36
#define ID_CPUS 9

/* The fields of all the requests in this file. */
struct asked {
    const char *name, *image, *start, *ready, *token;
    uint64_t cpus, memory_mib, expiry, offset, limit;
    json_t *steps;
    bool is_forced;
};

#define IN_ASKED(member) offsetof(struct asked, member)

static const struct field request_fields[] = {
    {"name", FIELD_STRING, IN_ASKED(name), .max = PART_MAX - 1},
    {"alias", FIELD_STRING, IN_ASKED(name), .max = PART_MAX - 1},
    {"cpuCount", FIELD_NUMBER, IN_ASKED(cpus), false, 1, SPEC_CPUS_MAX},
    {"memoryMB", FIELD_NUMBER, IN_ASKED(memory_mib), false, SPEC_MEMORY_MIB_MIN,
     SPEC_MEMORY_MIB_MAX},
    {"tags", FIELD_LEFT_OUT, .feature = "tags for templates"},
    {"teamID", FIELD_LEFT_OUT, .feature = "teams"},
    {"maxCpuCount", FIELD_LEFT_OUT, .feature = "limit on a template's sizes"},
    {"maxMemoryMB", FIELD_LEFT_OUT, .feature = "limit on a template's sizes"},
    {"minFreeDiskMb", FIELD_LEFT_OUT, .feature = "way to size a disk by its free space"},
    {0},
};

static const struct field start_fields[] = {
    {"fromImage", FIELD_STRING, IN_ASKED(image), .max = KIB},
    {"steps", FIELD_ARRAY, IN_ASKED(steps), .max = DOCKERFILE_STEPS_MAX},
    {"startCmd", FIELD_STRING, IN_ASKED(start), .max = MIB},
    {"readyCmd", FIELD_STRING, IN_ASKED(ready), .max = MIB},
    {"force", FIELD_BOOL, IN_ASKED(is_forced)},
    {"fromTemplate", FIELD_LEFT_OUT, .feature = "build from another template; name an image"},
    {"fromImageRegistry", FIELD_LEFT_OUT, .feature = "registry login for a key's build"},
    {0},
};

static int read_own_name(struct e2b_name *name, const char *given, struct error *err)
{
    TRY(e2b_read_name(name, given, err));
    if (name->is_default || name->is_snapshot)
        return error_set(err, FAULT_INVALID, "the name \"%s\" is reserved; choose another", given);
    if (!text_is_name(name->text, HOME_NAME_MAX, "._-"))
        return error_set(err, FAULT_INVALID, "a template's name has letters, digits and \"._-\"");
    return 0;
}

int e2b_request_build(struct e2b_call *call)
{
    struct asked asked = {""};
    struct e2b_name name;

    TRY(e2b_read_message(call, request_fields, &asked));
    TRY(read_own_name(&name, asked.name, call->err));
    TRY(e2b_authenticate(call));

    uint64_t moment = (uint64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_US) % (UINT64_C(1) << 48);
    return e2b_respond(call, HTTP_STATUS_ACCEPTED,
                       json_pack("{ss so sb s[s] s[s] s[]}", "templateID", name.text, "buildID",
                                 json_sprintf(ID_FORMAT, asked.memory_mib, asked.cpus, moment),
                                 "public", false, "names", name.text, "aliases", name.text,
                                 "tags"));
}

struct subject {
    char text[3 * PART_MAX];
};

/* Returns the subject of the token for the upload that the route names. */
static struct subject subject_of(const struct e2b_call *call, uint64_t expiry)
{
    struct subject subject;

    text_format(subject.text, sizeof subject.text, "%" PRIu64 "/%s/%s", expiry, call->parts[0],
                call->parts[1]);
    return subject;
}

/* The SDKs upload without their key, so the URL has a token. */
int e2b_offer_upload(struct e2b_call *call)
{
    uint64_t expiry = clock_date() + UPLOAD_SECONDS;
    char base[BASE_URL_SIZE];
    struct e2b_name name;
    struct key key;

    TRY(read_own_name(&name, call->parts[0], call->err));
    TRY(e2b_authenticate(call));
    key_identify(&key, call->exchange->key);
    exchange_find_base(call->exchange, base);
    return e2b_respond(
        call, HTTP_STATUS_CREATED,
        json_pack(
            "{sb so}", "present", false, "url",
            json_sprintf("%s%s?expiry=%" PRIu64 "&token=%s", base, call->exchange->path, expiry,
                         token_make(&key, TOKEN_UPLOAD, subject_of(call, expiry).text).text)));
}

int e2b_upload_part(struct e2b_call *call)
{
    struct asked asked = {.token = ""};

    TRY(e2b_read_query(call,
                       FIELDS({"expiry", FIELD_NUMBER, IN_ASKED(expiry), .max = INT64_MAX},
                              {"token", FIELD_STRING, IN_ASKED(token), .max = KIB}),
                       &asked));

    struct subject subject = subject_of(call, asked.expiry);
    call->exchange->token = asked.token;
    call->id = subject.text;

    int result = e2b_begin(call, OP_STAGE_PART, json_object());
    call->id = "";
    TRY(result < 0 ? -1 : e2b_send_source(call, &call->body));

    AUTO_JSON *staged = e2b_finish(call);
    return staged ? e2b_respond_empty(call, HTTP_STATUS_OK) : -1;
}

static const char *unless_empty(const char *text)
{
    return text && text[0] ? text : NULL;
}

int e2b_start_build(struct e2b_call *call)
{
    AUTO(dockerfile_free) struct dockerfile dockerfile = {0};
    const char *id = call->parts[1];
    struct asked asked = {0};
    struct e2b_name name;

    TRY(e2b_read_message(call, start_fields, &asked));
    TRY(read_own_name(&name, call->parts[0], call->err));
    if (strlen(id) != ID_LENGTH)
        return error_set(call->err, FAULT_NOT_FOUND, "there is no such build");
    TRY(dockerfile_compose(&dockerfile, asked.image ?: "", asked.steps, call->err));

    json_t *body =
        json_pack("{ss ss ss sO ss* ss* sb}", "name", name.text, "id", id, "text", dockerfile.text,
                  "parts", dockerfile.parts, "start", unless_empty(asked.start), "ready",
                  unless_empty(asked.ready), "refresh", asked.is_forced || dockerfile.is_forced);
    if ((asked.memory_mib = strtoul(id, NULL, 16)))
        json_set_number(body, "memory_mb", asked.memory_mib);
    if ((asked.cpus = strtoul(id + ID_CPUS, NULL, 16)))
        json_set_number(body, "cpu", asked.cpus);
    TRY(e2b_begin(call, OP_START_BUILD, body));
    TRY(e2b_await(call));
    return e2b_respond_empty(call, HTTP_STATUS_ACCEPTED);
}

int e2b_read_build(struct e2b_call *call)
{
    struct asked asked = {.limit = LOG_LINES_DEFAULT};
    json_t *line;
    size_t index;

    TRY(e2b_read_query(call,
                       FIELDS({"logsOffset", FIELD_NUMBER, IN_ASKED(offset), .max = INT32_MAX},
                              {"limit", FIELD_NUMBER, IN_ASKED(limit), .max = LOG_LINES_DEFAULT}),
                       &asked));

    AUTO_JSON *log = e2b_ask(call, OP_READ_BUILD,
                             json_pack("{ss sI sI}", "id", call->parts[1], "offset",
                                       (json_int_t)asked.offset, "limit", (json_int_t)asked.limit));
    const char *error = json_get_string(log, "error");
    if (!log)
        return -1;

    json_t *entries = json_array();
    json_array_foreach (json_object_get(log, "items"), index, line)
        json_array_append_new(entries,
                              json_pack("{so sO ss}", "timestamp",
                                        e2b_time((uint64_t)json_get_integer(line, "time_ms")),
                                        "message", json_object_get(line, "line"), "level", "info"));

    /* A client may stop polling as soon as the build has ended, so it must have all the log by
     * then.
     */
    bool has_more = asked.limit > 0 && json_array_size(entries) == asked.limit;
    const char *status = !error || has_more ? "building" : error[0] ? "error" : "ready";
    return e2b_respond(call, HTTP_STATUS_OK,
                       json_pack("{ss ss ss s[] so so*}", "templateID", call->parts[0], "buildID",
                                 call->parts[1], "status", status, "logs", "logEntries", entries,
                                 "reason",
                                 unless_empty(error) ? json_pack("{ss}", "message", error) : NULL));
}
