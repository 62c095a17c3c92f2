#include "service/wire/fault.h"

#include <errno.h>

#include "base/utf8.h"

#define OF(fault) ((fault)-FAULT_INVALID)

static const struct {
    const char *name;
    int status;
} faults[OF(FAULT_END)] = {
    [OF(FAULT_INVALID)] = {"invalid_request", 400},
    [OF(FAULT_UNAUTHORIZED)] = {"unauthorized", 401},
    [OF(FAULT_FORBIDDEN)] = {"forbidden", 403},
    [OF(FAULT_NOT_FOUND)] = {"not_found", 404},
    [OF(FAULT_METHOD)] = {"method_not_allowed", 405},
    [OF(FAULT_TOO_SLOW)] = {"too_slow", 408},
    [OF(FAULT_CONFLICT)] = {"conflict", 409},
    [OF(FAULT_TOO_LARGE)] = {"too_large", 413},
    [OF(FAULT_QUOTA)] = {"quota_exceeded", 429},
    [OF(FAULT_INTERNAL)] = {"internal", 500},
    [OF(FAULT_UNSUPPORTED)] = {"unsupported", 501},
    [OF(FAULT_GUEST)] = {"guest_failed", 502},
    [OF(FAULT_HOST_FULL)] = {"host_full", 503},
    [OF(FAULT_NOT_READY)] = {"template_not_ready", 503},
    [OF(FAULT_LOST)] = {"lost", 410},
    [OF(FAULT_STORE)] = {"store_failed", 502},
    [OF(FAULT_UNREACHABLE)] = {"node_unreachable", 503},
    [OF(FAULT_CUT_OFF)] = {"cut_off", 500},
};

static bool is_fault(int code)
{
    return code >= FAULT_INVALID && code < FAULT_END;
}

static int fault_index(int code)
{
    return OF(is_fault(code) ? code : FAULT_INTERNAL);
}

const char *fault_name(int code)
{
    return faults[fault_index(code)].name;
}

int fault_status(int code)
{
    return faults[fault_index(code)].status;
}

int fault_for(int code, bool in_guest)
{
    static const struct {
        int code, fault, in_guest;
    } meanings[] = {
        {EINVAL, FAULT_INVALID},
        {E2BIG, FAULT_INVALID},
        {ENAMETOOLONG, FAULT_INVALID},
        {ENOTSUP, FAULT_UNSUPPORTED},
        {ENOENT, FAULT_NOT_FOUND},
        {ESRCH, FAULT_NOT_FOUND},
        {EBUSY, FAULT_CONFLICT},
        {EEXIST, FAULT_CONFLICT},
        {EFBIG, FAULT_TOO_LARGE},
        {ETIMEDOUT, FAULT_GUEST},
        {EPROTO, FAULT_GUEST},
        {ECONNRESET, FAULT_GUEST},
        {ECONNREFUSED, FAULT_GUEST},
        {ECANCELED, FAULT_CUT_OFF},
        {EREMOTEIO, FAULT_STORE},
        {EUCLEAN, FAULT_STORE},
        {EKEYREJECTED, FAULT_STORE},
        {EDQUOT, FAULT_QUOTA, FAULT_CONFLICT},
        {EACCES, FAULT_FORBIDDEN, FAULT_CONFLICT},
        {ENOSPC, FAULT_HOST_FULL, FAULT_CONFLICT},
        {ENOMEM, FAULT_HOST_FULL, FAULT_CONFLICT},
        {EAGAIN, FAULT_HOST_FULL, FAULT_CONFLICT},
    };

    if (is_fault(code))
        return code;
    for (size_t i = 0; i < ARRAY_LEN(meanings); i++) {
        if (meanings[i].code == code)
            return in_guest && meanings[i].in_guest ? meanings[i].in_guest : meanings[i].fault;
    }
    return in_guest ? FAULT_CONFLICT : FAULT_INTERNAL;
}

json_t *fault_describe(const struct error *err)
{
    return json_pack("{so ss so*}", "error", utf8_string(err->message), "code",
                     fault_name(err->code), "hint", err->hint[0] ? utf8_string(err->hint) : NULL);
}
