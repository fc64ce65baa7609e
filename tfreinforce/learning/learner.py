"""The one update: a single gradient step on −A·log π(a|s) for each fresh batch."""

import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import Options
from tfreinforce.errors import NotFiniteError
from tfreinforce.learning.advantages import History, credit
from tfreinforce.learning.baselines.value import ValueBaseline
from tfreinforce.learning.graphs import PER_STEP, SCALAR, Batch, Graph, are_small
from tfreinforce.learning.losses import policy_loss
from tfreinforce.learning.optimizers import Descent
from tfreinforce.model.compiling import WeightWatch, leaf_specs
from tfreinforce.model.networks import seeded, tapping
from tfreinforce.model.policy import Policy
from tfreinforce.rollout.experience import Experience

MIN_DECAY = 0.05  # Step sizes stay at this share after `decay_steps`, so a longer run still learns.
KL_STEPS = 256  # How many steps the reported KL divergence is measured on.


@dataclass(frozen=True)
class UpdateStats:
    steps: int
    episodes: int  # That ended in this batch; the two means are NaN if none did.
    mean_return: float
    mean_length: float
    loss: float
    entropy: float
    kl: float
    gradient_norm: float
    explained_variance: float


class Learner:
    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, options: Options
    ) -> None:
        assert options.seed is not None
        self.options, self.seed = options, options.seed
        with seeded(derive_seed(self.seed, "weights")):
            self.policy = Policy(observation_space, action_space, options)
            self.value = (
                ValueBaseline(self.policy, options) if options.baseline == "value" else None
            )
        decays = options.decay_steps is not None
        self.descent = Descent(self.policy, options.optimizer, options.learning_rate, decays)
        self.weights = WeightWatch(self.policy)
        self.history = History()
        self.generator = np.random.default_rng(derive_seed(self.seed, "minibatches"))
        self.steps = self.updates = 0
        self._graphs: dict[bool, Graph] = {}

    def update(self, experience: Experience) -> UpdateStats:
        """Learn from a batch. If the gradient is not finite, this raises and changes nothing."""
        options, history, lengths = self.options, self.history, experience.lengths
        self.weights.get()  # Names a weight that is not finite.
        baseline = next_values = np.zeros(len(experience.rewards))
        if self.value:
            baseline, next_values, value_inputs = self.value.estimate(experience, history.returns)
        returns = targets = credit(experience, options, options.gae_lambda, baseline, next_values)
        if options.value_lambda is not None:
            targets = credit(experience, options, options.value_lambda, baseline, next_values)
        if options.baseline == "mean":
            baseline = history.mean_baseline(returns, lengths)
        advantages = returns - baseline

        decay = max(MIN_DECAY, 1 - self.steps / (options.decay_steps or math.inf))
        scaled = history.scaled(advantages) if options.scale_advantages else advantages
        loss, entropy, kl, gradient_norm = self._step_policy(experience, scaled, decay)
        history.add(targets, advantages, lengths)
        if self.value:
            self.value.fit(value_inputs, targets, history.returns, self.generator, decay)
        self.steps += len(returns)
        self.updates += 1

        episodes, spread, errors = experience.episodes, targets.var(), targets - baseline
        return UpdateStats(
            steps=len(returns),
            episodes=len(episodes),
            mean_return=fmean(e.total_reward for e in episodes) if episodes else math.nan,
            mean_length=fmean(e.length for e in episodes) if episodes else math.nan,
            loss=loss,
            entropy=entropy,
            kl=kl,
            gradient_norm=gradient_norm,
            explained_variance=float(1 - errors.var() / spread) if spread else math.nan,
        )

    def wait(self) -> None:
        """Until the value steps of the last update are done."""
        if self.value:
            self.value.wait()

    def _step(
        self,
        batch: Batch,
        actions: list[tf.Tensor],
        masks: tf.Tensor | None,
        advantages: tf.Tensor,
        count: tf.Tensor,
        decay: tf.Tensor,
    ) -> tf.Tensor:
        """Returns loss, entropy, KL and gradient norm, followed by the new weights."""
        policy, options = self.policy, self.options
        with tf.GradientTape(persistent=True) as tape, tapping() as taps:
            outputs, _ = policy.step(batch.observations, batch.states, batch.lengths)
            pi = policy.distribution(outputs, masks)
            log_probs, entropy = pi.log_prob(actions), tf.reduce_sum(pi.entropy())
            loss = policy_loss(log_probs, advantages, count) + sum(policy.body.losses)
            if options.entropy_bonus:
                loss -= options.entropy_bonus * entropy / count
        gradients = self.descent.gradients(tape, loss)
        norm = tf.linalg.global_norm(gradients)
        if options.max_gradient_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, options.max_gradient_norm, norm)

        steps = tf.cast(tf.size(advantages), tf.float32)
        with tf.control_dependencies([tf.debugging.check_numerics(norm + loss, "gradient")]):
            curvature = self.descent.observe(tape, taps, log_probs)
            self.descent.step(gradients, curvature, decay, per_step=count / steps)
            kl = self._divergence(batch, masks, outputs)
            policy.encoder.update(batch.observations)  # Frozen until now, as it was when acting.
            weights = [tf.reshape(weight, [-1]) for weight in policy.weights]
        return tf.concat([[loss, entropy / steps, kl, norm], *weights], 0)

    def _divergence(self, batch: Batch, masks: tf.Tensor | None, before: tf.Tensor) -> tf.Tensor:
        """The mean KL from the policy that gave the outputs `before` to the present one."""
        policy, observations = self.policy, batch.observations
        if batch.states is None:
            steps = tf.shape(before)[0]
            rows = tf.range(0, steps, steps // KL_STEPS + 1)
            *observations, before = (tf.gather(x, rows) for x in (*observations, before))
            masks = None if masks is None else tf.gather(masks, rows)
        after, _ = policy.step(observations, batch.states, batch.lengths)
        old, new = policy.distribution(before, masks), policy.distribution(after, masks)
        return tf.reduce_mean(old.kl_divergence(new))

    def _step_policy(
        self, experience: Experience, advantages: np.ndarray, decay: float
    ) -> list[float]:
        arguments = (experience.actions, experience.masks, advantages, experience.count, decay)
        try:
            with np.errstate(over="ignore"):  # Too large for float32: the graph will say so.
                flat = self.graph(experience.masks is not None)(Batch.of(experience), *arguments)
        except tf.errors.InvalidArgumentError as error:
            if "gradient : Tensor had" not in error.message:
                raise
            raise NotFiniteError(
                f"The gradient of update {self.updates + 1} is not finite, so it was not applied. "
                "Try a lower learning_rate, and keep the normalisation options on."
            ) from None
        flat = flat.numpy()
        self.weights.set_flat(flat[4:])
        return list(flat[:4].tolist())

    def graph(self, masked: bool) -> Graph:
        if masked not in self._graphs:
            interface = self.policy.interface
            masks = tf.TensorSpec([None, interface.mask_size], tf.bool) if masked else None
            specs = (Batch.spec(interface), leaf_specs(interface.actions.leaves), masks, PER_STEP)
            small = are_small(self.policy)
            self._graphs[masked] = Graph(self._step, *specs, SCALAR, SCALAR, small=small)
        return self._graphs[masked]
