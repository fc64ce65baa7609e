"""Toy envs with known answers."""

import os
import signal
import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes [step number, length], pays 1 a step, and ends after `length` steps."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, np.inf, (2,))

    def __init__(self, length=3, truncate=False):
        self.length, self.truncate = length, truncate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.array([0, self.length or 0], np.float32), {}

    def step(self, action):
        self.time += 1
        done = self.time == self.length
        observation = np.array([self.time, self.length or 0], np.float32)
        return observation, 1.0, done and not self.truncate, done and self.truncate, {}


class OneShot(gym.Env):
    """One step: a random observation, and `reward(observation, action)`."""

    def __init__(self, observation_space, action_space, reward):
        self.observation_space, self.action_space = observation_space, action_space
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation, float(self.reward(self.observation, action)), True, False, {}


class Masked(gym.Env):
    """A higher action pays more, and a random one is forbidden. `where` is how it says so."""

    action_space = spaces.Discrete(3)

    def __init__(self, where, length=4):
        self.where, self.length = where, length
        self.observation_space = spaces.Box(0, 1, (1,))
        if where == "observation":
            parts = {"x": self.observation_space, "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)
        if where == "method":
            self.action_masks = lambda: self.mask

    def observe(self):
        self.mask = (np.arange(3) != self.np_random.integers(3)).astype(np.int8)
        if self.time == self.length:
            self.mask[:] = 0
        observation = np.zeros(1, np.float32)
        if self.where == "observation":
            observation = {"x": observation, "action_mask": self.mask}
        return observation, {"action_mask": self.mask} if self.where == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.mask[action], "a forbidden action"
        best = action == np.flatnonzero(self.mask)[-1]
        self.time += 1
        observation, info = self.observe()
        return observation, float(best), self.time == self.length, False, info


class Recall(gym.Env):
    """Shows a cue, then nothing, and pays for repeating the cue at the fourth step."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(2), 0
        return np.array([2 * self.cue - 1], np.float32), {}

    def step(self, action):
        self.time += 1
        done = self.time == 4
        return np.zeros(1, np.float32), float(done and action == self.cue), done, False, {}


class Failing(Counter):
    def __init__(self, how):
        super().__init__()
        self.how, self.steps = how, 0

    def step(self, action):
        self.steps += 1
        if self.how == "tensorflow":
            print("an env may print")
            assert "tensorflow" not in sys.modules
        elif self.steps == 5 and self.how == "raise":
            raise RuntimeError("the simulator broke")
        elif self.steps == 5:
            if self.how == "fork" and not os.fork():  # A helper that outlives its worker.
                signal.pause()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


class Ledger(gym.Env):
    """Walks through a data set, one row for each episode, and notes all that is done to it."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, length=7, pay=1.0, key=None):
        self.length, self.pay = length, pay
        self.rows = self.steps = self.closed = self.time = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rows, self.time = self.rows + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.steps, self.time = self.steps + 1, self.time + 1
        info = {"fill_rate": self.time / 10, "is_success": self.time == self.length}
        return self.observe(), self.pay * action, self.time == self.length, False, info

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)

    def close(self):
        self.closed += 1


def noting(kind, made, **arguments):
    """A factory that adds each env to the list `made`."""

    def make():
        made.append(kind(**arguments))
        return made[-1]

    return make
