"""The store on disk: immutable entries, atomic publishing and locks."""
