"""Imports the modules that are named, and then says which libraries Python's own modules have."""

import importlib
import sys

for module in sys.argv[1:]:
    importlib.import_module(module)

ssl, sqlite3 = map(importlib.import_module, ("ssl", "sqlite3"))
ssl.create_default_context()
[[queried]] = sqlite3.connect(":memory:").execute("select sqlite_version()")
print(f"\n{ssl.OPENSSL_VERSION}, SQLite {sqlite3.sqlite_version} and {queried}")
