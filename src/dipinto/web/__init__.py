"""`dipinto serve`: a thin HTTP layer over `workflow.review`."""
