"""Writes a LoRA adapter that changes nothing, so that none has to be trained or downloaded."""

import json
import struct
from pathlib import Path

RANK = 8
FLOAT_BYTES = 4


def write_adapter(folder: Path, model: Path) -> Path:
    """Both matrices are zero, and are on the first layer's query projection."""
    width = json.loads((model / "config.json").read_text())["hidden_size"]
    size = RANK * width * FLOAT_BYTES
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    tensors = {
        f"{module}.{name}.weight": {"dtype": "F32", "shape": shape, "data_offsets": [at, at + size]}
        for name, shape, at in [("lora_A", [RANK, width], 0), ("lora_B", [width, RANK], size)]
    }
    # A safetensors file is the length of a JSON header, that header, and the tensors' bytes.
    header = json.dumps(tensors).encode()
    weights = struct.pack("<Q", len(header)) + header + bytes(2 * size)
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": ["q_proj"]}

    folder.mkdir()
    (folder / "adapter_model.safetensors").write_bytes(weights)
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder
