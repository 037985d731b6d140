#include <git2.h>

#include "work.h"

void work(void) {
    git_libgit2_init();
    git_repository* repository;
    git_treebuilder* tree;
    git_oid blob, root;
    MUST(git_repository_init(&repository, "notes.git", 1) == 0);
    MUST(git_blob_create_from_buffer(&blob, repository, "some text\n", 10) == 0);
    MUST(git_treebuilder_new(&tree, repository, NULL) == 0);
    MUST(git_treebuilder_insert(NULL, tree, "note", &blob, GIT_FILEMODE_BLOB) == 0);
    MUST(git_treebuilder_write(&root, tree) == 0);
    printf("tree %s\n", git_oid_tostr_s(&root));
}
