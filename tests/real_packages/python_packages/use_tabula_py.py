import fpdf
import tabula

document = fpdf.FPDF()
document.add_page()
document.set_font("helvetica")
with document.table([["name", "count"], ["tea", "3"], ["rice", "4"]]):
    pass
document.output("stock.pdf")
[table] = tabula.read_pdf("stock.pdf", pages=1, lattice=True)
assert table.to_dict("list") == {"name": ["tea", "rice"], "count": [3, 4]}, table
