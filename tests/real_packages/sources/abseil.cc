// Some ninety libraries. Flags have a registry, and a table's hash has a seed that all must share.
#include <absl/container/flat_hash_map.h>
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/reflection.h>
#include <absl/strings/str_format.h>
#include <absl/time/time.h>

#include "work.h"

ABSL_FLAG(absl::Duration, patience, absl::Seconds(1), "how long to wait");

void work() {
    char name[] = "work", flag[] = "--patience=1h30m", *words[] = {name, flag};
    absl::ParseCommandLine(2, words);
    // The library fills this table, and this code searches it.
    auto flags = absl::GetAllFlags();
    MUST(flags.contains("patience") && flags.contains("flagfile"));
    absl::PrintF("%s is %d seconds\n", flags["patience"]->CurrentValue(),
                 absl::ToInt64Seconds(absl::GetFlag(FLAGS_patience)));
}
