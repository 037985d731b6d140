import pdf2image
from samples import check_flag, flag

flag().save("flag.pdf")
for use_pdftocairo in (False, True):
    [page] = pdf2image.convert_from_path("flag.pdf", dpi=144, use_pdftocairo=use_pdftocairo)
    check_flag(page, (128, 64))
