"""Lands the lunar lander from Python, with no options. Needs the box2d extra."""

from tfreinforce import ReinforceAgent

agent = ReinforceAgent("LunarLander-v3", seed=0)
result = agent.train(1_000_000, target_return=200, workers=2)
print(f"{result.mean_return:.0f} after {result.steps:,} steps and {result.seconds:.0f} s")

score = agent.evaluate(episodes=50).mean_return
print(f"greedy return: {score:.0f}")
agent.export("my_lander")
