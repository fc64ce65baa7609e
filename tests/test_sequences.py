"""Any order of calls leaves one policy, and one count of steps."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.toy_envs import Ledger, noting
from tfreinforce import InputError, ReinforceAgent, load_policy

PROBES = np.array([[0.3, -0.8], [-0.5, 0.1]], np.float32)


class Steered(Ledger):
    action_space = spaces.Box(-50, 50, (1,))

    def step(self, action):
        return super().step(float(action[0]) / 50)


class Sequences(RuleBasedStateMachine):
    @initialize(is_object=st.booleans(), horizon=st.sampled_from([{}, {"horizon": None}]))
    def begin(self, is_object, horizon):
        self.folder, self.made = Path(tempfile.mkdtemp()), []
        self.by_hand = Steered()
        self.env = self.by_hand if is_object else noting(Steered, self.made)
        self.agent = ReinforceAgent(self.env, seed=0, hidden_sizes=(4,), lanes=2, **horizon)
        self.observation, self.remembered, self.counted = None, 0, 0

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def env_steps(self):
        return sum(env.steps for env in (self.by_hand, *self.made))

    def greedy(self, policy):
        return pytest.approx([policy.act(x, deterministic=True)[0] for x in PROBES], abs=1e-3)

    @rule(steps=st.integers(1, 9))
    def act_and_remember(self, steps):
        for _ in range(steps):
            if self.observation is None:
                self.observation, _ = self.by_hand.reset(seed=self.counted)
            action = self.agent.act(self.observation)
            following, reward, terminated, *_ = self.by_hand.step(action)
            self.agent.remember(self.observation, action, reward, terminated)
            self.observation = None if terminated else following
        self.remembered += steps

    @precondition(lambda self: self.remembered)
    @rule()
    def learn(self):
        assert self.agent.learn().steps == self.remembered
        self.counted += self.remembered
        self.observation, self.remembered = None, 0

    @rule(steps=st.integers(1, 100))
    def train(self, steps):
        before = self.env_steps()
        self.agent.train(steps, progress=False)
        self.counted += self.env_steps() - before

    @rule()
    def evaluate(self):
        try:
            assert self.agent.evaluate(2).lengths == [7, 7]
        except InputError:
            assert self.env is self.by_hand and self.observation is not None

    @rule(how=st.sampled_from(["assign", "set_weights", "graph"]), size=st.floats(-0.1, 0.1))
    def change_the_weights(self, how, size):
        policy, bias = self.agent.policy, self.agent.policy.head.bias
        if how == "assign":
            bias.assign([size])
        elif how == "graph":
            tf.function(lambda: bias.value.assign_add([size]), autograph=False)()
        else:
            policy.set_weights(
                [*policy.get_weights()[:-4], *(x + size for x in policy.get_weights()[-4:])]
            )

    @rule(go_on=st.booleans())
    def save_and_load(self, go_on):
        self.agent.save(self.folder / "agent")
        loaded = ReinforceAgent.load(self.folder / "agent", self.env)
        assert self.greedy(loaded) == self.greedy(self.agent).expected
        if go_on:
            self.agent, self.observation, self.remembered = loaded, None, 0

    @rule()
    def export(self):
        exported = load_policy(self.agent.export(self.folder / "a.tflite"))
        assert self.greedy(exported) == self.greedy(self.agent).expected

    @invariant()
    def one_policy_and_one_count(self):
        acted = self.greedy(self.agent)  # First, since reading the weights wakes their watch.
        assert acted == np.clip(50 * self.agent.policy(PROBES).numpy()[:, 0], -50, 50).tolist()
        self.greedy(self.agent)
        assert self.agent.steps == self.counted

    @rule()
    def distribution(self):
        means = np.clip(self.agent.distribution(PROBES).mean().numpy()[:, 0], -50, 50)
        assert self.greedy(self.agent) == means.tolist()


TestSequences = Sequences.TestCase
TestSequences.settings = settings(max_examples=6, stateful_step_count=25, phases=[Phase.generate])
