// The library throws, and this code catches.
#include <yaml-cpp/yaml.h>

#include "work.h"

void work() {
    YAML::Node tree = YAML::Load("base: &b {size: 4}\ncopy: *b\nlist: [1, 2]");
    tree["list"].push_back(tree["copy"]["size"].as<int>() * 10);
    puts(YAML::Dump(tree).c_str());
    try {
        YAML::Load("[1, {2");
        MUST(false);
    } catch (const YAML::ParserException& error) {
        puts(error.what());
    }
}
