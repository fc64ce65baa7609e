"""One writer for each format."""

import base64
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfreinforce.deploy.manifest import FILE_NAME, IN_SAVEDMODEL, LOG_PROB, Manifest
from tfreinforce.deploy.signatures import Signatures
from tfreinforce.errors import require
from tfreinforce.model.compiling import acting_specs
from tfreinforce.system.files import plain_path

ONNX_OPSET = 17


def write_savedmodel(signatures: Signatures, manifest: Manifest, path: Path) -> None:
    module = tf.Module()
    module.with_noise = signatures.general
    path.mkdir()
    with plain_path(path) as plain:
        tf.saved_model.save(module, plain, signatures.served())
    (path / IN_SAVEDMODEL).parent.mkdir()
    (path / IN_SAVEDMODEL).write_text(manifest.to_json())


def write_tflite(signatures: Signatures, manifest: Manifest, path: Path) -> None:
    module = tf.Module()
    module.functions = [signatures.greedy(), signatures.general]
    functions = [function.get_concrete_function() for function in module.functions]
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions(functions, module).convert())
    with zipfile.ZipFile(path, "a") as archive:  # As TFLite's own tools attach files.
        archive.writestr(zipfile.ZipInfo(FILE_NAME), manifest.to_json())


def write_onnx(signatures: Signatures, manifest: Manifest, path: Path) -> None:
    onnx, tf2onnx = (require(name, "ONNX export", "onnx") for name in ("onnx", "tf2onnx"))
    function, interface = signatures.general, manifest.interface
    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=ONNX_OPSET)
    # A model has one graph, so these become constants. `OnnxRuntime` frees them again to sample.
    _, noise_size, mask_size = acting_specs(interface)
    defaults = {"noise": np.zeros((1, noise_size or 1), np.float32)}
    if interface.mask_size and not manifest.mask_input:
        defaults["mask"] = np.ones((1, mask_size or 1), np.int8)
    inputs = [each for each in model.graph.input if each.name not in defaults]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    for name, array in defaults.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    scoring = base64.b64encode(_cut_off(model.graph, LOG_PROB).SerializeToString()).decode()
    onnx.helper.set_model_props(model, {FILE_NAME: manifest.to_json(), LOG_PROB: scoring})
    path.write_bytes(model.SerializeToString())


def _cut_off(graph: Any, output: str) -> Any:
    """Move what only that output needs into a graph of its own: a runtime would run it all."""
    cut = type(graph)()
    needed = {each.name for each in graph.output} - {output}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
    for field in ("node", "initializer", "output"):
        for each in list(getattr(graph, field)):
            if needed.isdisjoint(each.output if field == "node" else [each.name]):
                getattr(cut, field).append(each)
                getattr(graph, field).remove(each)
    return cut


WRITERS = {"savedmodel": write_savedmodel, "tflite": write_tflite, "onnx": write_onnx}
