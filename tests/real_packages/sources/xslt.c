// libexslt adds functions to libxslt's registry, and libxml2's headers are in a folder of their
// own.
#include <libexslt/exslt.h>
#include <libxslt/transform.h>
#include <libxslt/xsltutils.h>

#include "work.h"

void work(void) {
    exsltRegisterAll();
    write_file("list.xml", "<list><n>4</n><n>19</n><n>7</n></list>");
    write_file("most.xsl",
               "<out xsl:version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' "
               "xmlns:math='http://exslt.org/math'><xsl:value-of select='math:max(//n)'/></out>");
    xsltStylesheetPtr sheet = xsltParseStylesheetFile((const xmlChar*)"most.xsl");
    MUST(sheet);
    xmlDocPtr result = xsltApplyStylesheet(sheet, xmlReadFile("list.xml", NULL, 0), NULL);
    MUST(result);
    printf("%s %s: the greatest is %s\n", xsltEngineVersion, xmlParserVersion,
           (const char*)xmlNodeGetContent(xmlDocGetRootElement(result)));
}
