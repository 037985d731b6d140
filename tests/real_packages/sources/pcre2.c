// Of its libraries, the 32-bit one is not the one that is named like the package.
#define PCRE2_CODE_UNIT_WIDTH 32
#include <pcre2.h>

#include "work.h"

void work(void) {
    int error;
    PCRE2_SIZE offset, size = 100;
    pcre2_code* pattern = pcre2_compile((PCRE2_SPTR)U"\\((?:[^()]|(?R))*\\)", PCRE2_ZERO_TERMINATED,
                                        PCRE2_UTF, &error, &offset, NULL);
    MUST(pattern && pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE) == 0);
    PCRE2_UCHAR result[100];
    MUST(pcre2_substitute(pattern, (PCRE2_SPTR)U"f(a(b)) + g((c) and h(d)", PCRE2_ZERO_TERMINATED,
                          0, PCRE2_SUBSTITUTE_GLOBAL, NULL, NULL, (PCRE2_SPTR)U"<$0>",
                          PCRE2_ZERO_TERMINATED, result, &size) > 0);
    printf("%ls\n", (const wchar_t*)result);
}
