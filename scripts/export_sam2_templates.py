"""Write the default segmenter's ONNX graphs, without weights, into the package.

Run it with the extra [gpu] after a change to `torch_model.py` or to the default segmenter.
"""

from dipinto.core.config import ProjectConfig
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.sam2.graph_templates import get_template_path
from dipinto.models.sam2.torch_model import export_template
from dipinto.models.weights import ModelPin

if __name__ == "__main__":
    checkpoint = Checkpoint(ModelPin(ProjectConfig.segmenter))
    for is_decoder in (False, True):
        path = get_template_path(checkpoint, is_decoder=is_decoder)
        path.write_bytes(export_template(checkpoint, is_decoder=is_decoder))
        print(f"{path}: {path.stat().st_size} bytes")
