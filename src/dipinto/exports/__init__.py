"""Export writers: one module per format, and the code that they share."""
