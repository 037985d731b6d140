import subprocess
import tempfile

import gnupg

with tempfile.TemporaryDirectory() as home:  # its agent's socket needs a short path
    gpg = gnupg.GPG(gnupghome=home)
    try:
        key = gpg.gen_key(gpg.gen_key_input(name_email="ada@example.org", no_protection=True))
        signed = gpg.sign("hello", keyid=key.fingerprint)
        assert gpg.verify(signed.data).fingerprint == key.fingerprint is not None
        assert not gpg.verify(signed.data.replace(b"hello", b"hullo"))
    finally:
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "all"], check=True)
