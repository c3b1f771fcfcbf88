"""Feature extraction: from an image to arrays, cached by the image's content."""
