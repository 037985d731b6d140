// Its header calls into abseil, which is another package.
#include <re2/re2.h>

#include "work.h"

void work() {
    std::string text = "αβγ=12 δ=345", name;
    int number;
    MUST(RE2::PartialMatch(text, R"((\p{Greek}+)=(\d{3}))", &name, &number));
    MUST(RE2::GlobalReplace(&text, R"((\pL+)=(\d+))", R"(\2 is \1)") == 2);
    printf("%s %d, %s\n", name.c_str(), number, text.c_str());
}
