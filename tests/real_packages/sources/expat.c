// Debian's python3 is itself linked to another Expat, whose symbols come before all others.
#include <expat.h>

#include "work.h"

static void show(void* unused, const char* name, const char** attributes) {
    printf("%s %s\n", name, attributes[0] ? attributes[1] : "-");
}

void work(void) {
    const char* text = "<a xmlns='urn:x'><b size='1&#48;'/></c>";
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    XML_SetStartElementHandler(parser, show);
    MUST(XML_Parse(parser, text, strlen(text), 1) == XML_STATUS_ERROR);
    printf("%s: %s\n", XML_ExpatVersion(), XML_ErrorString(XML_GetErrorCode(parser)));
}
