"""The policy, written once for learning, acting and export; and the value baseline's network."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from gymnasium import spaces

from tfreinforce.config import POINTER, Options
from tfreinforce.model.distributions import ActionDistribution, in_half_ranges, raw_std
from tfreinforce.model.features import Encoder, flatten
from tfreinforce.model.items import ItemEncoder
from tfreinforce.model.networks import make_body
from tfreinforce.model.networks.custom import CustomBody
from tfreinforce.model.networks.linear import Linear
from tfreinforce.model.networks.pointer import ones_for
from tfreinforce.model.networks.taps import Affine
from tfreinforce.model.recurrence import Recurrence
from tfreinforce.spaces.interface import Interface

Tensors = Sequence[tf.Tensor]
MIN_VALUE_WIDTH = 128  # A value is harder to fit than a policy, and is not run when acting.
STD_INPUT = 4.0  # Under Adam, a lone weight would move far more slowly than the means do.


class Policy(keras.Model):
    """observation → encoder → body → (recurrence) → head → the distribution's parameters."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, options: Options
    ) -> None:
        super().__init__(name="policy", dtype="float32", autocast=False)
        points, normalize = options.network == POINTER, options.normalize_observations
        self.interface = interface = Interface(observation_space, action_space, points=points)
        if points:
            self.encoder = ItemEncoder(interface, normalize)
        else:
            plain, grids = options.encoder == "plain", options.network is None
            self.encoder = Encoder(interface.observations, normalize, plain, grids)
        self.body = make_body(
            options.network,
            "network",
            self.encoder,
            options.hidden_sizes,
            options.activation,
            options.layer_norm,
            extra=points,
        )
        width = self.body.width
        self.recurrence = Recurrence(options.recurrent, width) if options.recurrent else None
        if self.recurrence:
            interface.state_size = self.recurrence.state_size
        self.head: Any = None
        if options.head or points:  # It starts near uniform.
            self.head = Linear(width, 1 if points else interface.noise_size, gain=0.01)
        else:
            assert isinstance(self.body, CustomBody)
            self.body.check_as_head(interface.actions)
        # The standard deviation does not depend on the observation: it reads a constant column.
        stds = interface.noise_size - interface.mask_size
        self.std_head = Linear(1, stds, 0, raw_std(options.initial_std, stds)) if stds else None
        self.built = True

    def call(self, observations: Any, state: tf.Tensor | None = None) -> tf.Tensor:
        """The head's outputs for a batch of observations (nested ones as a list of leaves)."""
        leaves = zip(self.interface.observations.leaves, tf.nest.flatten(observations), strict=True)
        tensors = [tf.cast(x, leaf.dtype) for leaf, x in leaves]
        return self.step(tensors, self.allowed(tensors, None), state)[0]

    def step(
        self,
        observations: Tensors,
        mask: tf.Tensor | None,
        state: tf.Tensor | None,
        lengths: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The head's outputs and the next state, for each observation.

        With `lengths`, the observations are consecutive steps of segments that start at `state`.
        """
        return self.respond(self.read(observations), mask, state, lengths)

    def read(self, observations: Tensors) -> list[tf.Tensor]:
        """The features that the body takes."""
        return self.body.read(self.encoder, observations)

    def respond(
        self,
        features: list[tf.Tensor],
        mask: tf.Tensor | None,
        state: tf.Tensor | None,
        lengths: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """`step`, from the observations' features."""
        if self.interface.items is not None:  # Each item gives its own logit.
            allowed = ones_for(features[0])
            if mask is not None:
                allowed *= tf.expand_dims(tf.cast(mask, tf.float32), 2)
            hidden = self.body.call(features, [allowed])
            return tf.squeeze(self.head.call(hidden), 2), None
        hidden = self.body.call(features, [])
        if self.recurrence:
            if state is None:
                state = tf.zeros([tf.shape(hidden)[0], self.interface.state_size])
            if lengths is None:
                state = self.recurrence.call(hidden, state)
            else:
                state = self.recurrence.unroll(hidden, lengths, state)
            hidden += self.recurrence.output(state)
        outputs = self.head.call(hidden) if self.head else hidden
        if self.std_head:
            outputs = outputs if self.head else in_half_ranges(self.interface.actions, outputs)
            constant = tf.zeros_like(hidden[:, :1]) + STD_INPUT
            outputs = tf.concat([outputs, self.std_head.call(constant)], 1)
        return outputs, state if self.recurrence else None

    def keep_deviations(self, initial_std: float | str, share: float) -> None:
        """Raise each Box value's deviation to at least that share of its initial one."""
        if head := self.std_head:
            least = raw_std(initial_std, head.bias.shape[0], share)
            head.bias.assign(tf.maximum(head.bias, least - STD_INPUT * head.kernel[0]))

    def affines(self) -> list[Affine]:
        """The products that K-FAC may step."""
        heads = [head.affine() for head in (self.head, self.std_head) if head]
        return self.body.affines() + (self.recurrence.affines() if self.recurrence else []) + heads

    def allowed(self, observations: Tensors, mask: tf.Tensor | None) -> tf.Tensor | None:
        """What both `mask` and the observations' own allow, as `Interface.read_mask` in a graph."""
        carried = [
            flatten(tf.cast(observations[i], tf.float32)) for i in self.interface.mask_leaves
        ]
        own = tf.concat(carried, 1) > 0 if carried else None
        if mask is None:
            return own
        given = tf.cast(mask, tf.float32) > 0
        return given if own is None else own & given

    def distribution(self, outputs: tf.Tensor, mask: tf.Tensor | None) -> ActionDistribution:
        return ActionDistribution(self.interface.actions, outputs, mask)

    def decide(
        self,
        weights: Tensors,
        observations: Tensors,
        noise: tf.Tensor,
        mask: tf.Tensor | None,
        state: tf.Tensor | None,
    ) -> tuple[list[tf.Tensor], tf.Tensor | None, tf.Tensor]:
        """Actions, next state and head outputs as a pure function, which is what converts
        reliably: a graph that captures Keras variables can come out of LiteRT's converter wrong."""
        with keras.StatelessScope(list(zip(self.weights, weights, strict=True))):
            outputs, state = self.step(observations, mask, state)
        return self.distribution(outputs, mask).draw(noise), state, outputs


class ValueNetwork(keras.Model):
    """The policy's features, and its recurrent state if it has one → a normalised value."""

    def __init__(self, policy: Policy, options: Options) -> None:
        super().__init__(name="value", dtype="float32")
        self._has_state, sizes = policy.recurrence is not None, options.value_hidden_sizes
        if sizes is None:
            least = MIN_VALUE_WIDTH if policy.interface.items is None else 0
            sizes = tuple(max(width, least) for width in options.hidden_sizes)
        self.body = make_body(
            options.value_network,
            "value_network",
            policy.encoder,
            sizes,
            options.value_activation,
            options.layer_norm,
            extra=policy.interface.state_size,
        )
        self.head = Linear(self.body.width, 1, gain=0)
        self.built = True

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        features = len(inputs) - self._has_state
        hidden = self.body.call(inputs[:features], inputs[features:])
        hidden = tf.reduce_mean(hidden, 1) if hidden.shape.rank == 3 else hidden  # Over items.
        return tf.reshape(self.head.call(hidden), [-1])

    def affines(self) -> list[Affine]:
        return [*self.body.affines(), self.head.affine()]
