// One library adds its functions to another's registry.
#include <arrow/builder.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/exec.h>
#include <arrow/compute/initialize.h>

#include "work.h"

void work() {
    MUST(arrow::compute::Initialize().ok());
    arrow::StringBuilder builder;
    MUST(builder.AppendValues({"pear", "écru", "fig", "pear", "apple"}).ok());
    arrow::Datum words = builder.Finish().ValueOrDie();
    for (const char* function : {"utf8_upper", "unique", "array_sort_indices"}) {
        words = arrow::compute::CallFunction(function, {words}).ValueOrDie();
        puts(words.make_array()->ToString().c_str());
    }
}
