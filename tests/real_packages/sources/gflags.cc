// This code's flags join the library's registry.
#include <gflags/gflags.h>

#include "work.h"

DEFINE_int32(boxes, 1, "how many");
DEFINE_string(colour, "red", "of each box");

void work() {
    write_file("flags", "--boxes=12\n--colour=green\n");
    MUST(!gflags::SetCommandLineOption("flagfile", "flags").empty() && FLAGS_boxes == 12);
    std::vector<gflags::CommandLineFlagInfo> flags;
    gflags::GetAllFlags(&flags);
    printf("%zu flags: %d boxes in %s\n", flags.size(), FLAGS_boxes, FLAGS_colour.c_str());
}
