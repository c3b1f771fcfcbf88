"""Pretrained models and the runtimes that execute them."""

import os

# These libraries read their opt-outs when first imported. Only this package imports them, so this
# runs first in every process, Ray workers included.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # also covers transformers and hf_xet
