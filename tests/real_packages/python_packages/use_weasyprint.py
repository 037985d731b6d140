import pypdf
import weasyprint

html = "<h1>Invoice 4711</h1><p style='break-before: page'>Total: 12 francs</p>"
weasyprint.HTML(string=html).write_pdf("invoice.pdf")
texts = [page.extract_text().split() for page in pypdf.PdfReader("invoice.pdf").pages]
assert texts == [["Invoice", "4711"], ["Total:", "12", "francs"]], texts
