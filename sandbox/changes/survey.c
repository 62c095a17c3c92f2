#include "sandbox/changes/survey.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

static unsigned rank(char byte)
{
    return byte == '/' ? 1 : byte ? (uint8_t)byte + 1U : 0;
}

int survey_compare_paths(const char *one, const char *other)
{
    for (; *one && *one == *other; other++)
        one++;
    return (int)rank(*one) - (int)rank(*other);
}

bool survey_is_within(const char *path, const char *top)
{
    const char *rest = text_after(path, top);

    return rest && (!rest[0] || rest[0] == '/' || !top[1]);
}

/* True for an absolute path with no empty part, "." or "..". */
static bool is_plain(const char *path)
{
    if (strcmp(path, "/") == 0)
        return true;
    do {
        size_t length = path[0] == '/' ? strcspn(++path, "/") : 0;

        if (length <= 2 && strspn(path, ".") >= length)
            return false;
        path += length;
    } while (path[0]);
    return true;
}

static int receive_path(struct guest_request *request, const char *given, char path[PATH_MAX])
{
    struct frame frame;

    TRY(guest_request_start(request, FRAME_RESOLVE, given));
    TRY(channel_expect(&request->channel, FRAME_DATA, &frame, request->err));

    const char *text = frame_text(&frame, PATH_MAX - 1, request->err);
    if (!text || !is_plain(text))
        return error_set(request->err, EPROTO, "the guest answered with no path");
    text_copy(path, PATH_MAX, text);
    return 0;
}

int survey_resolve(dayfly_sandbox *sandbox, const char *given, char path[PATH_MAX])
{
    REQUEST(request, sandbox, SURVEY_FEATURE);

    return guest_request_finish(&request, receive_path(&request, given, path));
}

int survey_open(struct survey *survey, dayfly_sandbox *sandbox, const char *top)
{
    *survey = (struct survey){{sandbox, CHANNEL_INIT, last_error(), SURVEY_FEATURE}, top};
    return guest_request_start(&survey->request, FRAME_SURVEY, top) < 0
               ? guest_request_fail(&survey->request)
               : 0;
}

void survey_close(struct survey *survey)
{
    if (survey->request.sandbox)
        guest_request_close(&survey->request);
}

static const char *take_string(struct frame *batch)
{
    const char *text = (const char *)batch->data;
    size_t length = strnlen(text, batch->size);

    if (length == batch->size || length >= PATH_MAX)
        return NULL;
    batch->data += length + 1;
    batch->size -= (uint32_t)length + 1;
    return text;
}

static bool has_type(uint32_t mode)
{
    return mode <= (S_IFMT | ALLPERMS) &&
           (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ||
            S_ISCHR(mode) || S_ISBLK(mode));
}

static int take_file(struct survey *survey, struct error *err)
{
    TRY(frame_take(&survey->batch, &survey->facts, sizeof survey->facts, err));

    const char *path = take_string(&survey->batch);
    survey->target = path ? take_string(&survey->batch) : NULL;
    if (!survey->target || !is_plain(path) || !survey_is_within(path, survey->top) ||
        survey_compare_paths(survey->path, path) >= 0 || !has_type(survey->facts.mode) ||
        survey->facts.size > INT64_MAX)
        return error_set(err, EPROTO, "the guest's list of files is malformed");
    if (++survey->count > SURVEY_FILES_MAX)
        return error_set(err, EFBIG, "a diff compares at most %" PRIu64 " files", SURVEY_FILES_MAX);
    stpcpy(survey->path, path);
    return 0;
}

static int advance(struct survey *survey, struct error *err)
{
    if (survey->batch.size == 0) {
        TRY(channel_receive(&survey->request.channel, &survey->batch, err));
        if (survey->batch.type == FRAME_DONE) {
            survey->path[0] = '\0';
            return 0;
        }
        if (survey->batch.type != FRAME_FILES)
            return frame_refuse(&survey->batch, err);
    }
    return take_file(survey, err);
}

int survey_next(struct survey *survey)
{
    return advance(survey, survey->request.err) < 0 ? guest_request_fail(&survey->request) : 0;
}
