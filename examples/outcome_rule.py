"""The simplest credit: +1 for the actions of an episode that succeeded, −1 for the others."""

from functools import partial

import gymnasium as gym

from tfreinforce import ReinforceAgent


def main(seed: int = 0) -> float:
    """The greedy policy's return, which is 1 at the goal."""
    agent = ReinforceAgent(
        partial(gym.make, "FrozenLake-v1", is_slippery=False),
        seed=seed,
        returns="outcome",
        baseline="none",
        gamma=0.99,  # At 1, nothing would speak against walking into a wall on the way.
        lanes=64,  # At first, about one episode in 70 succeeds.
        optimizer="adam",
        learning_rate=3e-3,
        decay_steps=None,
        entropy_bonus=0,
        # With no baseline, the default network often fails to learn this.
        activation="tanh",
        layer_norm=False,
    )
    agent.train(150_000)
    return agent.evaluate(episodes=1).mean_return


if __name__ == "__main__":
    score = main()
    print("The greedy policy", "reaches the goal." if score else "fails.")
