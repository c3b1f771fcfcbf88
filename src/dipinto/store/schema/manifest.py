"""The keys of `project.json`."""

FORMAT_VERSION = 2

FORMAT_KEY = "format"
CURRENT_TRAINING_KEY = "learnt"
# Absent in format 1.
PREVIOUS_TRAINING_KEY = "previous"
CHECKSUMS_KEY = "checksums"
