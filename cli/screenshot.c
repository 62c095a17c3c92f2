#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"

#define GUEST_COMMAND "dayfly-screenshot"
#define DEFAULT_TIMEOUT_MS 60000
#define SIDE_MAX 16384
#define FILE_MAX (256 * MIB)
#define EXIT_NOT_RENDERED 1
#define EXIT_NOT_FOUND 127

static const struct format {
    const char *ending, *setting, *magic;
} formats[] = {
    {".png", "format=png", "\x89PNG\r\n\x1a\n"},
    {".pdf", "format=pdf", "%PDF-"},
};

/* The output of the guest's command. The guest controls all of it, so none of it is trusted. */
static struct {
    char *file;
    size_t size, room;
    bool too_large;
    char error_text[400];
} rendering;

static const char *output;
static uint64_t timeout_ms = DEFAULT_TIMEOUT_MS, width, height;
static bool full_page;

static const struct format *find_format(const char *path)
{
    const char *ending = strrchr(path, '.');

    for (size_t i = 0; ending && i < ARRAY_LEN(formats); i++) {
        if (strcasecmp(ending, formats[i].ending) == 0)
            return &formats[i];
    }
    return NULL;
}

static int take_file(void *context, const void *data, size_t size)
{
    (void)context;
    if (size > FILE_MAX - rendering.size) {
        rendering.too_large = true;
        return EFBIG;
    }
    if (size > rendering.room - rendering.size) {
        size_t room = 2 * (rendering.size + size);
        char *grown = realloc(rendering.file, room);

        if (!grown)
            return ENOMEM;
        rendering.file = grown;
        rendering.room = room;
    }
    memcpy(rendering.file + rendering.size, data, size);
    rendering.size += size;
    return 0;
}

static int take_error_text(void *context, const void *data, size_t size)
{
    (void)context;
    text_append(rendering.error_text, sizeof rendering.error_text, "%.*s", (int)size,
                (const char *)data);
    return 0;
}

/* Runs the browser in the guest. The URL is passed as one argument, so no shell interprets it. */
static int render(dayfly_sandbox *sandbox, const char *url, const struct format *format,
                  struct dayfly_exec_result *result)
{
    AUTO_FREE char *address = NULL;
    char sides[2][32];
    size_t count = 4;

    if (asprintf(&address, "url=%s", url) < 0)
        abort();
    const char *argv[7] = {GUEST_COMMAND, address, format->setting,
                           full_page ? "full-page=yes" : "full-page=no"};
    if (width && text_format(sides[0], sizeof sides[0], "width=%" PRIu64, width))
        argv[count++] = sides[0];
    if (height && text_format(sides[1], sizeof sides[1], "height=%" PRIu64, height))
        argv[count++] = sides[1];

    struct dayfly_exec_options command = {
        sizeof command,
        .argv = argv,
        .cwd = "/",
        .user = "0",
        .timeout_ms = timeout_ms,
        .on_stdout = take_file,
        .on_stderr = take_error_text,
    };
    return dayfly_exec(sandbox, &command, result);
}

static int explain(const struct dayfly_exec_result *result)
{
    char *message = rendering.error_text;
    size_t length = strcspn(message, "\n");

    if (result->timed_out) {
        log_failure(
            &((struct error){ETIMEDOUT, "the page did not load in time", "raise --timeout"}));
        return result->status;
    }
    if (result->status == EXIT_NOT_FOUND) {
        log_error("template \"%s\" has no browser", create_options.template_name);
        return EXIT_DAYFLY;
    }
    message[length] = '\0';
    text_make_printable(message, length);
    log_error("%s", length ? message : "the browser gave no picture");
    return EXIT_NOT_RENDERED;
}

/* Checks that the output file can be created, so that a bad path fails before a sandbox is made. */
static int check_writable(struct error *err)
{
    AUTO(draft_close) struct draft draft = DRAFT_INIT;

    return draft_open(&draft, AT_FDCWD, output, err);
}

/* A draft is created with mode 0600. The output gets the usual mode for the umask instead, so that
 * the user can read it even after running the command under sudo. */
static int write_output(struct error *err)
{
    AUTO(draft_close) struct draft draft = DRAFT_INIT;
    mode_t mask = umask(0);

    umask(mask);
    TRY(draft_open(&draft, AT_FDCWD, output, err));
    if (fchmod(draft.fd, 0666 & ~mask) < 0 ||
        io_write(draft.fd, rendering.file, rendering.size) < 0)
        return error_errno(err, "cannot write %s", output);
    return draft_publish(&draft, err);
}

static int shoot(const char *url, const struct format *format)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    size_t magic_size = strlen(format->magic);

    TRY(check_writable(last_error()));
    create_options.template_name = create_options.template_name ?: "browser";

    dayfly_sandbox *sandbox = create_attached();
    if (!sandbox)
        return -1;
    if (render(sandbox, url, format, &result) < 0) {
        if (!rendering.too_large)
            return -1;
        log_error("the file would be larger than %d MiB", (int)(FILE_MAX / MIB));
        return EXIT_NOT_RENDERED;
    }
    if (result.status != 0 || rendering.size < magic_size ||
        memcmp(rendering.file, format->magic, magic_size) != 0)
        return explain(&result);
    return write_output(last_error());
}

static int run(char **operands)
{
    const char *url = operands[0];
    const struct format *format = output ? find_format(output) : NULL;

    if (!format)
        return verb_refuse("--output must name a .png or a .pdf file");
    if (!text_is_web_url(url))
        return verb_refuse("the URL must start with http:// or https://");
    if (width > SIDE_MAX || height > SIDE_MAX)
        return verb_refuse("--width and --height may be up to %d", SIDE_MAX);
    return shoot(url, format);
}

const struct verb verb_screenshot = {
    "screenshot",
    "URL",
    run,
    "Render a web page to PNG or PDF in a fresh sandbox",
    "dayfly screenshot https://example.com -o page.png --allow example.com",
    "The file appears whole or not at all. The exit status is 1 if the page cannot be loaded,\n"
    "124 if it ran out of time, and 125 if Dayfly failed.",
    (const struct flag[]){
        {"output", FLAG_TEXT, &output, "FILE", "the file, ending in .png or .pdf", 'o'},
        {"width", FLAG_COUNT, &width, "N", "the viewport's width (default 1280)"},
        {"height", FLAG_COUNT, &height, "N", "the viewport's height (default 800)"},
        {"full-page", FLAG_SWITCH, &full_page, NULL, "all of the page, not only the viewport"},
        {"template", FLAG_TEXT, &create_options.template_name, "NAME",
         "the template (default browser)"},
        {"timeout", FLAG_DURATION, &timeout_ms, "S", "give up after S seconds (default 60)"},
        FLAGS_OF(egress_flags),
        {0},
    },
};
