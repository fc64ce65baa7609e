"""Evaluates an agent without disturbing its training."""

from collections.abc import Callable

from tfreinforce.config import Options
from tfreinforce.envs.sources import EnvLike, EnvSource
from tfreinforce.errors import InputError
from tfreinforce.spaces.layout import Arrays
from tfreinforce.training.evaluation import Evaluation, EvaluationPlan, evaluate
from tfreinforce.training.trainer import Trainer


def evaluate_agent(
    trainer: Trainer,
    options: Options,
    plan: EvaluationPlan,
    env: EnvLike | None = None,
    weights: Arrays | None = None,
    in_episode: Callable[[], bool] = bool,
) -> Evaluation:
    """Play the agent's own env, or `env`. `in_episode` says whether the user is playing it."""
    task, own = trainer.task, trainer.task.source
    single = options.lanes == 1
    if env is None or (own and env is own.given):
        source = task.sampler().evaluation_source()
        if source.given is not None and in_episode():
            raise InputError(
                "evaluate() plays the agent's own env, which is in the middle of a remembered "
                "episode. Call it after learn() or reset(), or give it another as env=."
            )
        if source.given is task.sampler().source.given:
            task.sampler().make_way(single)
    else:
        if own and own.given is None:
            task.sampler().make_way(single)
        source = EnvSource(env)
    engine = trainer.engine.fixed_at(weights or trainer.learner.weights.get())
    return evaluate(engine, trainer.learner.policy.interface, source, plan, options.as_dict())
