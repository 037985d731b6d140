"""What the fork server imports of extdeps: all that needs no NumPy."""

import gc
import importlib
from pathlib import Path

import extdeps
from support.known_compiler import remember_compiler

for folder in ("cli", "commands", "installing", "export", "fetch", "ops"):
    for path in (Path(extdeps.__file__).parent / folder).glob("[a-z]*.py"):
        importlib.import_module(f"extdeps.{folder}.{path.stem}")
remember_compiler(setattr)
gc.set_threshold(50_000)
gc.freeze()  # or each child's first collection would copy all these pages
