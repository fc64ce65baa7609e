"""Problems of choosing among items, each with its usual rule, and the first with a vector form.

The knapsack and the deliveries are in raw units, and had no say in any default.
"""

import itertools
from functools import cache

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

FIRST_INSTANCE = 10**6  # The seed of the first instance that is scored.
INSTANCES = 2000


class Tour(gym.Env):
    """One lane of `Tours`, as a plain env."""

    observation_space, action_space = spaces.Box(-2, 2, (20, 8)), spaces.Discrete(20)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        places = self.np_random.random((20, 2))
        offsets = places - places[:, None]
        self._views = np.zeros((20, 20, 8), np.float32)  # From each city, with none visited.
        self._views[..., :2], self._views[..., 2:4] = places, offsets
        self._views[..., 4] = np.hypot(offsets[..., 0], offsets[..., 1])
        self._views[..., 5], self._views[..., 7] = self._views[0, :, 4], np.eye(20)
        self._visited = np.zeros(20, bool)
        return self._shown(0)

    def step(self, action):
        there, home = self._rows[action, 4:6].tolist()
        rows, info = self._shown(action)
        done = bool(self._visited.all())
        return rows, -there - done * home, done, False, info

    def _shown(self, city):
        self._visited[city], self._rows = True, self._views[city]
        self._rows[:, 6] = self._visited
        return self._rows, {"action_mask": ~self._visited}


class Tours(VectorEnv):
    """Tours of random cities in the unit square, from the first and back to it. A city's row is
    its place, its offset and distance from here, its distance from home, visited, and here."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, lanes: int, cities: int = 20) -> None:
        self.num_envs, self._cities, self._lanes = lanes, cities, np.arange(lanes)
        self.single_observation_space = spaces.Box(-2, 2, (cities, 8))
        self.single_action_space = spaces.Discrete(cities)
        self.observation_space = batch_space(self.single_observation_space, lanes)
        self.action_space = batch_space(self.single_action_space, lanes)

    def reset(self, *, seed=None, options=None):
        if not isinstance(seed, list):
            seed = [None if seed is None else seed + lane for lane in range(self.num_envs)]
        maps = {x: np.random.default_rng(x).random((self._cities, 2)) for x in seed}
        self._rows = np.zeros((self.num_envs, self._cities, 8), np.float32)
        self._rows[..., :2] = [maps[x] for x in seed]
        self._left = self._cities
        self._move(np.zeros(self.num_envs, int))
        self._rows[..., 5] = self._rows[..., 4]
        return self._shown()

    def step(self, actions):
        never = np.zeros(self.num_envs, bool)
        if not self._left:
            rows, info = self.reset()
            return rows, np.zeros(self.num_envs), never, never, info
        there, home = self._rows[self._lanes, actions, 4:6].T
        self._move(actions)
        rows, info = self._shown()
        return rows, -(there + home * (not self._left)), never | (not self._left), never, info

    def _move(self, cities):
        rows, self._left = self._rows, self._left - 1
        rows[..., 7] = 0
        rows[self._lanes, cities, 6:] = 1
        rows[..., 2:4] = rows[..., :2] - rows[self._lanes, cities, None, :2]
        rows[..., 4] = np.hypot(rows[..., 2], rows[..., 3])

    def _shown(self):
        return self._rows.copy(), {"action_mask": self._rows[..., 6] == 0}


def tour_length(policy, cities: int = 20, instances: int = INSTANCES) -> float:
    """The mean over fixed instances, of one greedy tour each. `policy` takes batches."""
    env, total = Tours(instances, cities), 0.0
    rows, info = env.reset(seed=FIRST_INSTANCE)
    for _ in range(cities - 1):
        rows, rewards, _, _, info = env.step(policy(rows, info["action_mask"]))
        total -= rewards.mean()
    return float(total)


def farthest_insertion(places: np.ndarray) -> float:
    """The length of the tour that grows by the city farthest from it, put where it adds least."""
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    tour = [int(distances.max(axis=1).argmax())]
    while len(tour) < len(places):
        city, onward = int(distances[tour].min(axis=0).argmax()), np.roll(tour, -1)
        detours = distances[city, tour] + distances[city, onward] - distances[tour, onward]
        tour.insert(detours.argmin() + 1, city)
    return float(distances[tour, np.roll(tour, -1)].sum())


def scored_places(cities: int = 20) -> np.ndarray:
    """[instances, cities, 2], of the instances that `tour_length` plays."""
    return Tours(INSTANCES, cities).reset(seed=FIRST_INSTANCE)[0][..., :2]


class Knapsack(gym.Env):
    """Parcels of 1 to 30 kg, each worth about 10 euros a kilo, for a van that takes 70 kg."""

    ITEMS, CAPACITY = 15, 70
    action_space = spaces.Discrete(ITEMS)
    observation_space = spaces.Dict(
        parcels=spaces.Box(0, 1000, (ITEMS, 3)), room=spaces.Box(0, CAPACITY, (1,))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.weights = self.np_random.integers(1, 31, self.ITEMS)
        self.values = 10 * self.weights + self.np_random.uniform(0, 100, self.ITEMS)
        self.packed, self.room = np.zeros(self.ITEMS, bool), self.CAPACITY
        return self._shown()

    def step(self, action):
        self.packed[action], self.room = True, self.room - self.weights[action]
        observation, info = self._shown()
        return observation, self.values[action], not info["action_mask"].any(), False, info

    def usual(self, observation, mask):
        """The most value for its weight."""
        return np.argmax(mask * self.values / self.weights)

    def optimum(self) -> float:
        best = np.zeros(self.CAPACITY + 1)
        for weight, value in zip(self.weights, self.values, strict=True):
            best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
        return best[-1]

    def _shown(self):
        parcels = np.column_stack([self.weights, self.values, self.packed]).astype(np.float32)
        mask = ~self.packed & (self.weights <= self.room)
        return {"parcels": parcels, "room": np.float32([self.room])}, {"action_mask": mask}


class Deliveries(gym.Env):
    """A van that carries 200 kg serves 8 customers within 50 km, from a depot, which is row 0.
    A row is the offset and distance from here, the distance from the depot, the kilos still
    wanted, and whether it is the depot."""

    STOPS, CAPACITY = 9, 200
    action_space = spaces.Discrete(STOPS)
    observation_space = spaces.Dict(
        stops=spaces.Box(-100, 100, (STOPS, 6)), load=spaces.Box(0, CAPACITY, (1,))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places = self.np_random.uniform(0, 50, (self.STOPS, 2))
        self.distances = np.linalg.norm(self.places[:, None] - self.places, axis=2)
        self.wanted = np.append(0, self.np_random.integers(10, 91, self.STOPS - 1))
        self.here, self.load = 0, self.CAPACITY
        return self._shown()

    def step(self, action):
        driven, self.here = self.distances[self.here, action], action
        self.load = self.load - self.wanted[action] if action else self.CAPACITY
        self.wanted[action] = 0
        done = not self.wanted.any()
        observation, info = self._shown()
        return observation, -driven - done * self.distances[action, 0], done, False, info

    def usual(self, observation, mask):
        """The nearest customer whose order is on board, or else the depot."""
        distances = np.where(mask, self.distances[self.here], np.inf)[1:]
        return distances.argmin() + 1 if mask[1:].any() else 0

    def optimum(self) -> float:
        @cache
        def shortest(here: int, load: int, left: frozenset) -> float:
            if not left:
                return self.distances[here, 0]
            onward = (
                self.distances[here, x] + shortest(x, load - self.wanted[x], left - {x})
                for x in left
                if self.wanted[x] <= load
            )
            back = [self.distances[here, 0] + shortest(0, self.CAPACITY, left)] if here else []
            return min(itertools.chain(onward, back))

        return -shortest(0, self.CAPACITY, frozenset(range(1, self.STOPS)))

    def _shown(self):
        columns = (self.distances[self.here], self.distances[0], self.wanted, np.eye(self.STOPS)[0])
        stops = np.column_stack([self.places - self.places[self.here], *columns])
        mask = (self.wanted > 0) & (self.wanted <= self.load)
        mask[0] = self.here != 0
        observation = {"stops": stops.astype(np.float32), "load": np.float32([self.load])}
        return observation, {"action_mask": mask}


def gap_closed(env: Knapsack | Deliveries, policy, instances: int = 500) -> dict:
    """The share of the way from the usual rule's mean return to the optimum's."""

    def played(act, seed: int) -> float:
        (observation, info), total, done = env.reset(seed=seed), 0.0, False
        while not done:
            observation, reward, done, _, info = env.step(act(observation, info["action_mask"]))
            total += reward
        return total

    def exact(seed: int) -> float:
        env.reset(seed=seed)
        return env.optimum()

    seeds = range(FIRST_INSTANCE, FIRST_INSTANCE + instances)
    ours, usual = (np.mean([played(act, x) for x in seeds]) for act in (policy, env.usual))
    best = np.mean(list(map(exact, seeds)))
    return {"ours": ours, "usual": usual, "best": best, "closed": (ours - usual) / (best - usual)}
