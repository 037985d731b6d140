// The C library has these functions too, but not this encoding.
#include <iconv.h>

#include "work.h"

void work(void) {
    iconv_t converter = iconv_open("JAVA", "UTF-8");
    MUST(converter != (iconv_t)-1);
    char text[] = "Grüße aus 東京", escaped[100] = {0}, *from = text, *to = escaped;
    size_t left = strlen(text), room = sizeof escaped;
    MUST(iconv(converter, &from, &left, &to, &room) == 0);
    printf("%x: %s\n", _libiconv_version, escaped);
}
