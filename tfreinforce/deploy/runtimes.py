"""An `Engine` for each export format."""

import base64
import zipfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tfreinforce.acting.engines import LiteRT
from tfreinforce.deploy.manifest import FILE_NAME, IN_SAVEDMODEL, LOG_PROB, Manifest, read_manifest
from tfreinforce.errors import InputError, require
from tfreinforce.spaces.layout import Arrays, Maybe
from tfreinforce.system.files import plain_path
from tfreinforce.system.process import claim_tensorflow, converting_quietly, native_logs_hidden


class Runtime:
    """Greedy calls go through the signature that a deployment uses, and others `with_noise`."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, interface = manifest, manifest.interface
        state = ["state"] if interface.state_size else []
        self._greedy_inputs = [*manifest.observations, *["mask"][: manifest.mask_input], *state]
        self._general_inputs = [*manifest.observations, "noise"]
        self._general_inputs += [*["mask"][: interface.mask_size], *state]
        self._dtypes = list(manifest.observations.values())
        self._casts = self._dtypes != [leaf.dtype for leaf in interface.observations.leaves]

    def run(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        manifest = self.manifest
        plain = mask is None or manifest.mask_input or self._is_carried(mask, observations)
        if noise is not None or not plain:
            return self._general(self._inputs(observations, noise, mask, state), manifest.outputs)
        observations = self._typed(observations)
        if manifest.mask_input and mask is not None:
            observations = [*observations, mask.view(np.int8)]
        return self._greedy(observations if state is None else [*observations, state])

    def run_scored(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        if self.manifest.fields["export_format"] < 3:
            raise InputError(
                "This export is older than decide(), and gives no log-probability. Export its run "
                "or checkpoint again."
            )
        inputs = self._inputs(observations, noise, mask, state)
        return self._general(inputs, [*self.manifest.outputs, LOG_PROB])

    def _inputs(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        inputs = self.manifest.interface.inputs(self._typed(observations), noise, mask, state)
        if self.manifest.interface.mask_size:
            inputs[len(observations) + 1] = inputs[len(observations) + 1].view(np.int8)
        return inputs

    def _typed(self, observations: Arrays) -> Arrays:
        return (
            list(map(np.ndarray.astype, observations, self._dtypes, strict=True))
            if self._casts
            else observations
        )

    def _is_carried(self, mask: np.ndarray, observations: Arrays) -> bool:
        interface = self.manifest.interface
        carried = [observations[index].reshape(len(mask), -1) for index in interface.mask_leaves]
        return bool(carried) and np.array_equal(mask, np.concatenate(carried, axis=1))

    def _greedy(self, inputs: Arrays) -> Arrays:
        raise NotImplementedError

    def _general(self, inputs: Arrays, names: list[str]) -> Arrays:
        raise NotImplementedError


class SavedModelRuntime(Runtime):
    def __init__(self, path: Path) -> None:
        super().__init__(read_manifest(path, (path / IN_SAVEDMODEL).read_bytes()))
        import tensorflow as tf

        from tfreinforce.acting.direct import DirectCall

        claim_tensorflow()
        with converting_quietly(), plain_path(path) as plain:
            self._model, self._constant = tf.saved_model.load(plain), tf.constant
        self._served, self._with_noise = (
            (DirectCall(function, stateful=False), sorted(function.structured_outputs))
            for function in (
                self._model.signatures["serving_default"],
                self._model.with_noise.concrete_functions[0],
            )
        )

    def _greedy(self, inputs: Arrays) -> Arrays:
        named = dict(zip(self._greedy_inputs, inputs, strict=True))
        return self._call(*self._served, [named[x] for x in sorted(named)], self.manifest.outputs)

    def _general(self, inputs: Arrays, names: list[str]) -> Arrays:
        return self._call(*self._with_noise, inputs, names)

    def _call(self, function: Any, results: list[str], inputs: Arrays, names: list[str]) -> Arrays:
        """Whatever a function takes or gives by name is flat in the order of those names."""
        claim_tensorflow()
        outputs = dict(zip(results, function(list(map(self._constant, inputs))), strict=True))
        return [outputs[name].numpy() for name in names]


class TFLiteRuntime(Runtime):
    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            super().__init__(read_manifest(path, archive.read(FILE_NAME)))
        self._content = path.read_bytes()
        self._first_graph = LiteRT(self._content, self.manifest.interface.items)
        interpreter = self._first_graph.interpreter
        greedy = interpreter.get_signature_runner("serving_default")
        inputs, outputs = greedy.get_input_details(), greedy.get_output_details()
        self._first_graph.bind(
            [inputs[name]["index"] for name in self._greedy_inputs],
            [outputs[name]["index"] for name in self.manifest.outputs],
        )

    def _greedy(self, inputs: Arrays) -> Arrays:
        return self._first_graph(inputs)

    def _general(self, inputs: Arrays, names: list[str]) -> Arrays:
        outputs = self._with_noise(**dict(zip(self._general_inputs, inputs, strict=True)))
        return [outputs[name] for name in names]

    @cached_property
    def _with_noise(self) -> Any:
        """On an interpreter of its own: one that has lent a runner cannot be invoked directly."""
        interpreter = LiteRT(self._content).interpreter
        with native_logs_hidden():
            interpreter.allocate_tensors()
        return interpreter.get_signature_runner("with_noise")


class OnnxRuntime(Runtime):
    def __init__(self, path: Path) -> None:
        self._content = path.read_bytes()
        self._session = _onnx_session(self._content)
        text = self._session.get_modelmeta().custom_metadata_map[FILE_NAME]
        super().__init__(read_manifest(path, text))

    def _greedy(self, inputs: Arrays) -> Arrays:
        named = dict(zip(self._greedy_inputs, inputs, strict=True))
        return list(self._session.run(self.manifest.outputs, named))

    def _general(self, inputs: Arrays, names: list[str]) -> Arrays:
        named = dict(zip(self._general_inputs, inputs, strict=True))
        return list(self._with_noise.run(names, named))

    @cached_property
    def _with_noise(self) -> Any:
        """The same graph, with its constant noise and mask declared as inputs, and its
        log-probability as an output."""
        onnx = require("onnx", "Sampling from ONNX", "onnx")
        model = onnx.load_model_from_string(self._content)
        for constant in model.graph.initializer:
            if constant.name in ("noise", "mask"):
                declared = (constant.name, constant.data_type, [None, None])
                model.graph.input.append(onnx.helper.make_tensor_value_info(*declared))
        if scoring := self._session.get_modelmeta().custom_metadata_map.get(LOG_PROB):
            model.graph.MergeFromString(base64.b64decode(scoring))
        return _onnx_session(model.SerializeToString())


def _onnx_session(content: bytes) -> Any:
    onnxruntime = require("onnxruntime", "Running ONNX", "onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


RUNTIMES: dict[str, Callable[[Path], Runtime]] = {
    "savedmodel": SavedModelRuntime,
    "tflite": TFLiteRuntime,
    "onnx": OnnxRuntime,
}
