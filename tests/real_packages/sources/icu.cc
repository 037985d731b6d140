// Its data is a library without code.
#include <unicode/numberformatter.h>
#include <unicode/translit.h>

#include <string>

#include "work.h"

void work() {
    UErrorCode status = U_ZERO_ERROR;
    auto* latin = icu::Transliterator::createInstance("Any-Latin", UTRANS_FORWARD, status);
    MUST(U_SUCCESS(status));
    icu::UnicodeString text(u"Αθήνα Москва 北京 ");
    latin->transliterate(text);
    text += icu::number::NumberFormatter::withLocale("en_IN")
                .formatDouble(12345678.9, status)
                .toString(status);
    std::string bytes;
    MUST(U_SUCCESS(status));
    printf("%s: %s\n", U_ICU_VERSION, text.toUTF8String(bytes).c_str());
}
