import pdfkit
import pypdf

pdfkit.from_string("<h1>Invoice 4711</h1>", "invoice.pdf")
assert pypdf.PdfReader("invoice.pdf").pages[0].extract_text().split() == ["Invoice", "4711"]
