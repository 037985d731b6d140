// The narrow library takes each byte of a letter for a character.
#include <curses.h>
#include <locale.h>

#include "work.h"

void work(void) {
    MUST(setlocale(LC_ALL, "C.UTF-8") && newterm("xterm", fopen("/dev/null", "w"), stdin));
    addstr("h\xc3\xa9");
    int first = getcurx(stdscr);
    addwstr(L"\u00e9");
    printf("the cursor is in column %d, and then %d\n", first, getcurx(stdscr));
    endwin();
}
