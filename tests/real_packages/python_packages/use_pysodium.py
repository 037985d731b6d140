import hashlib

import pysodium

public, secret = pysodium.crypto_box_keypair()
sealed = pysodium.crypto_box_seal(b"hello", public)
assert pysodium.crypto_box_seal_open(sealed, public, secret) == b"hello"
assert pysodium.crypto_generichash(b"hello", outlen=64) == hashlib.blake2b(b"hello").digest()
