"""Tic-tac-toe by self-play. Needs the pettingzoo extra."""

import copy

from tfreinforce import ReinforceAgent

agent = ReinforceAgent("classic/tictactoe-v3", seed=0)
agent.train(10_000)
younger = copy.deepcopy(agent)
agent.train(30_000)

print("Against random play:", result := agent.evaluate(200))
print("Against its younger self:", agent.evaluate(200, deterministic=False, opponent=younger))
score = result.mean_return
