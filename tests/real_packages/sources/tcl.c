// Its start-up script, its encodings and its clock are files.
#include <tcl.h>

#include "work.h"

void work(void) {
    Tcl_FindExecutable(NULL);
    Tcl_Interp* tcl = Tcl_CreateInterp();
    MUST(Tcl_Init(tcl) == TCL_OK);
    MUST(Tcl_Eval(tcl,
                  "list [info patchlevel] [clock format 1000000000 -gmt 1 -locale de -format "
                  "{%A %B}] [binary encode hex [encoding convertto koi8-r \\u0436\\u0443]]") ==
         TCL_OK);
    puts(Tcl_GetStringResult(tcl));
}
