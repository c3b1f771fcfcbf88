"""The pipelines that connect all other packages: learn, annotate, export and review."""
