"""Recipes: parse, plan, execute."""
