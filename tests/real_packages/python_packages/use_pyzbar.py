import segno
from pyzbar import pyzbar

rows = list(segno.make_qr("parcel 4711").matrix_iter(scale=4))
pixels = bytes(0 if dark else 255 for row in rows for dark in row)
[found] = pyzbar.decode((pixels, len(rows), len(rows)))
assert (found.type, found.data) == ("QRCODE", b"parcel 4711")
