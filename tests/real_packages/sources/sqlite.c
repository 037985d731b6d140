// Python has loaded another SQLite.
#include <sqlite3.h>

#include "work.h"

static int show(void* unused, int count, char** values, char** names) {
    printf("%s: %s\n", values[0], values[1]);
    return 0;
}

void work(void) {
    sqlite3* base;
    MUST(sqlite3_open(":memory:", &base) == SQLITE_OK);
    MUST(sqlite3_exec(base,
                      "create virtual table notes using fts5(text, tokenize=porter);"
                      "insert into notes values ('the dogs were running'), ('a cat sleeps');"
                      "select sqlite_version(), highlight(notes, 0, '[', ']') from notes('run')",
                      show, NULL, NULL) == SQLITE_OK);
}
