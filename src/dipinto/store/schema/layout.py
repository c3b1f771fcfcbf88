"""The names of a project's files and directories. docs/project.md describes their contents."""

# In the project directory.
MANIFEST_FILE = "project.json"
LOCK_FILE = ".lock"
TRAININGS_DIRECTORY = "learnt"
CACHE_DIRECTORY = "cache"
REVIEW_LABELS_FILE = "verdicts.sqlite"
ANNOTATIONS_FILE = "annotations.csv"
ANNOTATIONS_CHECKSUM_FILE = ".annotations.checksum"
REPORT_FILE = "report.html"  # each training's directory has a copy

# In a training's directory, which is named by its id.
TRAINING_ID_PATTERN = "[0-9a-f]{32}"
SUMMARY_FILE = "summary.json"
ROOTS_FILE = "roots.json"  # a list: the collection's relative path, if any, then its absolute path
COLLECTION_FILE = "collection.parquet"
UNREADABLE_ENTRIES_FILE = "unreadable.parquet"
DETECTIONS_FILE = "detections.parquet"
CAPTION_DETECTIONS_FILE = "caption-detections.parquet"
MENTIONS_FILE = "mentions.parquet"
APPLIED_REVIEW_LABELS_FILE = "verdicts.parquet"
TENSORS_FILE_TEMPLATE = "{run}.safetensors"
RUN_NAME_PATTERN = "[a-z]+(-[0-9]+)?"  # its method, and a number if that name is taken

# In the cache directory.
CACHED_ARRAY_SUFFIX = ".npy"
CACHED_FILE_CHECKSUM_SUFFIX = ".crc"
