"""Search by text and by example."""
