// It reads its model from the prefix. The picture is drawn in Leptonica's own font.
#include <leptonica/allheaders.h>
#include <tesseract/baseapi.h>

#include "work.h"

void work() {
    Pix* picture = pixCreate(900, 120, 1);
    MUST(pixSetTextline(picture, bmfCreate(nullptr, 14), "Seven boxes weigh 428 pounds", 1, 20, 80,
                        nullptr, nullptr) == 0);
    tesseract::TessBaseAPI reader;
    MUST(reader.Init(nullptr, "eng") == 0);
    reader.SetImage(picture);
    const char* text = reader.GetUTF8Text();
    MUST(text && strstr(text, "boxes"));
    printf("%sconfidence %d\n", text, reader.MeanTextConf());
}
