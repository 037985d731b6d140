"""Recipes: their schema, the catalogue, and the choice of a variant."""
