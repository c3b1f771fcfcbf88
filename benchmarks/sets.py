"""The benchmark sets in ../shared/data, and scoring by ../shared/tools/score.py."""

import json
import subprocess
import sys
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
SETS = ("snacks", "voc", "logos", "coco", "icons", "vases", "saints", "thangka", "tweets")


def score(name: str, split: str, detections: Path, *options: str) -> dict[str, float]:
    """Return the reference scorer's metrics for a CSV of detections on `split`: learn or unseen."""
    truth = DATA / name / f"truth-{split}.csv"
    command = [
        sys.executable,
        SHARED / "tools" / "score.py",
        truth,
        detections,
        *options,
    ]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
