"""From op sources to op libraries and their kernels."""
