import hashlib

import libnacl.secret

box = libnacl.secret.SecretBox()
assert box.decrypt(box.encrypt(b"hello")) == b"hello"
assert libnacl.crypto_hash_sha256(b"hello") == hashlib.sha256(b"hello").digest()
