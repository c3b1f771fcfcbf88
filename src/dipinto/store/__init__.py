"""Persistence: the project directory, its cache and its review labels."""
