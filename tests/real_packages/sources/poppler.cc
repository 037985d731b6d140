// Only the tables of poppler-data can turn this page's Shift JIS into Unicode.
#include <poppler/cpp/poppler-document.h>
#include <poppler/cpp/poppler-page.h>

#include <memory>

#include "work.h"

void work() {
    write_file("page.pdf", R"(%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Contents 4 0 R
  /Resources<</Font<</F 5 0 R>>>>>> endobj
4 0 obj <</Length 50>> stream
BT /F 12 Tf 10 50 Td <93fa967b8cea82cc95b6> Tj ET
endstream endobj
5 0 obj <</Type/Font/Subtype/Type0/BaseFont/Mincho/Encoding/90ms-RKSJ-H
  /DescendantFonts[6 0 R]>> endobj
6 0 obj <</Type/Font/Subtype/CIDFontType0/BaseFont/Mincho
  /CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>>> endobj
trailer <</Root 1 0 R/Size 7>>
)");
    std::unique_ptr<poppler::document> document(poppler::document::load_from_file("page.pdf"));
    MUST(document && document->pages() == 1);
    std::unique_ptr<poppler::page> page(document->create_page(0));
    auto text = page->text().to_utf8();
    MUST(text.size() >= 15);
    print_hex("text", text.data(), text.size());
}
