"""An env described as plain data, so that a config, a checkpoint or an export can name it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import VectorEnv

from tfreinforce.envs import atari
from tfreinforce.envs.games import as_env
from tfreinforce.errors import (
    InputError,
    MissingExtraError,
    ReinforceError,
    describe,
    require,
    resolve,
    suggestion,
)

GAME_FAMILIES = ("atari", "butterfly", "classic", "sisl")  # The namespaces of PettingZoo's ids.
EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


@dataclass(frozen=True)
class EnvDescription:
    # "Id-v0"; "module:Id-v0", to import the module that registers it; or "module:factory".
    id: str
    args: dict[str, Any] = field(default_factory=dict)
    wrappers: list[dict[str, Any]] = field(default_factory=list)  # {"name": ..., **arguments}
    envpool: bool = False
    atari: bool = False  # Whether the game has the usual preprocessing.

    def __post_init__(self) -> None:
        if self.atari and (self.wrappers or self.envpool):
            raise InputError("atari runs on ale-py's vector env, so takes no wrappers or envpool.")

    def as_usual(self) -> EnvDescription:
        """With preprocessing if it is an Atari game, unless the user has seen to that."""
        as_it_comes = not self.wrappers and not self.envpool and "obs_type" not in self.args
        return replace(self, atari=as_it_comes and self.name.startswith(atari.NAMESPACE))

    @property
    def name(self) -> str:
        """The id without its module."""
        return self.id.rpartition(":")[2]

    def same_task(self, other: EnvDescription) -> bool:
        tasks = [(x.name, x.without_window().args, x.wrappers, x.atari) for x in (self, other)]
        return tasks[0] == tasks[1]

    def without_window(self) -> EnvDescription:
        args = {k: v for k, v in self.args.items() if (k, v) != ("render_mode", "human")}
        return replace(self, args=args)

    def check_trusted(self, remedy: str) -> None:
        """Refuse to follow a stored file, if that would import something that the file chose."""
        for name in (self.id, *(wrapper["name"] for wrapper in self.wrappers)):
            if ":" in name and not gymnasium_wrapper(name):
                raise InputError(
                    f"The file names {name}, and a file is not trusted to import code. {remedy}."
                )

    def maker(self) -> Callable[..., Any]:
        """A function that makes the env, also in a process where its id is not registered."""
        return partial(self._make, self.entry())

    def entry(self) -> EnvSpec | Callable[..., Any]:
        """The registered spec, or the factory."""
        module_name, _, name = self.id.rpartition(":")
        try:
            module = import_module(module_name) if module_name else None
        except Exception as error:
            raise InputError(f"Importing {module_name} failed: {describe(error)}") from error
        if name.startswith(atari.NAMESPACE):
            require("ale_py", name, "atari")
        if name in gym.registry:
            return gym.registry[name]
        try:
            namespace, bare, version = parse_env_id(name)
        except gym.error.Error:
            namespace, bare, version = None, name, None
        newest = find_highest_version(namespace, bare)
        nearest = name if newest is None else get_env_id(namespace, bare, newest)
        if version is None and newest is not None:
            return gym.registry[nearest]
        factory: Any = getattr(module, name, None)
        if isinstance(factory, ModuleType):  # One of PettingZoo's has its factory within.
            factory = getattr(factory, "env", None)
        if callable(factory):
            return factory
        if name.partition("/")[0] in GAME_FAMILIES:
            return partial(require("pettingzoo", name, "pettingzoo").make, "aec", name)
        hint = suggestion(nearest, gym.registry)
        if module:
            raise InputError(
                f"{module_name} was imported, but it neither registers nor defines {name}."
                + (hint or " If a function of it registers envs, call that in a module of yours.")
            )
        hint = hint or " For an env of your own, write module:Id."
        raise InputError(f"No env is registered as {name}.{hint}")

    def has_vector_version(self) -> bool:
        """Whether Gymnasium has it vectorised in NumPy. Other packages' vector envs need not
        match their plain env (ALE's preprocesses frames), nor take the same arguments."""
        entry_point = str(getattr(self.entry(), "vector_entry_point", None))
        exists = entry_point.startswith("gymnasium.envs.classic_control")
        return exists and not self.args and not self.wrappers

    def make_envpool(self, lanes: int, seed: int) -> VectorEnv:
        """EnvPool's version of the env, with Gymnasium's arguments and time limit."""
        envpool, spec = require("envpool", "envpool", "envpool"), self.entry()
        if self.wrappers or not isinstance(spec, EnvSpec) or spec.id not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no {self.name}, or wrappers were given: it takes none.")
        limit = {"max_episode_steps": spec.max_episode_steps} if spec.max_episode_steps else {}
        arguments = limit | self.args
        try:
            with warnings.catch_warnings(action="ignore"):  # About its own float64 bounds.
                env = envpool.make_gymnasium(spec.id, num_envs=lanes, seed=seed, **arguments)
                env.single_observation_space, env.single_action_space  # noqa: B018 (made on use)
        except Exception as error:
            raise InputError(f"EnvPool cannot make this {spec.id}: {describe(error)}") from error
        return env

    def _make(self, entry: EnvSpec | Callable[..., Any], **overrides: Any) -> Any:
        try:
            if self.atari:
                env = atari.single_game(entry, self.args | overrides)
            elif isinstance(entry, EnvSpec):
                # The checker would warn from every lane of what our own checks refuse.
                env = gym.make(entry, **{"disable_env_checker": True, **self.args, **overrides})
            else:
                env = entry(**self.args | overrides)
            for wrapper in self.wrappers:
                arguments = dict(wrapper)
                env = _find_wrapper(arguments.pop("name"))(env, **arguments)
        except ReinforceError:
            raise
        except Exception as error:
            if isinstance(error, gym.error.DependencyNotInstalled | ImportError):
                for package, extra in EXTRAS.items():
                    if str(getattr(entry, "entry_point", "")).startswith(package):
                        raise MissingExtraError(self.id, extra) from error
            raise InputError(f"Making {self.id} failed: {describe(error)}") from error
        return as_env(env)


def is_gymnasiums(env_id: str) -> bool:
    """Whether the id is that of an env within Gymnasium itself."""
    spec = gym.registry.get(env_id)
    return spec is not None and str(spec.entry_point).startswith("gymnasium.envs.")


def gymnasium_wrapper(name: str) -> Any:
    """The wrapper of that name in `gymnasium.wrappers`, or None."""
    module, _, bare = name.rpartition(":")
    ours = module.split(".")[:2] in ([""], ["gymnasium", "wrappers"])
    return getattr(gym.wrappers, bare) if ours and bare in gym.wrappers.__all__ else None


def _find_wrapper(name: str) -> Any:
    if wrapper := gymnasium_wrapper(name):
        return wrapper
    if ":" in name:
        return resolve(name)
    hint = suggestion(name, gym.wrappers.__all__) or " For your own, write module:Name."
    raise InputError(f"gymnasium.wrappers has no {name}.{hint}")
