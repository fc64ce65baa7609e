"""Games for self-play, and how a policy for each is judged."""

from functools import cache
from itertools import product

import numpy as np
import pettingzoo
from gymnasium import spaces

EQUILIBRIUM = np.array([0.25, 0.5, 0.25])
PAYOFFS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])  # Rock's win pays double.


class DoubleRock(pettingzoo.ParallelEnv):
    """One throw of rock, paper, scissors."""

    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        won, self.agents = int(PAYOFFS[actions["left"], actions["right"]]), []
        over = dict.fromkeys(actions, True)
        return dict.fromkeys(actions, 0), {"left": won, "right": -won}, over, {}, {}


def shown(board: np.ndarray, allowed: np.ndarray) -> dict:
    """As PettingZoo shows a board on which the mover's marks are 1, and the other's −1."""
    planes = np.stack([board == 1, board == -1], axis=-1).astype(np.int8)
    return {"observation": planes, "action_mask": allowed.astype(np.int8)}


def losing_lines(act) -> int:
    """How many games of tic-tac-toe this policy loses, over all replies and both seats."""

    @cache
    def count(cells: tuple, its_turn: bool) -> int:
        board = np.reshape(cells, (3, 3))
        if -3 in (*board.sum(0), *board.sum(1), board.trace(), board[::-1].trace()):
            return its_turn
        free = board.ravel() == 0
        moves = [act(shown(board, free))] if its_turn and free.any() else np.flatnonzero(free)
        after = (-board.ravel() - np.eye(9, dtype=int)[move] for move in moves)
        return sum(count(tuple(each), not its_turn) for each in after)

    return count((0,) * 9, True) + count((0,) * 9, False)


FOURS = np.array(
    [
        [(row + i * down) * 7 + column + i * right for i in range(4)]
        for row, column in product(range(6), range(7))
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        if row + 3 * down < 6 and 0 <= column + 3 * right < 7
    ]
)


def dropped(board: np.ndarray, column: int) -> np.ndarray:
    """A Connect Four board after that move, as the other player sees it."""
    after = -board
    after[np.flatnonzero(board[:, column] == 0)[-1], column] = -1
    return after


def is_lost(board: np.ndarray) -> bool:
    return board.ravel()[FOURS].sum(1).min() == -4


def two_ply(board: np.ndarray, generator: np.random.Generator) -> int:
    """Wins if it can, and otherwise any move that does not lose at once."""

    def worth(after: np.ndarray) -> int:
        replies = np.flatnonzero(after[0] == 0)
        return 1 if is_lost(after) else -any(is_lost(dropped(after, x)) for x in replies)

    columns = generator.permutation(np.flatnonzero(board[0] == 0))
    return max(columns, key=lambda column: worth(dropped(board, column)))


def wins_against_two_ply(act, games: int = 400) -> float:
    generator, wins = np.random.default_rng(0), 0
    for game in range(games):
        board, its_turn = np.zeros((6, 7), int), game % 2 == 0
        while not board[0].all() and not is_lost(board):
            move = act(shown(board, board[0] == 0)) if its_turn else two_ply(board, generator)
            board, its_turn = dropped(board, move), not its_turn
        wins += is_lost(board) and not its_turn
    return wins / games
