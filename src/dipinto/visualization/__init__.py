"""Drawing of boxes, crops and contact sheets."""
