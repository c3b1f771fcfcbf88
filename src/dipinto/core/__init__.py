"""Value types that all packages share: images, boxes, detections, collections and config."""
