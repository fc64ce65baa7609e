"""The one update: a single gradient step on −A·log π(a|s) for each fresh batch."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import Options
from tfreinforce.errors import NotFiniteError
from tfreinforce.learning.advantages import SCALE_STEPS, RunningMoments, credit, scaled
from tfreinforce.learning.baselines import BASELINES
from tfreinforce.learning.graphs import PER_STEP, Batch, Graph, specs_like
from tfreinforce.learning.losses import entropy_reward, extra_loss, policy_loss, regularization
from tfreinforce.learning.magnet import Magnet
from tfreinforce.learning.optimizers import make_optimizer, optimizer_name, own_rate
from tfreinforce.learning.optimizers.optimizer import Optimizer, State, StepSize
from tfreinforce.learning.schedule import FITTED_AGE, decay_at, warm_up
from tfreinforce.learning.statistics import ObservationStatistics
from tfreinforce.model.compiling import leaf_specs
from tfreinforce.model.networks import seeded
from tfreinforce.model.networks.chunks import chunks_for
from tfreinforce.model.networks.taps import tapping
from tfreinforce.model.policy import Policy
from tfreinforce.model.tracing import Form
from tfreinforce.model.weights import WeightCache, model_state, restore_model
from tfreinforce.rollout.experience import Experience
from tfreinforce.system.process import claim_tensorflow

KL_STEPS = 256  # How many steps the reported KL divergence is measured on.


@dataclasses.dataclass(frozen=True)
class UpdateStats:
    """What one update saw and did."""

    steps: int
    episodes: int  # That ended in this batch; the two means are NaN if none did.
    mean_return: float
    mean_length: float
    loss: float
    entropy: float  # Per step, in nats.
    kl: float  # Per step, from the policy before the update to the one after.
    gradient_norm: float  # Before any clipping.
    explained_variance: float  # The share of the returns' variance that the baseline predicts.


class Learner:
    """Owns the networks and their optimisers. `options` decide the networks' shape; how to
    learn is said anew with each batch."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, options: Options
    ) -> None:
        claim_tensorflow()
        assert options.seed is not None
        with seeded(derive_seed(options.seed, "weights")):
            self.policy = Policy(observation_space, action_space, options)
            self.baseline = BASELINES[options.baseline](self.policy, options)
        self.weights = WeightCache(self.policy)
        self.steps = self.updates = 0
        self._fitted_at: int | None = None  # The `updates` when it was last fitted to a table.
        # Decay writes to the rate of a user's optimiser, so it is read once, here.
        self.own_rate = None if isinstance(options.optimizer, str) else own_rate(options.optimizer)
        self._statistics = ObservationStatistics(self.policy, self.weights, self.baseline)
        self._advantages, self._magnet = RunningMoments(), Magnet(self.policy)
        self._optimizers: dict[str, Optimizer] = {}  # By name. Each keeps its state while unused.
        self._stored_optimizers: dict[str, State] = {}
        self._graphs: dict[tuple[Any, ...], Graph] = {}

    def update(self, experience: Experience, options: Options) -> UpdateStats:
        """Learn from a batch. If the gradient is not finite, this raises and changes nothing."""
        claim_tensorflow()
        if options.network is not None:
            self.weights.check_structure()
        self.weights.get()  # Names a weight that is not finite.
        with self.weights.changing(), self._statistics.updating(experience.observations) as adding:
            expected = self.baseline.predict(experience, options)
            returns = targets = credit(experience, options, options.gae_lambda, expected)
            advantages = weights = returns - expected.values
            if options.scale_advantages:
                weights = scaled(advantages, self._advantages)
            features, optimizer = expected.features or [], self.optimizer(options)
            graph = self._graph(options, optimizer, experience, features, self._graphs)
            scalars = (*self._step_size(options), adding)
            loss, entropy, kl, norm = self._run(graph, experience, features, weights, scalars)

        if options.value_lambda is not None:
            targets = credit(experience, options, options.value_lambda, expected)
        decay = decay_at(self.steps, options.decay_steps)
        self._advantages.add(advantages, SCALE_STEPS)
        self.steps += len(returns)
        self.updates += 1
        self.baseline.fit(experience, targets, options.value_learning_rate * decay)

        episodes, variance, errors = experience.episodes, targets.var(), targets - expected.values
        return UpdateStats(
            steps=len(returns),
            episodes=len(episodes),
            mean_return=fmean(e.total_reward for e in episodes) if episodes else math.nan,
            mean_length=fmean(e.length for e in episodes) if episodes else math.nan,
            loss=loss,
            entropy=entropy,
            kl=kl,
            gradient_norm=norm,
            explained_variance=float(1 - errors.var() / variance) if variance else math.nan,
        )

    def _step(
        self,
        options: Options,
        optimizer: Optimizer,
        batch: Batch,
        features: list[tf.Tensor],
        actions: list[tf.Tensor],
        masks: tf.Tensor | None,
        advantages: tf.Tensor,
        scalars: tf.Tensor,
    ) -> tf.Tensor:
        """The gradient step, as a graph. Gives the loss, entropy, KL and gradient norm."""
        policy = self.policy
        count, learning_rate, decay, youth, adding = tf.unstack(scalars)
        features = [x[: tf.size(advantages)] for x in features] or policy.read(batch.observations)
        magnet = self._magnet.distribution(batch, masks) if options.magnet else None
        with optimizer.tape(persistent=True) as tape:
            with tapping(optimizer.affines) as taps:
                outputs, _ = policy.respond(features, masks, batch.states, batch.lengths)
            pi = policy.distribution(outputs, masks)
            log_probs = pi.log_prob(actions)
            loss = policy_loss(log_probs, advantages, count) + regularization(policy)
            if options.entropy_bonus:
                loss -= entropy_reward(pi, options.entropy_bonus, youth, bool(magnet)) / count
            if magnet:
                loss += options.magnet * tf.reduce_sum(pi.kl_divergence(magnet)) / count
            if options.extra_loss:
                loss += extra_loss(options.extra_loss, policy, batch, actions, pi, count)
        gradients, norm = _clipped(optimizer.gradients(tape, loss), options.max_gradient_norm)

        steps = tf.cast(tf.size(advantages), tf.float32)
        with tf.control_dependencies([tf.debugging.check_numerics(norm + loss, "gradient")]):
            curvature = optimizer.observe(tape, taps, log_probs)
            size = StepSize(learning_rate, decay, count / steps)
            divergence = partial(self._divergence, batch, features, masks, outputs)
            kl = optimizer.measured_step(gradients, curvature, size, divergence)
            policy.encoder.update(batch.observations, adding)  # Fixed until now, as when acting.
            if magnet:
                self._magnet.follow()
        return tf.stack([loss, tf.reduce_mean(pi.entropy()), kl, norm])

    @contextmanager
    def fitting(
        self, table: Experience, kl: float, entropy_bonus: float | str
    ) -> Iterator[Callable[[Experience, np.ndarray, float], None]]:
        """Yields the same step for parts of a table, with any weights in A's place, and any share
        of that KL. It has an optimiser of its own, and counts as no update."""
        claim_tensorflow()
        self.weights.check_structure()
        self._statistics.begin(table.observations)
        options, graphs = Options(entropy_bonus=entropy_bonus), dict[Any, Graph]()
        optimizer = make_optimizer(self.policy, "kfac", kl, False, None)

        def step(batch: Experience, weights: np.ndarray, share: float) -> None:
            with self.weights.changing():
                graph = self._graph(options, optimizer, batch, [], graphs)
                self._run(graph, batch, [], weights, (kl, share, 1.0, False))

        self._fitted_at = self.updates
        self.policy.interface.needs_mask |= table.masks is not None
        yield step
        self._magnet.catch_up()

    def optimizer(self, options: Options) -> Optimizer:
        """The policy's optimiser for these options, made on first use."""
        name = optimizer_name(options.optimizer)
        if name not in self._optimizers:
            decays, stored = options.decay_steps is not None, self._stored_optimizers.get(name)
            self._optimizers[name] = make_optimizer(
                self.policy, options.optimizer, options.learning_rate, decays, stored
            )
        return self._optimizers[name]

    def get_state(self) -> State:
        used = {name: optimizer.get_state() for name, optimizer in self._optimizers.items()}
        return {
            "steps": self.steps,
            "updates": self.updates,
            "policy": model_state(self.policy),
            "initial_checksum": self._statistics.initial_checksum,
            "optimizers": self._stored_optimizers | used,
            "advantages": dataclasses.asdict(self._advantages),
            "baseline": self.baseline.get_state(),
            "magnet": self._magnet.get_state(),
            "fitted_at": self._fitted_at,
        }

    def set_state(self, state: State) -> None:
        """Before the first update. A state with no `baseline` leaves that as it is."""
        restore_model(self.policy, state["policy"], "network")
        self.steps, self.updates = state["steps"], state["updates"]
        self._statistics.initial_checksum = state["initial_checksum"]
        self._stored_optimizers = dict(state["optimizers"])
        self._advantages = RunningMoments(**state["advantages"])
        self._fitted_at = state["fitted_at"]
        if state["magnet"]:
            self._magnet.prepare(state["magnet"])
        if state["baseline"]:
            self.baseline.set_state(state["baseline"])

    def _divergence(
        self, batch: Batch, features: list[tf.Tensor], masks: tf.Tensor | None, before: tf.Tensor
    ) -> tf.Tensor:
        """The mean KL from the policy that gave the outputs `before` to the present one."""
        policy = self.policy
        if batch.states is None:
            steps = tf.shape(before)[0]
            rows = tf.range(0, steps, steps // KL_STEPS + 1)
            *features, before = (tf.gather(x, rows) for x in (*features, before))
            masks = None if masks is None else tf.gather(masks, rows)
        after, _ = policy.respond(features, masks, batch.states, batch.lengths)
        old, new = policy.distribution(before, masks), policy.distribution(after, masks)
        return tf.reduce_mean(old.kl_divergence(new))

    def _step_size(self, options: Options) -> tuple[float, float, float]:
        """The learning rate, the share of it to use, and the youth for `entropy_reward`."""
        rates = (self.own_rate, options.learning_rate, 0.0)
        rate = next(rate for rate in rates if isinstance(rate, float))
        youth = decay_at(self.steps + FITTED_AGE * (self._fitted_at is not None), "auto")
        share = (
            youth if options.decay_steps == "auto" else decay_at(self.steps, options.decay_steps)
        )
        if self._fitted_at is not None:
            share *= warm_up(self.updates - self._fitted_at)
        return rate, share, youth

    def _run(
        self,
        graph: Graph,
        experience: Experience,
        features: list[tf.Tensor],
        advantages: np.ndarray,
        scalars: tuple[float, ...],
    ) -> list[float]:
        numbers = np.array([experience.count, *scalars])
        arguments = (features, experience.actions, experience.masks, advantages, numbers)
        try:
            with np.errstate(over="ignore"):  # Too large for float32: the graph will say so.
                return list(graph(Batch.of(experience), *arguments).numpy().tolist())
        except tf.errors.InvalidArgumentError as error:
            if "gradient : Tensor had" not in error.message:
                raise
            raise NotFiniteError(
                f"The gradient of update {self.updates + 1} is not finite, so it was not applied. "
                "Try a lower learning_rate, and keep the normalisation options on."
            ) from None

    def _graph(
        self,
        options: Options,
        optimizer: Optimizer,
        experience: Experience,
        features: list[tf.Tensor],
        graphs: dict[Any, Graph],
    ) -> Graph:
        """Traced once for each thing that changes its ops, which a batch's length rarely does."""
        interface = self.policy.interface
        trainable = tuple(weight.trainable for weight in optimizer.weights)
        chunks = chunks_for(len(experience.rewards), self.policy.encoder.shapes)
        masked, form = experience.masks is not None, Form(chunks, Batch.of(experience).is_ragged())
        key = (optimizer, trainable, masked, form, options.entropy_bonus, options.magnet)
        if key not in graphs:
            optimizer.prepare()
            if options.magnet:
                self._magnet.prepare()
            masks = tf.TensorSpec([None, interface.mask_size], tf.bool) if masked else None
            actions = leaf_specs(interface.actions.leaves)
            specs = (Batch.spec(interface), specs_like(features), actions, masks, PER_STEP)
            step = partial(self._step, options, optimizer)
            with form.traced():
                graphs[key] = Graph(step, *specs, tf.TensorSpec([5]), models=[self.policy])
        return graphs[key]


def _clipped(
    gradients: dict[int, tf.Tensor], limit: float | None
) -> tuple[dict[int, tf.Tensor], tf.Tensor]:
    """The gradients, shortened to `limit` if there is one, and their norm before that."""
    norm = tf.linalg.global_norm([tf.cast(x, tf.float32) for x in gradients.values()] or [0.0])
    if limit:
        share = limit / tf.maximum(norm, limit)
        gradients = {key: x * tf.cast(share, x.dtype) for key, x in gradients.items()}
    return gradients, norm
