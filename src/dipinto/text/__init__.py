"""Caption parsing: tokens, scenes, image-level labels, keywords and spatial relations."""
