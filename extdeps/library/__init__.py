"""Finding or installing one library."""
