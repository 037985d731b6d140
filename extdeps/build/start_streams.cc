// Since GCC 13, <iostream> counts on libstdc++ to start std::cout, which an older one does not do.
#include <ios>

namespace std {
__attribute__((visibility("hidden"))) void ios_base_library_init() {}
}  // namespace std

// Before the constructors of the code that it is linked with.
static std::ios_base::Init streams __attribute__((init_priority(101)));
