// Its configuration is in the prefix, and names the folder that the font's package fills.
#include <fontconfig/fontconfig.h>

#include "work.h"

void work(void) {
    FcPattern* wanted = FcNameParse((const FcChar8*)"Inconsolata:bold");
    MUST(FcConfigSubstitute(NULL, wanted, FcMatchPattern));
    FcDefaultSubstitute(wanted);
    FcResult result;
    FcPattern* font = FcFontMatch(NULL, wanted, &result);
    MUST(font);
    const char* format = "%{family} %{style}, %{file|basename}, spacing %{spacing}";
    const char* text = (const char*)FcPatternFormat(font, (const FcChar8*)format);
    printf("%d: %s\n", FcGetVersion(), text);
    MUST(strstr(text, "Inconsolata"));
}
