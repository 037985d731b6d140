// The library and this code share one registry, but only if the .pc file's -D flags are given.
#include <spdlog/cfg/helpers.h>
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <sstream>

#include "work.h"

void work() {
    static std::ostringstream text;
    auto sink = std::make_shared<spdlog::sinks::ostream_sink_mt>(text);
    spdlog::register_logger(std::make_shared<spdlog::logger>("shop", sink));
    spdlog::set_pattern("%n %l: %v");
    spdlog::cfg::helpers::load_levels("shop=debug");
    spdlog::get("shop")->debug("{:>6.2f} for {:#x} items", 3.14159, 255);
    spdlog::get("shop")->trace("too fine to show");
    spdlog::set_default_logger(spdlog::get("shop"));
    spdlog::warn("through the {} logger", "default");
    MUST(text.str().find("items") != std::string::npos);
    printf("%s", text.str().c_str());
#ifdef SPDLOG_COMPILED_LIB
    puts("by the compiled library");
#endif
}
