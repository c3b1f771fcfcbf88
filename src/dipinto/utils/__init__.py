"""Infrastructure that is independent of images and detections."""
