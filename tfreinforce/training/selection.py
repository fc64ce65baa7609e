"""Chooses among the final weights and their snapshots."""

from dataclasses import replace
from statistics import fmean

from tfreinforce.config import Options
from tfreinforce.training.evaluation import Evaluation, EvaluationPlan, confidence_interval
from tfreinforce.training.evaluator import evaluate_agent
from tfreinforce.training.trainer import Trainer

# No evaluation that a user asks for plays these episodes, which would flatter their winner.
PLAYOFF = EvaluationPlan(episodes=64, log_info=(), purpose="selection")
FIRST_ROUND = replace(PLAYOFF, episodes=16, seed=1)  # Enough for weights that are well ahead.
MAX_GREEDY_MISSES = 3  # On some tasks, only a policy that samples can reach the target.


def choose_weights(
    trainer: Trainer, options: Options, reached: float | None, can_go_on: bool = False
) -> str | None:
    """The name of those to export: "final", or a snapshot's; or None, to train on first.

    The training return lags the weights and comes from sampled actions. So if it has fallen, or
    has just `reached` its target, the final weights must prove themselves in greedy play. That
    never happens on the user's own env object, whose episodes are not ours to spend; nor in a
    game, where the best against random play need not be the best.
    """
    scores, snapshots = trainer.task.scores, trainer.task.scores.snapshots
    in_doubt = reached is not None or scores.has_fallen()
    can_go_on &= len(scores.greedy_misses) < MAX_GREEDY_MISSES
    source = trainer.task.sampler().source
    if not in_doubt or source.is_game or source.stand_in().given is not None:
        return "final"

    def play(name: str, plan: EvaluationPlan = PLAYOFF) -> Evaluation:
        return evaluate_agent(trainer, options, plan, weights=snapshots.get(name))

    returns: list[float] = []
    for plan in [PLAYOFF] if reached is None else [FIRST_ROUND, PLAYOFF]:
        final = play("final", plan)
        if reached is None:
            break
        returns += final.returns
        if confidence_interval(returns)[0] >= reached:
            return "final"
        if can_go_on and fmean(returns) < reached:
            scores.greedy_misses.append(trainer.learner.steps)
            return None
    means = {"final": final.mean_return} | {x: play(x).mean_return for x in sorted(snapshots)}
    return max(means, key=means.__getitem__)
