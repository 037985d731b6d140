"""`run` puts this on PYTHONPATH as sitecustomize.py, where any version of Python may find it."""

import os
import sys

folder = os.path.dirname(__file__)
if sys.version_info >= (3, 9):  # noqa: UP036
    from _frozen_importlib import module_from_spec
    from _frozen_importlib_external import PathFinder

    # The Python's own sitecustomize is hidden by ours, and must still run.
    later = sys.path[sys.path.index(folder) + 1 :] if folder in sys.path else []
    own = PathFinder.find_spec("sitecustomize", later)
    try:
        if own and own.loader:
            sys.modules[__name__] = module_from_spec(own)
            own.loader.exec_module(sys.modules[__name__])
    finally:
        __import__("_extdeps_run").attach(folder)  # last, so that an inner `run` wins
