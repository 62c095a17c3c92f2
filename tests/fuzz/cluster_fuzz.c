/* What the broker reads as root from the sidecar: Nomad's answers, and those of other nodes. The
 * input's first byte chooses a question, and each line after it answers one request. */
#include <errno.h>

#include "base/text.h"
#include "service/nomad/jobs.h"
#include "service/nomad/peers.h"
#include "tests/fuzz/fuzz.h"

#define NODES "[{'ID':'b','Name':'b','Address':'10.0.0.2','Status':'ready'}]\n"
#define PLACED "[{'NodeID':'b','JobID':'dayfly-1','CreateIndex':2,'ClientStatus':'failed'}]\n"
#define PATTERN "{'Meta':{'mhz_per_vcpu':'5'},'TaskGroups':[{'Tasks':[{'Resources':{}}]}]}\n"

static struct input answers;
static struct link far_end = LINK_INIT;

int skip_sleep(useconds_t pause) __asm__("__wrap_usleep");
int answer_from_input(struct link *link, json_t *request, uint64_t timeout_ms,
                      struct error *err) __asm__("__wrap_sidecar_ask");

int skip_sleep(useconds_t pause)
{
    (void)pause;
    return 0;
}

/* A line that starts with "!" is a fault. */
int answer_from_input(struct link *link, json_t *request, uint64_t timeout_ms, struct error *err)
{
    AUTO_JSON *owned = request;
    const uint8_t *end = answers.size ? memchr(answers.data, '\n', answers.size) : NULL;
    int ends[2];

    (void)timeout_ms;
    if (!end)
        return error_set(err, EIO, "there are no more answers");

    bool is_fault = answers.data[0] == '!';
    input_take(&answers, is_fault);

    struct input line = input_take(&answers, (size_t)(end - answers.data) + 1);
    link_close(link);
    link_close(&far_end);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    link->fd = ends[0];
    far_end.fd = ends[1];
    if (strcmp(nomad_text(owned, "op"), "peer") == 0)
        TRY(link_send(&far_end, LINK_ACCEPT, NULL, 0, err));
    TRY(link_send(&far_end, is_fault ? LINK_FAULT : LINK_END, line.data, MIN(line.size, 16 * KIB),
                  err));
    return shutdown(far_end.fd, SHUT_WR);
}

/* A node's fields must be safe to use in a request path, an address and a log. */
static int check_node(void *context, const struct node *node, json_t *result)
{
    (void)context, (void)result;
    MUST(text_is_name(node->id, sizeof node->id, "-"));
    MUST(text_is_name(node->address, sizeof node->address, ".:-"));
    MUST(!strchr(node->name, '\033'));
    return 0;
}

static void place(void)
{
    struct allocation allocation = {{"1"}};

    if (jobs_place(&(struct job_request){"a", {"base", 1, 128, 64}, HERE_IF_ROOM}, &allocation,
                   1) == 0)
        check_node(NULL, &allocation.node, NULL);
}

static void trace_all(void)
{
    AUTO_JSON *jobs = jobs_on_node(&(struct node){"b"});
    struct job_status status;
    const char *job;
    json_t *unused;

    json_object_foreach (jobs, job, unused) {
        MUST(!strpbrk(job, "/?#% "));
        MUST(job_read_status(job, &status) < 0 || status.node_id[0]);
    }
}

static void ask_peers(void)
{
    struct call call = {.link = LINK_INIT, .peer = ""};

    peers_ask(&call, OP_USAGE, json_object(), check_node, NULL);
}

void fuzz_start(void)
{
    fuzz_seed_text("0" PATTERN "{'EvalID':'e'}\n" NODES
                   "[]\n{'FailedTGAllocs':{'a':{'DimensionExhausted':{'cpu':1}}}}\n" PLACED);
    fuzz_seed_text("1" PLACED "{'Meta':{'id':'1','owner':'a','cpus':'1'},'SubmitTime':1}\n" PLACED);
    fuzz_seed_text("2" NODES "{'owned':1}\n");
    fuzz_seed_text("2" NODES "!{'code':'not_found','error':'a','hint':'b'}\n");
}

void fuzz_one(struct input input)
{
    static void (*const questions[])(void) = {place, trace_all, ask_peers};
    uint64_t choice = input_number(&input, 1) % ARRAY_LEN(questions);

    answers = input;
    questions[choice]();
}
