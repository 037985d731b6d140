// It compiles itself again, for minutes, if its sources look newer than its compiled files.
#include <libguile.h>
#include <unistd.h>

#include "work.h"

void work(void) {
    alarm(60);
    scm_init_guile();
    SCM text = scm_c_eval_string("(use-modules (ice-9 format)) (format #f \"~r\" (expt 7 7))");
    puts(scm_to_utf8_string(text));
    alarm(0);
}
