"""Writes a copy of a model that has only its first layers."""

import json
import re
import shutil
import struct
from pathlib import Path


def write_first_layers(folder: Path, model: Path, layers: int) -> Path:
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns(".*", "*.safetensors"))
    config = json.loads((model / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))

    # A safetensors file is the length of a JSON header, that header, and the tensors' bytes.
    weights = memoryview((model / "model.safetensors").read_bytes())
    data_at = 8 + struct.unpack_from("<Q", weights)[0]
    tensors, data = {}, bytearray()
    for name, tensor in json.loads(bytes(weights[8:data_at])).items():
        layer = re.match(r"model\.layers\.(\d+)\.", name)
        if name == "__metadata__" or (layer and int(layer[1]) >= layers):
            continue
        start, end = tensor["data_offsets"]
        tensors[name] = tensor | {"data_offsets": [len(data), len(data) + end - start]}
        data += weights[data_at + start : data_at + end]
    header = json.dumps(tensors).encode()
    header += b" " * (-len(header) % 8)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    return folder
