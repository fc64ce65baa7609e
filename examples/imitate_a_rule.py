"""Start from a rule of thumb, and let training improve on it."""

import gymnasium as gym

from tfreinforce import ReinforceAgent

env, observations, actions = gym.make("MountainCar-v0"), [], []
for episode in range(20):
    (observation, _), done = env.reset(seed=episode), False
    while not done:
        observations.append(observation)
        actions.append(2 if observation[1] >= 0 else 0)  # Push the way that it is rolling.
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        done = terminated or truncated
print(f"The rule: mean return {-len(actions) / 20:.1f}.")

agent = ReinforceAgent("MountainCar-v0", seed=0)
agent.imitate(observations, actions)
print("Its clone:", agent.evaluate())
agent.train(60_000)
print("Trained on:", result := agent.evaluate())
score = result.mean_return
