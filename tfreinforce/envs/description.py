"""An env described as plain data, so that a config, a checkpoint or an export can name it."""

import json
import pkgutil
import warnings
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import VectorEnv

from tfreinforce.errors import InputError, MissingExtraError, ReinforceError, require, suggestion

EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}
NOT_THE_TASK = {"render_mode", "num_envs", "vectorization_mode", "vector_kwargs"}


@dataclass(frozen=True)
class EnvDescription:
    id: str  # "Id-v0", or "module:Id-v0" to import the module that registers it.
    args: dict[str, Any] = field(default_factory=dict)
    wrappers: list[dict[str, Any]] = field(default_factory=list)  # {"name": ..., **arguments}
    envpool: bool = False

    @classmethod
    def of(cls, env: gym.Env | VectorEnv) -> Self | None:
        """The description for an env that `gym.make` made, if plain data can say it all."""
        spec = env.spec
        if not isinstance(spec, EnvSpec) or spec.id not in gym.registry:
            return None
        if isinstance(env, VectorEnv) and (env is not env.unwrapped or "wrappers" in spec.kwargs):
            return None
        registered = gym.registry[spec.id]
        usual = {"max_episode_steps": registered.max_episode_steps or -1, **registered.kwargs}
        given = {"max_episode_steps": spec.max_episode_steps or -1, **spec.kwargs}
        try:
            args = {
                name: value
                for name, value in given.items()
                if name not in NOT_THE_TASK and usual.get(name, ...) != value
            }
            added = spec.additional_wrappers[len(registered.additional_wrappers) :]
            wrappers = [{"name": w.entry_point, **w.kwargs} for w in added]  # type: ignore
            json.dumps([args, wrappers], allow_nan=False)
        except (TypeError, ValueError):
            return None
        return cls(spec.id, args, wrappers)

    @property
    def imports(self) -> list[str]:
        """The names in it that would import code from outside Gymnasium."""
        names = [self.id, *(wrapper["name"] for wrapper in self.wrappers)]
        return [name for name in names if ":" in name and not _gymnasium_wrapper(name)]

    def same_task(self, other: "EnvDescription") -> bool:
        ids = {description.id.rpartition(":")[2] for description in (self, other)}
        return len(ids) == 1 and self.args == other.args

    def spec(self) -> EnvSpec:
        module, _, env_id = self.id.rpartition(":")
        if module:
            try:
                import_module(module)
            except Exception as error:
                raise InputError(f"Importing {module} failed: {describe(error)}") from error
        if env_id in gym.registry:
            return gym.registry[env_id]
        try:
            namespace, name, version = parse_env_id(env_id)
        except gym.error.Error:
            namespace, name, version = None, env_id, None
        newest = find_highest_version(namespace, name)
        nearest = env_id if newest is None else get_env_id(namespace, name, newest)
        if version is None and newest is not None:
            return gym.registry[nearest]
        hint = suggestion(nearest, gym.registry) or " For an env of your own, write module:Id."
        raise InputError(f"No env is registered as {env_id}.{hint}")

    def make(self, spec: EnvSpec | None = None, **overrides: Any) -> gym.Env:
        spec = spec or self.spec()
        try:
            # The checker would warn from every lane of what our own checks refuse.
            env = gym.make(spec, **{"disable_env_checker": True, **self.args, **overrides})
            for wrapper in self.wrappers:
                arguments = dict(wrapper)
                env = _find_wrapper(arguments.pop("name"))(env, **arguments)
        except ReinforceError:
            raise
        except Exception as error:
            if isinstance(error, gym.error.DependencyNotInstalled | ImportError):
                for package, extra in EXTRAS.items():
                    if str(spec.entry_point).startswith(package):
                        raise MissingExtraError(self.id, extra) from error
            raise InputError(f"Making {self.id} failed: {describe(error)}") from error
        return env

    def make_vector(self, spec: EnvSpec, lanes: int, seed: int) -> VectorEnv | None:
        """EnvPool's version of the env, or its own vectorised one; None if there is neither."""
        if self.envpool:
            envpool = require("envpool", "envpool", "envpool")
            if self.wrappers or spec.id not in envpool.list_all_envs():
                raise InputError(
                    f"EnvPool has no {spec.id}, or wrappers were given: it takes none."
                )
            with warnings.catch_warnings(action="ignore"):  # About its own float64 bounds.
                return envpool.make_gymnasium(spec.id, num_envs=lanes, seed=seed, **self.args)
        if not self.is_vectorised(spec):
            return None
        return gym.make_vec(spec, lanes, "vector_entry_point")

    def is_vectorised(self, spec: EnvSpec) -> bool:
        """Whether Gymnasium has a vectorised twin. Other packages' need not match their plain
        env (ALE's preprocesses frames), nor take the same arguments."""
        twin = str(spec.vector_entry_point).startswith("gymnasium.envs.classic_control")
        return twin and not self.args and not self.wrappers


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def resolve(name: str) -> Any:
    """The object that "module:name" stands for."""
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"Importing {name} failed: {describe(error)}") from error


def _gymnasium_wrapper(name: str) -> Any:
    module, _, bare = name.rpartition(":")
    ours = module.split(".")[:2] in ([""], ["gymnasium", "wrappers"])
    return getattr(gym.wrappers, bare) if ours and bare in gym.wrappers.__all__ else None


def _find_wrapper(name: str) -> Any:
    if wrapper := _gymnasium_wrapper(name):
        return wrapper
    if ":" in name:
        return resolve(name)
    hint = suggestion(name, gym.wrappers.__all__) or " For your own, write module:Name."
    raise InputError(f"gymnasium.wrappers has no {name}.{hint}")


def trusted(description: EnvDescription | None, remedy: str) -> EnvDescription:
    """The description from a stored file, if following it imports nothing that the file chose."""
    if description is None:
        raise InputError(f"No env is known for this policy. {remedy}.")
    if description.imports:
        raise InputError(
            f"The file names {description.imports[0]}, and a file is not trusted to import code. "
            f"{remedy}."
        )
    return description
