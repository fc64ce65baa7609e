"""The agent's options, each declared once for Python, TOML and the command line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from tfreinforce.errors import InputError
from tfreinforce.fields import (
    Checked,
    function,
    names,
    number,
    one_of,
    optional,
    or_object,
    or_word,
    setting,
    sizes,
    switch,
    text,
    whole,
)

# These decide what a network's weights mean, so a stored agent cannot take other values.
ARCHITECTURE = (
    *("hidden_sizes", "recurrent", "normalize_observations", "value_activation", "initial_std"),
    *("activation", "layer_norm", "value_hidden_sizes", "network", "value_network"),
    *("encoder", "head"),
)
GROUP_SIZE = 8
POINTER = "pointer"  # As a network.


@dataclass(frozen=True)
class Options(Checked):
    """Every option, with the value in use. Each loop has defaults of its own over these."""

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
        "value",
        one_of("value", "group", "mean", "none"),
        "What is subtracted from it: value, group, mean or none.",
    )
    group_size: int | None = setting(
        None,
        optional(whole(2)),
        "Episodes that train() plays from each start, for the group baseline; up to 8 if unset.",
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
    decay_steps: int | str | None = setting(
        None,
        optional(or_word("auto", whole(1))),
        "Env steps over which step sizes fall linearly; auto needs no budget; never if unset.",
    )
    entropy_bonus: float | str = setting(
        0.003,
        or_word("auto", number(0)),
        "Weight of the reward for staying random; auto keeps choices from settling too early.",
    )
    magnet: float = setting(
        0.0,
        number(0),
        "Weight of the KL to a slow copy of the policy, which damps self-play's cycles.",
    )
    extra_loss: Any = setting(
        None,
        optional(function),
        "A function of a batch's observations, actions and distribution, added to the loss.",
    )
    max_gradient_norm: float | None = setting(
        None, optional(number(1e-12)), "Clip the policy's gradient to this norm; never if unset."
    )
    normalize_observations: bool = setting(
        True, switch, "Standardise Box observations by running statistics, inside the policy."
    )
    scale_advantages: bool = setting(True, switch, "Divide A by its running root mean square.")
    value_steps: int = setting(4, whole(0), "Gradient steps of the value baseline per update.")
    value_lambda: float | None = setting(
        None,
        optional(number(0, 1)),
        "The lambda of the value baseline's targets; gae_lambda if unset.",
    )
    value_activation: str = setting(
        "relu", one_of("tanh", "relu"), "Of the built-in value network's layers: tanh or relu."
    )
    value_optimizer: str = setting("kfac", text, "The name of the value baseline's optimiser.")
    value_learning_rate: float = setting(2e-3, number(0), "The value baseline's step size.")
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), sizes, "Widths of the built-in policy's layers."
    )
    value_hidden_sizes: tuple[int, ...] | None = setting(
        None, optional(sizes), "The value network's; hidden_sizes, but 128 or more, if unset."
    )
    activation: str = setting(
        "relu", one_of("tanh", "relu"), "Of the built-in policy's layers: tanh or relu."
    )
    layer_norm: bool = setting(
        True, switch, "Normalise each dense layer of the built-in networks before its activation."
    )
    encoder: str = setting(
        "auto",
        one_of("auto", "plain"),
        "plain leaves images uncentred, under two convolutions, and ignores inputs' names.",
    )
    initial_std: float | str = setting(
        "auto",
        or_word("auto", number(0.01, 10)),
        "Deviation of Box actions at the start, in half their range; auto is less for many.",
    )
    recurrent: str | None = setting(
        None, optional(one_of("gru", "lstm")), "Give the policy a memory: gru or lstm."
    )
    network: Any = setting(
        None,
        optional(or_object(text)),
        "The policy's body: a Keras model, a factory, a factory's module:name, or pointer.",
    )
    head: bool = setting(
        True, switch, "Put a dense layer after the network; if not, it gives the logits or means."
    )
    value_network: Any = setting(
        None, optional(or_object(text)), "The same for the value baseline."
    )
    log_info: tuple[str, ...] = setting(
        (), names, "Numbers to report from each episode's last info."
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
        if self.group_size and self.baseline != "group":
            raise InputError(f'group_size needs baseline="group", got "{self.baseline}".')
        if self.baseline == "group":
            self.group_size_for(self.lanes)
        if self.network == POINTER and self.recurrent:
            raise InputError('network="pointer" has no recurrent form: put the state in its items.')
        if self.value_network == POINTER:
            raise InputError('Leave value_network unset: it follows network="pointer".')
        if not self.head and (self.network is None or self.recurrent):
            raise InputError("head=False needs a network of your own, and no recurrent.")
        if self.value_network is not None and self.baseline != "value":
            raise InputError(f'value_network needs baseline="value", got "{self.baseline}".')

    def group_size_for(self, lanes: int) -> int:
        """If it is unset, as near to `GROUP_SIZE` as a batch of that many episodes allows."""
        fitting = (size for size in range(GROUP_SIZE, 1, -1) if lanes % size == 0)
        size = self.group_size or next(fitting, max(lanes, 2))
        if lanes % size:
            raise InputError(
                f"A batch is whole groups, so the number of lanes ({lanes}) must be a multiple of "
                f"group_size ({size})."
            )
        return size

    @property
    def bootstraps(self) -> bool:
        """Whether the baseline can stand in for the rewards after a cut."""
        return self.baseline == "value" and self.returns == "to-go"


class AgentOptions(TypedDict, total=False):
    """`Options` as keyword arguments, for editors and type checkers."""

    seed: int | None
    gamma: float
    returns: Literal["to-go", "episode", "outcome"]
    baseline: Literal["value", "group", "mean", "none"]
    group_size: int | None
    gae_lambda: float
    horizon: int | None
    success_return: float | None
    lanes: int
    max_episode_steps: int
    optimizer: Any
    learning_rate: Any
    decay_steps: int | Literal["auto"] | None
    entropy_bonus: float | Literal["auto"]
    magnet: float
    extra_loss: Callable[[Any, Any, Any], Any] | None
    max_gradient_norm: float | None
    normalize_observations: bool
    scale_advantages: bool
    value_steps: int
    value_lambda: float | None
    value_activation: Literal["tanh", "relu"]
    value_optimizer: str
    value_learning_rate: float
    hidden_sizes: Sequence[int]
    value_hidden_sizes: Sequence[int] | None
    activation: Literal["tanh", "relu"]
    layer_norm: bool
    encoder: Literal["auto", "plain"]
    initial_std: float | Literal["auto"]
    recurrent: Literal["gru", "lstm"] | None
    network: Any
    head: bool
    value_network: Any
    log_info: Sequence[str]


def overriding(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The `given` options, and as many of the `defaults` as go with them."""
    values, dropped = {**defaults, **given}, []
    for kind in ("optimizer", "value_optimizer"):  # A step size means something else to each.
        if kind in given and _name(given[kind]) != _name(defaults.get(kind, given[kind])):
            dropped.append(kind.replace("optimizer", "learning_rate"))
    if callable(given.get("learning_rate")) or not isinstance(given.get("optimizer", ""), str):
        dropped.append("decay_steps")
    estimator = Options.of({k: values[k] for k in ("returns", "baseline") if k in values})
    if not estimator.bootstraps:
        dropped += ["horizon", "gae_lambda", "value_lambda"]
    if estimator.baseline != "value":
        dropped.append("value_network")
    if estimator.baseline != "group":
        dropped.append("group_size")
    if (size := given.get("group_size")) and "lanes" not in given:
        values["lanes"] = -(-values.get("lanes", 1) // size) * size
    return {name: value for name, value in values.items() if name in given or name not in dropped}


def _name(optimizer: Any) -> str:
    return (optimizer if isinstance(optimizer, str) else type(optimizer).__name__).lower()
