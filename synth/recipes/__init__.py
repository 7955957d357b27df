"""The recipe schema, and loading recipes from YAML."""
