"""The learned value baseline. No gradient flows between it and the policy."""

import dataclasses
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import Options
from tfreinforce.errors import InputError, NotFiniteError
from tfreinforce.learning.advantages import Prediction, RunningMoments
from tfreinforce.learning.baselines.baseline import Baseline
from tfreinforce.learning.graphs import PER_STEP, Batch, Graph, specs_like
from tfreinforce.learning.losses import regularization, value_loss
from tfreinforce.learning.optimizers import make_optimizer, optimizer_name
from tfreinforce.learning.optimizers.optimizer import Optimizer, State, StepSize
from tfreinforce.model.networks.chunks import chunks_for
from tfreinforce.model.networks.taps import tapping
from tfreinforce.model.policy import Policy, ValueNetwork
from tfreinforce.model.recurrence import states_before
from tfreinforce.model.tracing import Form
from tfreinforce.model.weights import model_state, restore_model
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.layout import Arrays
from tfreinforce.system.process import THREAD_PREFIX, claim_tensorflow

MIN_MINIBATCH = 128
MAX_CURVATURE_STEPS = 1024


class ValueBaseline(Baseline):
    """V(s) = mean + std · network(s), by the running moments of the returns."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self._policy, self._options, self._steps = policy, options, options.value_steps
        self.network = ValueNetwork(policy, options)
        self._models = (policy, self.network)
        if set(map(id, policy.weights)) & set(map(id, self.network.weights)):
            raise InputError("network and value_network must not share weights.")
        self._reads_alike = options.network is None and options.value_network is None
        self._optimizer_name = optimizer_name(options.value_optimizer)
        self._stored_optimizers: dict[str, State] = {}
        self._moments = RunningMoments()
        self._generator = np.random.default_rng(derive_seed(options.seed or 0, "minibatches"))
        self._thread = ThreadPoolExecutor(1, THREAD_PREFIX)
        self._fitting: Future[None] | None = None
        self._predict_graphs: dict[bool, Graph] = {}
        self._fit_graphs: dict[tuple[int, ...], Graph] = {}
        self._inputs: list[tf.Tensor] = []  # The network's, for the batch last predicted.

    def predict(self, experience: Experience, options: Options) -> Prediction:
        self.wait()
        ends = (np.cumsum(experience.lengths) - 1)[experience.continues]
        batch, steps = Batch.of(experience), len(experience.rewards)
        graph = self._predict_graph(batch.is_ragged())
        outputs, self._inputs = graph(batch, experience.next_observations, ends)
        values = self._unscale(outputs.numpy())
        features = self._inputs[: len(self._policy.encoder.shapes)] if self._reads_alike else None
        return Prediction(values[:steps], values[steps:], features)

    def values(self, observations: Arrays, state: np.ndarray) -> np.ndarray:
        """V of each observation, given the policy's recurrent state before it."""
        self.wait()
        features = self._features(list(map(tf.constant, observations)))
        outputs = self.network.call(features + ([tf.constant(state)] if state.size else []))
        return self._unscale(outputs.numpy())

    def fit(self, experience: Experience, returns: np.ndarray, rate: float) -> None:
        """The value steps start on another thread, to run beside the next batch's collection."""
        self._moments.add(returns)
        inputs, self._inputs, count = self._inputs, [], len(returns)
        if not self._steps:
            return
        size = max(min(count, MIN_MINIBATCH), count // self._steps)
        rows = np.resize(self._generator.permutation(count), (self._steps, size))
        targets = (returns - self._moments.mean) / (self._moments.std or 1)
        self._fitting = self._thread.submit(
            self._fit_graph(inputs, size), inputs, targets, rows, rate
        )
        if self._options.value_network is not None:  # Its user may read it at any moment.
            self.wait()

    def wait(self) -> None:
        fitting = self._fitting
        if fitting:
            if not fitting.done():
                claim_tensorflow()  # After a fork, its thread is gone.
            fitting.exception()
            self._fitting = None
            fitting.result()

    def needs_raw_features(self) -> bool:
        return self.network.body.needs_raw_features()

    def get_state(self) -> State:
        self.wait()
        used = {self._optimizer_name: self._optimizer.get_state()} if self._fit_graphs else {}
        return {
            "network": model_state(self.network),
            "optimizers": self._stored_optimizers | used,
            "returns": dataclasses.asdict(self._moments),
            "random": self._generator.bit_generator.state,
        }

    def set_state(self, state: State) -> None:
        restore_model(self.network, state["network"], "value_network")
        self._stored_optimizers = dict(state["optimizers"])
        self._moments = RunningMoments(**state["returns"])
        if state["random"]:
            self._generator.bit_generator.state = state["random"]

    @cached_property
    def _optimizer(self) -> Optimizer:
        name, rate = self._optimizer_name, self._options.value_learning_rate
        return make_optimizer(self.network, name, rate, True, self._stored_optimizers.get(name))

    def _predict_graph(self, ragged: bool) -> Graph:
        if ragged not in self._predict_graphs:
            batch, rows = Batch.spec(self._policy.interface), tf.TensorSpec([None], tf.int32)
            with Form(packed=ragged).traced():
                graph = Graph(self._predict, batch, batch.observations, rows, models=self._models)
            self._predict_graphs[ragged] = graph
        return self._predict_graphs[ragged]

    def _fit_graph(self, example: list[tf.Tensor], size: int) -> Graph:
        """For minibatches of that size."""
        chunks = chunks_for(size, self._policy.encoder.shapes)
        key = (chunks, *(weight.trainable for weight in self._optimizer.weights))
        if key not in self._fit_graphs:
            self._optimizer.prepare()
            inputs = specs_like(example)
            rows, rate = tf.TensorSpec([self._steps, None], tf.int32), tf.TensorSpec([])
            with Form(chunks).traced():
                self._fit_graphs[key] = Graph(
                    self._fit, inputs, PER_STEP, rows, rate, models=self._models
                )
        return self._fit_graphs[key]

    def _features(self, observations: list[tf.Tensor]) -> list[tf.Tensor]:
        return self.network.body.read(self._policy.encoder, observations)

    def _unscale(self, outputs: np.ndarray) -> np.ndarray:
        if not np.isfinite(outputs).all():
            raise NotFiniteError("The value network's output is not finite.")
        outputs = outputs.astype(np.float64)
        return self._moments.mean + self._moments.std * outputs if self._steps else outputs

    def _predict(
        self, batch: Batch, next_observations: list[tf.Tensor], ends: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        pairs = zip(batch.observations, next_observations, strict=True)
        inputs = self._features([tf.concat(pair, 0) for pair in pairs])
        if batch.states is not None:  # Each observation goes with the state before it.
            if self._reads_alike:
                features = [x[: tf.reduce_sum(batch.lengths)] for x in inputs]
            else:
                features = self._policy.read(batch.observations)
            _, after = self._policy.respond(features, None, batch.states, batch.lengths)
            before = states_before(after, batch.lengths, batch.states)
            inputs.append(tf.concat([before, tf.gather(after, ends)], 0))
        return self.network.call(inputs), inputs

    def _fit(
        self, inputs: list[tf.Tensor], targets: tf.Tensor, rows: tf.Tensor, rate: tf.Tensor
    ) -> None:
        optimizer, size = self._optimizer, StepSize(rate, tf.constant(1.0))
        with optimizer.tape() as tape, tapping(optimizer.affines) as taps:
            sample = rows[0, :MAX_CURVATURE_STEPS]
            values = self.network.call([tf.gather(x, sample) for x in inputs])
        curvature = optimizer.observe(tape, taps, values)

        def step(index: tf.Tensor) -> list[tf.Tensor]:
            with optimizer.tape() as tape:
                values = self.network.call([tf.gather(x, rows[index]) for x in inputs])
                loss = value_loss(values, tf.gather(targets, rows[index]))
                loss += regularization(self.network)
            optimizer.step(optimizer.gradients(tape, loss), curvature, size)
            return [index + 1]

        tf.while_loop(lambda index: index < self._steps, step, [0])
