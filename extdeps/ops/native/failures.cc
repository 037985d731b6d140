// Failures and logs.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "call.h"

namespace extdeps {
namespace {

using LogFunction = decltype(ExtdepsHost::log);
LogFunction latest_log_function = nullptr;

// The threads of an OpenMP region cannot tell which call they work for. Failing every call that
// was running is safe, where guessing one is not.
struct {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    unsigned count = 0;
    ExtdepsStatus status = EXTDEPS_OK;
    char text[1024] = {};
} late_failure;

}  // namespace

void fail(ExtdepsStatus status, const char* text) { throw StepFailure(status, text); }

void fail_later(ExtdepsStatus status, const char* text) {
    pthread_mutex_lock(&late_failure.mutex);
    late_failure.status = status;
    snprintf(late_failure.text, sizeof late_failure.text, "%s", text);
    __atomic_fetch_add(&late_failure.count, 1, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&late_failure.mutex);
}

unsigned late_failure_count() { return __atomic_load_n(&late_failure.count, __ATOMIC_ACQUIRE); }

void raise_late_failure() {
    char text[sizeof late_failure.text];
    pthread_mutex_lock(&late_failure.mutex);
    ExtdepsStatus status = late_failure.status;
    memcpy(text, late_failure.text, sizeof text);
    pthread_mutex_unlock(&late_failure.mutex);
    fail(status, text);
}

Text locate(const char* text, const char* file, int line, const char* check) {
    Text located(text);
    if (!file) return located;
    const char* slash = strrchr(file, '/');
    located << (*text ? " (" : "") << (slash ? slash + 1 : file) << ':' << line;
    if (*check) located << ": check failed: " << check;
    located << (*text ? ")" : "");
    return located;
}

void remember_log_function(const ExtdepsHost& host) {
    __atomic_store_n(&latest_log_function, host.log, __ATOMIC_RELAXED);
}

void log(int level, const char* text) {
    ExtdepsCall* call = current_call_or_null();
    LogFunction function =
        call ? call->host.log : __atomic_load_n(&latest_log_function, __ATOMIC_RELAXED);
    if (function) {
        function(call ? call->host.context : nullptr, level, text);
    } else if (level >= 30) {
        fprintf(stderr, "%s\n", text);
    }
}

}  // namespace extdeps
