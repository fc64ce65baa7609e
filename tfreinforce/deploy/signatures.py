"""The policy with its weights baked in, as functions of named raw tensors."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfreinforce.deploy.manifest import LOG_PROB, Manifest
from tfreinforce.model.compiling import acting_specs
from tfreinforce.model.distributions import Choices
from tfreinforce.model.policy import Policy
from tfreinforce.spaces.layout import Arrays

Named = dict[str, tf.Tensor]


class Signatures:
    def __init__(self, policy: Policy, weights: Arrays, manifest: Manifest) -> None:
        self._policy, self._weights, self._manifest = policy, weights, manifest
        self._interface = manifest.interface

    @cached_property
    def general(self) -> Any:
        """Takes noise, and a mask if there are choices: the runtimes share no random generator."""
        return _function("with_noise", self._act, self._specs(self._interface.mask_size > 0, True))

    def greedy(self) -> Any:
        """A graph of its own, with no op to spare."""
        specs = self._specs(self._manifest.mask_input, False)
        return _function("serving_default", self._act, specs)

    def served(self) -> dict[str, Any]:
        """A SavedModel's signatures. They call `general`, so that the weights are stored once.
        TensorFlow Serving's row format, and its batching, need a batch axis on every input."""
        specs = self._specs(self._manifest.mask_input, False)
        seeds = {
            "serving_default": [],
            "sample": [tf.TensorSpec([], tf.int64, "seed")],
            "sample_rows": [tf.TensorSpec([None], tf.int64, "seeds")],
        }
        return {name: _function(name, self._delegate, specs + own) for name, own in seeds.items()}

    def _specs(self, mask: bool, noise: bool) -> list[tf.TensorSpec]:
        interface = self._interface
        specs, noise_size, mask_size = acting_specs(interface)
        pairs = zip(specs, self._manifest.observations.items(), strict=True)
        specs = [tf.TensorSpec(spec.shape, dtype, name) for spec, (name, dtype) in pairs]
        if noise:
            specs.append(tf.TensorSpec([None, noise_size], tf.float32, "noise"))
        if mask:
            specs.append(tf.TensorSpec([None, mask_size], tf.int8, "mask"))
        if interface.state_size:
            specs.append(tf.TensorSpec([None, interface.state_size], tf.float32, "state"))
        return specs

    def _delegate(self, inputs: Named) -> Named:
        _, _, mask_size = acting_specs(self._interface)
        filled = {"mask": tf.ones([1, mask_size or 1], tf.int8), "noise": self._noise(inputs)}
        results = self.general(*((filled | inputs)[x.name] for x in self.general.input_signature))
        is_greedy = inputs.keys().isdisjoint({"seed", "seeds"})
        return {name: x for name, x in results.items() if not (is_greedy and name == LOG_PROB)}

    def _act(self, inputs: Named) -> Named:
        interface, manifest = self._interface, self._manifest
        observations = [
            tf.cast(inputs[name], leaf.dtype)
            for name, leaf in zip(manifest.observations, interface.observations.leaves, strict=True)
        ]
        mask = self._policy.allowed(observations, inputs.get("mask"))
        noise = self._noise(inputs)
        weights = list(map(tf.constant, self._weights))
        actions, state, outputs = self._policy.decide(
            weights, observations, noise, mask, inputs.get("state")
        )
        results = {} if state is None else {"next_state": state}
        pi = self._policy.distribution(outputs, mask)
        if "noise" in inputs:
            results[LOG_PROB] = pi.log_prob(actions, portable=True)
        for (name, dtype), action, part in zip(
            manifest.actions.items(), actions, pi.parts, strict=True
        ):
            results[name] = tf.cast(action, dtype)
            if isinstance(part, Choices):
                results[f"{name}_probabilities"] = part.probabilities()
        return results

    def _noise(self, inputs: Named) -> tf.Tensor:
        """That which was given, or drawn from the seeds that were; otherwise zero."""
        interface, (_, size, _) = self._interface, acting_specs(self._interface)
        is_gumbel = interface.is_gumbel[: size or 1]
        observations = [inputs[name] for name in self._manifest.observations]

        def draw(seed: tf.Tensor, batch: tf.Tensor | int) -> tf.Tensor:
            shape = [batch, size or tf.shape(observations[interface.per_item[0]])[1]]
            uniform = tf.random.stateless_uniform(shape, [seed, 0], np.finfo(np.float32).tiny)
            normal = tf.random.stateless_normal(shape, [seed, 1])
            return tf.where(is_gumbel, -tf.math.log(-tf.math.log(uniform)), normal)

        if "seed" in inputs:
            return draw(inputs["seed"], tf.shape(observations[0])[0])
        if "seeds" in inputs:
            row = tf.TensorSpec([size])
            return tf.map_fn(lambda x: draw(x, 1)[0], inputs["seeds"], fn_output_signature=row)
        return inputs.get("noise", tf.zeros([1, size or 1]))


def _function(name: str, act: Callable[[Named], Named], specs: list[tf.TensorSpec]) -> Any:
    def function(*tensors: tf.Tensor) -> Named:
        return act({spec.name: x for spec, x in zip(specs, tensors, strict=True)})

    function.__name__ = name
    return tf.function(function, specs, autograph=False)
