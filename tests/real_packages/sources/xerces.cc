// This code and the library share a memory manager, a global variable.
#include <xercesc/dom/DOM.hpp>
#include <xercesc/parsers/XercesDOMParser.hpp>
#include <xercesc/sax/HandlerBase.hpp>

#include "work.h"

void work() {
    using namespace xercesc;
    XMLPlatformUtils::Initialize();
    write_file("list.xml",
               "<!DOCTYPE list [<!ELEMENT list (item+)><!ELEMENT item EMPTY>]><list><odd/></list>");
    XercesDOMParser parser;
    HandlerBase thrower;
    parser.setErrorHandler(&thrower);
    parser.parse("list.xml");
    puts(XMLString::transcode(parser.getDocument()->getDocumentElement()->getTagName()));
    write_file("broken.xml", "<list><item></list>");
    try {
        parser.parse("broken.xml");
        MUST(false);
    } catch (const SAXParseException& error) {
        puts(XMLString::transcode(error.getMessage()));
    }
}
