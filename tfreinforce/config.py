"""The agent's options and the rules for stopping, each with its one default."""

from dataclasses import dataclass
from typing import Any

from tfreinforce.errors import InputError
from tfreinforce.fields import (
    Checked,
    number,
    one_of,
    optional,
    or_object,
    setting,
    sizes,
    switch,
    text,
    whole,
)


@dataclass(frozen=True)
class Options(Checked):
    """What `ReinforceAgent(env, **options)` takes."""

    seed: int | None = setting(
        None, optional(whole(0)), "Seed for weights, actions and envs; drawn at random if unset."
    )
    gamma: float = setting(0.99, number(0, 1), "Discount per step.")
    returns: str = setting(
        "to-go",
        one_of("to-go", "episode", "outcome"),
        "What an action is credited with: to-go, episode or outcome.",
    )
    baseline: str = setting(
        "value", one_of("value", "mean", "none"), "What is subtracted from it: value, mean or none."
    )
    gae_lambda: float = setting(
        1.0, number(0, 1), "1 is Monte Carlo; less trades variance for bias."
    )
    horizon: int | None = setting(
        None, optional(whole(1)), "Learn every this many steps per lane; whole episodes if unset."
    )
    success_return: float | None = setting(
        None,
        optional(number()),
        "The return that counts as an outcome of +1; the env's reward threshold if unset.",
    )
    lanes: int = setting(8, whole(1), "Episodes or windows that train() plays for each update.")
    max_episode_steps: int = setting(
        30_000, whole(1), "Where an episode is cut if its env declares no time limit."
    )
    optimizer: Any = setting(
        "adam", or_object(text), "kfac, or any Keras optimiser or its name (adam, muon, sgd, ...)."
    )
    learning_rate: Any = setting(
        1e-3, or_object(number(0)), "The policy's step size; for kfac, the KL divergence per step."
    )
    decay_steps: int | None = setting(
        None, optional(whole(1)), "Env steps over which step sizes fall linearly; never if unset."
    )
    entropy_bonus: float = setting(0.003, number(0), "Weight of the reward for staying random.")
    max_gradient_norm: float | None = setting(
        None, optional(number(1e-12)), "Clip the policy's gradient to this norm; never if unset."
    )
    normalize_observations: bool = setting(
        True, switch, "Standardise Box observations by running statistics, inside the policy."
    )
    scale_advantages: bool = setting(True, switch, "Divide A by its running root mean square.")
    value_steps: int = setting(4, whole(0), "Gradient steps of the value baseline per update.")
    value_lambda: float | None = setting(
        None, optional(number(0, 1)), "The λ of the value baseline's targets; gae_lambda if unset."
    )
    value_activation: str = setting(
        "tanh", one_of("tanh", "relu"), "Of the built-in value network's layers: tanh or relu."
    )
    value_optimizer: str = setting("kfac", text, "The name of the value baseline's optimiser.")
    value_learning_rate: float = setting(2e-3, number(0), "The value baseline's step size.")
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), sizes, "Widths of the built-in networks' layers."
    )
    initial_std: float = setting(
        0.6, number(0.01, 10), "Spread of Box actions at the start, as a share of half their range."
    )
    recurrent: str | None = setting(
        None, optional(one_of("gru", "lstm")), "Give the policy a memory: gru or lstm."
    )
    network: Any = setting(
        None,
        optional(or_object(text)),
        "The policy's body: a Keras model, a factory, or a factory's module:name.",
    )
    value_network: Any = setting(
        None, optional(or_object(text)), "The same for the value baseline."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        bootstrapping = {
            "horizon": self.horizon is not None,
            "gae_lambda below 1": self.gae_lambda < 1,
            "value_lambda below 1": self.value_lambda not in (None, 1),
        }
        for name, used in bootstrapping.items():
            if used and not self.bootstraps:
                raise InputError(
                    f'{name} needs baseline="value" and returns="to-go", '
                    f'got baseline="{self.baseline}" and returns="{self.returns}".'
                )
        if self.value_network is not None and self.baseline != "value":
            raise InputError(f'value_network needs baseline="value", got "{self.baseline}".')

    @property
    def bootstraps(self) -> bool:
        """Whether the baseline can stand in for the rewards after a cut."""
        return self.baseline == "value" and self.returns == "to-go"


@dataclass(frozen=True)
class StopRules(Checked):
    """Training stops after the first update that meets any of these."""

    steps: int | None = setting(None, optional(whole(1)), "Stop after this many env steps.")
    episodes: int | None = setting(None, optional(whole(1)), "Stop after this many episodes.")
    seconds: float | None = setting(None, optional(number(0)), "Stop after this many seconds.")
    target_return: float | None = setting(
        None, optional(number()), "Stop when the last 100 training episodes average this."
    )
