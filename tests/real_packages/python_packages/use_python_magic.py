import gzip

import magic
from samples import write_tone

write_tone("tone")
assert "16 bit, mono 48000 Hz" in magic.from_file("tone")
assert magic.from_buffer(gzip.compress(b"text"), mime=True) == "application/gzip"
