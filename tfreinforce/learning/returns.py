"""What each action is credited with. Steps come as segments of `lengths`, end to end."""

from collections.abc import Sequence

import numpy as np


def discounted_sums(terms: np.ndarray, discount: float, lengths: np.ndarray) -> np.ndarray:
    """y[t] = terms[t] + discount · y[t+1] within each segment. `terms` is [steps]."""
    sums = terms.astype(np.float64)
    reach = np.full(len(sums), discount, np.float64)  # The weight of sums[t + span] in y[t].
    reach[np.cumsum(lengths) - 1] = 0
    span, longest = 1, lengths.max()
    while span < longest:  # Each pass doubles the number of terms summed.
        sums[:-span] += reach[:-span] * sums[span:]
        reach[:-span] *= reach[span:]
        span *= 2
    return sums


def rewards_to_go(rewards: np.ndarray, lengths: np.ndarray, gamma: float) -> np.ndarray:
    """G[t] = r[t] + γ·G[t+1]."""
    return discounted_sums(rewards, gamma, lengths)


def episode_returns(rewards: np.ndarray, lengths: np.ndarray, gamma: float) -> np.ndarray:
    """G[t] = G[0], for every step of an episode."""
    return np.repeat(rewards_to_go(rewards, lengths, gamma)[first_steps(lengths)], lengths)


def outcome_returns(succeeded: np.ndarray, lengths: np.ndarray, gamma: float) -> np.ndarray:
    """G[t] = ±γⁿ for the action n steps before the end. `succeeded` is [segments]."""
    rewards = np.zeros(lengths.sum())
    rewards[np.cumsum(lengths) - 1] = np.where(succeeded, 1, -1)
    return rewards_to_go(rewards, lengths, gamma)


def lambda_returns(
    rewards: np.ndarray,
    lengths: np.ndarray,
    gamma: float,
    gae_lambda: float,
    values: np.ndarray,
    final_values: np.ndarray,
) -> np.ndarray:
    """G[t] = r[t] + γ·((1−λ)·V[t+1] + λ·G[t+1]), and r + γ·`final_values` at a segment's end.

    `values` is [steps]; `final_values` is [segments], zero where the episode terminated.
    """
    following = (1 - gae_lambda) * np.roll(values, -1)
    following[np.cumsum(lengths) - 1] = final_values
    return discounted_sums(rewards + gamma * following, gamma * gae_lambda, lengths)


def split_after(
    ends: np.ndarray, lengths: np.ndarray, final_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lengths and final values of segments that also terminate where `ends`, [steps]."""
    is_last, values = ends.copy(), np.zeros(len(ends))
    is_last[np.cumsum(lengths) - 1], values[np.cumsum(lengths) - 1] = True, final_values
    return np.diff(np.flatnonzero(is_last), prepend=-1), (values * ~ends)[is_last]


def means_of_others(returns: np.ndarray, earlier: Sequence[float] = ()) -> np.ndarray:
    """For each of `returns`, the mean of the rest of its row and of `earlier`; 0 if of none."""
    others = returns.shape[-1] + len(earlier) - 1
    return (returns.sum(-1, keepdims=True) + np.sum(earlier) - returns) / max(others, 1)


def first_steps(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths
