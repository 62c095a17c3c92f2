#include "guest/probe/vectors.h"

/* clang-format off */
#define EIGHT "0,1,2,3,4,5,6,7"
#define SIXTEEN EIGHT ",8,9,10,11,12,13,14,15"
#define THIRTY_TWO SIXTEEN ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

#define EACH(numbers, instruction) ".irp n," numbers "\n" instruction "\n.endr\n"
#define LOAD(numbers, move, name) EACH(numbers, move " \\n*64(%0), %%" name "\\n")
#define STORE(numbers, move, name) EACH(numbers, move " %%" name "\\n, \\n*64(%1)")
#define LOAD_MASKS EACH(EIGHT, "kmovw 2048+\\n*2(%0), %%k\\n")
#define STORE_MASKS EACH(EIGHT, "kmovw %%k\\n, 2048+\\n*2(%1)")

/* The assembly lists no vector registers as clobbered. They are all caller-saved, and the compiler
 * cannot see into these indirect calls. */
#define HOLDER(function, load, store)                                                       \
    static void function(const struct registers *in, struct registers *out,                 \
                         atomic_uint *flag, unsigned value)                                 \
    {                                                                                       \
        __asm__ volatile(load "1: cmp (%2), %3\n je 1b\n" store                             \
                         : : "r"(in), "r"(out), "r"(flag), "r"(value) : "memory", "cc");    \
    }

HOLDER(hold_sse, LOAD(SIXTEEN, "movdqu", "xmm"), STORE(SIXTEEN, "movdqu", "xmm"))
HOLDER(hold_avx, LOAD(SIXTEEN, "vmovdqu", "ymm"), STORE(SIXTEEN, "vmovdqu", "ymm"))
HOLDER(hold_avx512, LOAD(THIRTY_TWO, "vmovdqu64", "zmm") LOAD_MASKS,
       STORE(THIRTY_TWO, "vmovdqu64", "zmm") STORE_MASKS)
/* clang-format on */

struct vector_kind vectors_widest(void)
{
    if (__builtin_cpu_supports("avx512f"))
        return (struct vector_kind){"AVX-512", hold_avx512};
    if (__builtin_cpu_supports("avx"))
        return (struct vector_kind){"AVX", hold_avx};
    return (struct vector_kind){"SSE", hold_sse};
}
