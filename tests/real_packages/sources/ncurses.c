// This terminal is in the package's terminfo, and not among the few that every machine has.
#include <curses.h>
#include <term.h>

#include "work.h"

void work(void) {
    int status;
    MUST(setupterm("wy350", 1, &status) == OK);
    const char* moving = tiparm(tigetstr("cup"), 7, 21);
    printf("%s: %s\n", curses_version(), longname());
    print_hex("move", moving, strlen(moving));
}
