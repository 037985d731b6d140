"""Gets native libraries onto a machine and callable from Python."""

__version__ = "0.1.0"
