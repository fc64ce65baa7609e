"""`ReinforceAgent`: the public face of the layers below."""

import copy
import secrets
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self, Unpack

import numpy as np
from gymnasium import spaces

import tfreinforce.model  # noqa: F401 (settles Keras's backend before TensorFlow imports Keras)
from tfreinforce.acting.actor import Actor
from tfreinforce.acting.noise import derive_seed
from tfreinforce.checkpoints.archive import State, read_checkpoint, write_checkpoint
from tfreinforce.checkpoints.description import describe_agent
from tfreinforce.checkpoints.options import copied_options, options_to_go_on
from tfreinforce.checkpoints.restoring import reading, state_for, stored_spaces, with_items_of
from tfreinforce.config import AgentOptions, Options, overriding
from tfreinforce.deploy.export import export_policy
from tfreinforce.deploy.loading import LoadedPolicy, as_opponent
from tfreinforce.envs.sources import GAME, EnvLike, EnvSource, traits_of
from tfreinforce.errors import InputError
from tfreinforce.learning.baselines import ValueBaseline
from tfreinforce.learning.learner import Learner, UpdateStats
from tfreinforce.model.compiling import LiveEngine
from tfreinforce.model.inspection import distribution_at
from tfreinforce.model.policy import Policy
from tfreinforce.offline.estimation import Estimate, estimate
from tfreinforce.offline.fitting import Fit
from tfreinforce.offline.imitation import imitate
from tfreinforce.offline.improvement import learn_from
from tfreinforce.offline.logs import read_log
from tfreinforce.offline.tables import read_decisions
from tfreinforce.presets import architecture_for, with_general_settings, with_own_loop_settings
from tfreinforce.rollout.keyed_memory import KeyedMemory
from tfreinforce.runs.config import RunConfig, RunSettings
from tfreinforce.runs.folder import RunFolder
from tfreinforce.runs.resuming import plan_resumption
from tfreinforce.runs.run import Run
from tfreinforce.runs.summary import exported_weights
from tfreinforce.system.files import FilePath
from tfreinforce.system.process import claim_tensorflow
from tfreinforce.system.signals import uninterrupted
from tfreinforce.training.display import ProgressDisplay
from tfreinforce.training.evaluation import Evaluation, EvaluationPlan
from tfreinforce.training.evaluator import evaluate_agent
from tfreinforce.training.task import Task
from tfreinforce.training.trainer import Callback, Hook, Progress, Trainer


class ReinforceAgent:
    """REINFORCE, in a loop of your own (`act`, `remember`, `learn`) or in the built-in `train`.

    An option that you leave unset has the value that suits the loop in use: yours is Monte Carlo,
    and `train` learns from short windows.

    Args:
        env: A Gymnasium or PettingZoo env, a vector env, an id, or a function that makes an env.
        observation_space: With `action_space`, in place of an env.
        action_space: See above.
        **options: The fields of `Options`.

    Raises:
        InputError: If an option, a space or the env is not usable.
    """

    def __init__(
        self,
        env: EnvLike | None = None,
        *,
        observation_space: spaces.Space | None = None,
        action_space: spaces.Space | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        given = Options.read(options)
        if env is not None and observation_space is None and action_space is None:
            source = EnvSource(env)
            self._build(source.observation_space, source.action_space, source, given)
        elif env is None and observation_space is not None and action_space is not None:
            self._build(observation_space, action_space, None, given)
        else:
            raise InputError("Give either an env, or both observation_space= and action_space=.")

    @property
    def policy(self) -> Policy:
        """The `keras.Model`, observation statistics included. Any change to its weights counts."""
        return self._learner.policy

    @property
    def options(self) -> Options:
        """The options that the latest `learn` or `train` used; before either, those of `learn`."""
        return self._train_options if self._trained_last else self._learn_options

    @property
    def steps(self) -> int:
        """Env steps learned from so far."""
        return self._learner.steps

    def act(
        self,
        observation: Any,
        *,
        deterministic: bool = False,
        mask: Any = None,
        key: Hashable = None,
    ) -> Any:
        """Choose an action.

        Args:
            observation: One raw observation; for an agent made from a vector env, or its batch.
            deterministic: Whether to take the greedy action rather than sample one.
            mask: 1 for each allowed option and 0 for the others.
            key: Whose episode this is, if several are open: a player, a customer, a machine.

        Returns:
            An action that the action space contains, or a batch of them.

        Raises:
            InputError: If the observation or the mask does not fit, or a needed mask is missing.
            TrainingError: If the policy's weights or outputs are not finite.
        """
        memory = self._memory.main if key is None else self._memory.of(key)
        return memory.act(observation, mask, deterministic)

    def decide(
        self, observation: Any, *, mask: Any = None, key: Hashable = None
    ) -> tuple[Any, Any]:
        """Sample an action, for a log that `learn_from` and `estimate` can use.

        Args:
            observation: As for `act`.
            mask: As for `act`.
            key: As for `act`.

        Returns:
            The action, and its log-probability; for real numbers, their log-density.
        """
        action, log_prob = self._memory.of(key).act(observation, mask, False, scored=True)
        return action, log_prob

    def remember(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        terminated: Any = False,
        truncated: Any = False,
        *,
        next_observation: Any = None,
        mask: Any = None,
        success: Any = None,
        key: Hashable = None,
    ) -> None:
        """Keep a step for `learn`. With a vector env, each argument is a batch.

        Args:
            observation: What the action was chosen for.
            action: What was done.
            reward: What it earned.
            terminated: Whether the episode is over.
            truncated: Whether it was cut short. It is then bootstrapped.
            next_observation: What the step led to, to bootstrap from.
            mask: The one given to `act`, if unset.
            success: Whether the episode succeeded, for `returns="outcome"`.
            key: As for `act`.

        Raises:
            InputError: If a value does not fit. Nothing is kept then.
        """
        self._memory.remember(
            key, observation, action, reward, terminated, truncated, next_observation, mask, success
        )

    def add_reward(self, reward: Any, *, key: Hashable = None, terminated: Any = False) -> None:
        """Add what comes later, such as a loss after the opponent's move, to the last step.

        Args:
            reward: What to add.
            key: Whose last step.
            terminated: Whether that episode is now over.

        Raises:
            InputError: If the reward is not 0, and there is no such step or it is learned from.
        """
        self._memory.add_reward(key, reward, terminated)

    def learn(self) -> UpdateStats:
        """Make one update from the memory, and empty it.

        An open episode counts as ended. With a `horizon` it is bootstrapped, and goes on.
        That of a `key` is left open, for a later update.

        Returns:
            The batch's returns, and the update's loss, entropy and size.

        Raises:
            InputError: If nothing is remembered.
            TrainingError: If the gradient is not finite. The weights and the memory are kept.
        """
        with uninterrupted():
            experience, played = self._memory.experience(), self._learner.weights.get()
            stats = self._learner.update(experience, self._learn_options)
            self._memory.clear()
            self._trainer.count(experience.episodes, played, by_hand=True)
            self._trained_last = False
        return stats

    def reset(self, key: Hashable = None) -> None:
        """Drop unfinished episodes, and this thread's recurrent state.

        Args:
            key: Drop that key's alone.
        """
        self._memory.reset(key)

    def distribution(self, observation: Any, mask: Any = None) -> Any:
        """π(·|observation), differentiable in the policy's weights.

        Args:
            observation: One raw observation, or a batch; in a `tf.function`, a batch of tensors.
            mask: As for `act`.

        Returns:
            A TensorFlow Probability distribution. A Box's is the normal before clipping, and a
            nested space's is a joint distribution.

        Raises:
            InputError: As for `act`.
        """
        claim_tensorflow()
        return distribution_at(self.policy, observation, mask, self._memory.main.actor.state)

    def value(self, observation: Any) -> float | np.ndarray:
        """The baseline's estimate of the return.

        Args:
            observation: One raw observation, or a batch of them.

        Returns:
            A number, or one for each observation.

        Raises:
            InputError: If the observation does not fit, or the baseline is not "value".
        """
        baseline, layout = self._learner.baseline, self._learner.policy.interface.observations
        if not isinstance(baseline, ValueBaseline):
            raise InputError(f'value() needs baseline="value", not "{self.options.baseline}".')
        claim_tensorflow()
        observations, batch = layout.read_one_or_many(observation)
        values = baseline.values(observations, self._memory.main.actor.state(batch or 1))
        return float(values[0]) if batch is None else values

    def train(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        seconds: float | None = None,
        target_return: float | None = None,
        on_update: Callable[[Progress], object] | None = None,
        out: FilePath | None = None,
        checkpoint_every: int | None = None,
        evaluate_every: int | None = None,
        evaluate_episodes: int | None = None,
        log_info: Sequence[str] | None = None,
        workers: int = 0,
        ray: str | None = None,
        progress: bool = True,
    ) -> Progress:
        """Play and learn until one of the first five arguments says to stop.

        Args:
            steps: That many more env steps. Each limit is checked after an update.
            episodes: That many more episodes.
            seconds: That much more time.
            target_return: The mean return of the last 100 episodes. With `out`, training goes on
                for a while if the greedy policy, which is exported, falls short of it.
            on_update: Is called after each update, and stops training by returning True.
            out: A folder for the run's config, metrics, checkpoints, export, curve and summary.
                It is new, or this agent's own. However training ends, the last update is saved.
            checkpoint_every: Env steps between the run's checkpoints; 250,000 if unset.
            evaluate_every: Env steps between the run's greedy evaluations; never if unset.
            evaluate_episodes: Episodes in each of those; 20 if unset.
            log_info: Sets the option of that name.
            workers: Processes that play the envs. The result does not depend on it.
            ray: Run the workers on Ray: "local", or a cluster's address.
            progress: Whether to show a progress line.

        Returns:
            Where training stands, and what stopped it.

        Raises:
            InputError: If an argument is refused, or the env returns something that does not fit.
            TrainingError: If the env raises, a worker dies, or an update is not finite.
        """
        limits = {"steps": steps, "episodes": episodes, "seconds": seconds}
        cadence = {
            "checkpoint_every": checkpoint_every,
            "evaluate_every": evaluate_every,
            "evaluate_episodes": evaluate_episodes,
        }
        cadence = {name: value for name, value in cadence.items() if value is not None}
        if cadence and out is None:
            raise InputError(f"{next(iter(cadence))} is for a run's folder: give out= too.")
        others = {"target_return": target_return, "workers": workers, "ray": ray}
        settings = RunSettings.of(limits | cadence | others).counted_from(self._trainer.totals())
        if not settings.ever_stops() and on_update is None:
            raise InputError("Say when to stop: steps, episodes, seconds, target_return or a hook.")
        if log_info is not None:
            self._set_options(self._given | Options.read({"log_info": log_info}))
        folder = None if out is None else RunFolder(Path(out).expanduser())
        return self._train(settings, folder, on_update, progress)

    def evaluate(
        self,
        episodes: int = 100,
        deterministic: bool = True,
        *,
        seed: int = 0,
        env: EnvLike | None = None,
        log_info: Sequence[str] | None = None,
        best_of: int | None = None,
        opponent: str | FilePath | ReinforceAgent | LoadedPolicy | None = None,
    ) -> Evaluation:
        """Play whole episodes without learning.

        An id or a factory gives envs of their own for this. An env object is played itself, and
        gets its random generators back.

        Args:
            episodes: How many.
            deterministic: Whether actions are greedy.
            seed: Decides the episodes.
            env: Another env to play than the agent's.
            log_info: Numbers to report from each episode's last info; the option's if unset.
            best_of: Sample that many episodes from each start, and count the best of them.
            opponent: Who has a game's other seats: "random", if unset; "self"; an agent; or an
                export. The agent takes each seat in turn.

        Returns:
            The returns and lengths, with their mean and its confidence interval.

        Raises:
            InputError: If there is no env, it does not fit, or you are in an episode of it.
            TrainingError: If the env raises.
        """
        arguments = {"episodes": episodes, "deterministic": bool(deterministic), "seed": seed}
        other = opponent._memory.main.actor if isinstance(opponent, ReinforceAgent) else opponent
        others = {"log_info": log_info, "best_of": best_of, "opponent": as_opponent(other)}
        plan = EvaluationPlan.of(arguments | others)
        return evaluate_agent(self._trainer, self.options, plan, env, None, self._memory.in_episode)

    def imitate(
        self, observations: Any, actions: Any, masks: Any = None, *, ends: Any = None
    ) -> Fit:
        """Fit the policy to demonstrations by maximum likelihood, as a start for `train`.

        Args:
            observations: A row for each decision: an array, a DataFrame, a list of single
                observations, or for a nested space a dict or tuple of columns.
            actions: Likewise.
            masks: Likewise, if the demonstrator had any.
            ends: True at each episode's last row. A recurrent policy needs it.

        Returns:
            How many steps it took, and the log-likelihood of the rows that it held out.

        Raises:
            InputError: If a row does not fit, or the lengths differ. Nothing is changed then.
        """
        if ends is None and self.policy.recurrence:
            raise InputError("A recurrent policy needs ends=: True at each episode's last row.")
        table = read_decisions(self.policy.interface, observations, actions, masks, ends)
        return imitate(self._learner, table, self.options)

    def learn_from(
        self, observations: Any, actions: Any, rewards: Any, log_probs: Any, masks: Any = None
    ) -> Fit:
        """Train on a log of one-step decisions that another policy made.

        Args:
            observations: As for `imitate`.
            actions: Likewise.
            rewards: What each earned.
            log_probs: Each action's log-probability when it was chosen, as `decide` gives it.
            masks: As for `imitate`.

        Returns:
            How many steps it took, and the reward that it expects on the rows that it held out.

        Raises:
            InputError: As for `imitate`; or if `log_probs` are probabilities, or NaN.
        """
        log = read_log(self.policy.interface, observations, actions, rewards, log_probs, masks)
        self._learned_from.add(log.checksum())
        return learn_from(self._learner, log, self._given["seed"])

    def estimate(
        self,
        observations: Any,
        actions: Any,
        rewards: Any,
        log_probs: Any,
        masks: Any = None,
        *,
        deterministic: bool = True,
    ) -> Estimate:
        """What this policy would earn per decision, judged from a log that it has not learned from.

        Args:
            observations: As for `learn_from`.
            actions: Likewise.
            rewards: Likewise.
            log_probs: Likewise.
            masks: Likewise.
            deterministic: Whether to judge the greedy policy rather than the sampled one.

        Returns:
            The estimate and its interval; or, with a warning, why the log cannot support one.

        Raises:
            InputError: As for `learn_from`.
        """
        claim_tensorflow()
        log = read_log(self.policy.interface, observations, actions, rewards, log_probs, masks)
        if log.checksum() in self._learned_from:
            warnings.warn("The policy learned from this log, which will flatter it.", stacklevel=2)
        return estimate(self.policy, log, bool(deterministic), self._given["seed"])

    def export(self, path: FilePath, format: str | None = None) -> Path:
        """Write the policy for deployment, once the result is seen to act as the agent does.

        Args:
            path: Where. Only an earlier export is replaced.
            format: "savedmodel", "tflite" or "onnx". If unset, the path's ending decides.

        Returns:
            The path, for `load_policy`.

        Raises:
            InputError: If the path holds something else.
            ExportError: If the network does not convert, or the result acts differently.
        """
        return export_policy(self._trainer, self.options, Path(path).expanduser(), format)

    def save(self, path: FilePath) -> None:
        """Write one file with all that training needs, but for steps not yet learned from.

        Args:
            path: Where. Only an earlier checkpoint is replaced.

        Raises:
            InputError: If the path holds something else.
            TrainingError: If the weights are not finite.
        """
        with uninterrupted():
            write_checkpoint(Path(path).expanduser(), self._get_state())

    @classmethod
    def load(
        cls,
        path: FilePath,
        env: EnvLike | None = None,
        *,
        weights_only: bool = False,
        custom_objects: Mapping[str, Any] | None = None,
        **options: Unpack[AgentOptions],
    ) -> Self:
        """Open a stored agent. No code is ever taken from the file.

        Args:
            path: A checkpoint, or a run's folder, for its newest.
            env: The env to go on with; the stored one if unset. Scores from another are dropped.
            weights_only: Start afresh from the networks alone; from a run, with those it exported.
            custom_objects: Your own classes, if the stored networks or optimiser use any.
            **options: To go on with, in place of the stored ones. Your `network` and your
                `extra_loss` can be given again here.

        Returns:
            The agent.

        Raises:
            InputError: If the file is missing, damaged or newer; if it needs code that was not
                given; or if an option or the env would change the networks' shape.
        """
        changes, path = Options.read(options), Path(path).expanduser()
        checkpoint = read_checkpoint(path)
        source, agent = None if env is None else EnvSource(env), cls.__new__(cls)
        with reading(checkpoint.path):
            state: State = checkpoint.state
            given = options_to_go_on(state, changes, custom_objects or {}, weights_only)
            weights = exported_weights(RunFolder(path), state) if weights_only else None
            state = with_items_of(state_for(state, given, weights_only, weights), source)
            agent._build(*stored_spaces(state), source, given, state)
        agent._lineage += [] if weights_only else [checkpoint.digest]
        return agent

    @classmethod
    def resume(
        cls,
        path: FilePath,
        env: EnvLike | None = None,
        *,
        on_update: Callable[[Progress], object] | None = None,
        progress: bool = True,
        custom_objects: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> Self:
        """Go on with a run until its stop rules are met, as its config.toml says.

        Args:
            path: The run's folder. The modules that its config names are imported.
            env: Needed if the config names none.
            on_update: As for `train`.
            progress: As for `train`.
            custom_objects: As for `load`.
            **settings: Any of the config's, in its place. A limit such as `steps` is a total.

        Returns:
            The trained agent.

        Raises:
            InputError: As `load` and `train` do, or if the folder holds no run to go on with.
            TrainingError: As `train` does.
        """
        folder = RunFolder(Path(path).expanduser())
        plan = plan_resumption(folder, env, settings, has_hook=on_update is not None)
        if plan.start is None:
            agent = cls(plan.env, **plan.options)
        else:
            fresh = plan.start != folder.path
            keywords = {"weights_only": fresh, "custom_objects": custom_objects, **plan.options}
            agent = cls.load(plan.start, plan.env, **keywords)
        agent._train(plan.settings, folder, on_update, progress, planned=True)
        return agent

    def close(self) -> None:
        """Close the envs that `train` made. This also happens when the agent is dropped."""
        self._trainer.task.close()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """An agent with networks, optimisers and a memory of its own, on the same `env`."""
        twin, task = type(self).__new__(type(self)), self._trainer.task
        state: State = {**self._get_state(), "lineage": []}
        given = copied_options(self._given, self._learner)
        twin._build(*stored_spaces(state), copy.copy(task.source), given, state)
        twin._trainer.task.copy_from(task)
        twin._memory.copy_from(self._memory)
        return twin

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "An agent cannot be pickled. Use agent.save(path) and ReinforceAgent.load(path), or "
            "copy.deepcopy(agent) for a copy."
        )

    def _build(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        source: EnvSource | None,
        given: dict[str, Any],
        state: State | None = None,
    ) -> None:
        if "learning_rate" in given and not isinstance(given.get("optimizer", ""), str):
            raise InputError("A Keras optimiser has its own learning_rate: set it there.")
        env_class = source.class_name if source else state and state["env_class"]
        self._traits = traits_of(observation_space, action_space, str(env_class).startswith(GAME))
        given = architecture_for(given, self._traits) | given
        if given.get("seed") is None:
            given["seed"] = secrets.randbits(31)
        if source and given.get("returns") == "outcome" and given.get("success_return") is None:
            given["success_return"] = source.reward_threshold
        self._learner = learner = Learner(
            observation_space, action_space, Options.of(overriding({}, given))
        )
        interface, engine = learner.policy.interface, LiveEngine(learner.policy, learner.weights)
        self._set_options(given)
        self._trainer = Trainer(learner, engine, Task(source, interface))
        actor = Actor(engine, interface, derive_seed(given["seed"], "acting"))
        self._memory = KeyedMemory(actor, self._learn_options, source)
        self._trained_last, self._lineage = False, list[str]()
        self._learned_from: set[int] = set()  # The checksums of logs.
        if state:
            self._trainer.set_state(state)
            interface.needs_mask = state["needs_mask"]
            self._trained_last, self._lineage = state["trained_last"], list(state["lineage"])
            self._learned_from = set(state.get("learned_from", ()))
            if state["noise"]:
                actor.noise.set_state(state["noise"])
        if given.keys() & {"optimizer", "learning_rate"}:
            learner.optimizer(self._learn_options)  # Refuses a bad one now.

    def _set_options(self, given: dict[str, Any]) -> None:
        self._given = given
        self._learn_options = Options.of(with_own_loop_settings(given, self._traits))
        self._train_options = Options.of(with_general_settings(given, self._traits))

    def _get_state(self) -> State:
        return {
            **describe_agent(self._learner, self.options),
            "given": list(self._given),
            "trained_last": self._trained_last,
            **self._trainer.get_state(),
            "noise": self._memory.main.actor.noise.get_state(),
            "lineage": list(self._lineage),
            "learned_from": sorted(self._learned_from),
        }

    def _train(
        self,
        settings: RunSettings,
        folder: RunFolder | None,
        on_update: Callable[[Progress], object] | None,
        progress: bool,
        planned: bool = False,
    ) -> Progress:
        """`settings` hold limits on the agent's totals."""
        trainer, options = self._trainer, self._train_options
        callbacks: list[Callback] = [Hook(on_update)] if on_update else []
        # A planned run's advice is read from its summary.
        display = [ProgressDisplay(settings.steps, self.steps, not planned)] if progress else []
        self._trained_last = True

        def train(*run: Run) -> Progress:
            everything = [*callbacks, *run, *display]
            return trainer.train(settings, options, everything, settings.workers or 0, settings.ray)

        if folder is None:
            return train()
        trainer.task.sampler()  # Makes a loaded agent's env, or says that there is none.
        config = RunConfig.for_agent(settings, options, trainer.task.describe()["env"])
        return Run(folder, config, trainer, self._get_state, self._lineage).around(train, planned)
