"""Training with a folder: the log and checkpoints as it goes, then the export and summary."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import tensorflow as tf

from tfreinforce.checkpoints.archive import (
    State,
    checkpoint_path,
    checkpoints_in,
    read_checkpoint,
    write_checkpoint,
)
from tfreinforce.deploy.export import export_policy
from tfreinforce.deploy.manifest import format_of
from tfreinforce.envs.sources import check_exportable
from tfreinforce.errors import DivergedError, InputError, ReinforceError, TrainingError
from tfreinforce.runs.config import RunConfig
from tfreinforce.runs.folder import RunFolder, set_aside
from tfreinforce.runs.logs import Log
from tfreinforce.runs.summary import RunSummary, write_summary
from tfreinforce.system.signals import uninterrupted, unwinding_before_exit
from tfreinforce.training.evaluation import EvaluationPlan
from tfreinforce.training.evaluator import evaluate_agent
from tfreinforce.training.scores import mean_info
from tfreinforce.training.selection import choose_weights
from tfreinforce.training.trainer import Callback, Progress, Trainer

KEPT_CHECKPOINTS = 3


class Run(Callback):
    """A folder that holds a run is first written with the next update, so that a call which is
    refused changes nothing in it.

    `lineage` holds the digests of the checkpoints that the agent descends from, and is kept up
    to date: a folder is the agent's own if its newest checkpoint is one of them.
    """

    def __init__(
        self,
        folder: RunFolder,
        config: RunConfig,
        trainer: Trainer,
        get_state: Callable[[], State],
        lineage: list[str],
    ) -> None:
        self._folder, self._config, self._trainer = folder, config, trainer
        self._get_state, self._lineage = get_state, lineage
        self._newest: tuple[str, int, int] | None = None  # A digest, its steps and its updates.
        self._log: Log | None = None
        self._seconds, self._updates = trainer.seconds, trainer.learner.updates  # At the start.
        self._unlogged: Progress | None = None
        self._evaluation_return, self._evaluation_is_due = math.nan, False
        self._is_saved = False

    def around(self, train: Callable[[Run], Progress], planned: bool = False) -> Progress:
        """Call `train` with this callback. A `planned` folder may hold the run's config."""
        self._check_settings()
        folder, is_new = self._folder, self._folder.is_unused()
        existed = folder.path.exists()
        try:
            with folder.locked(), unwinding_before_exit(), _plain_errors():
                self._claim(planned)
                try:
                    return self._train_and_finish(train)
                finally:
                    if self._log:
                        self._log.close()
        except InputError:
            if is_new and self._newest and self._trainer.learner.updates == self._updates:
                folder.remove_if_unbegun()
                if existed:
                    folder.path.mkdir(exist_ok=True)
            raise

    def record(self, progress: Progress) -> None:
        self._unlogged, self._is_saved = progress, False

    def after_update(self, progress: Progress) -> None:
        settings, sampler = self._config.settings, self._trainer.task.sampler()
        self._evaluation_is_due |= progress.crossed(settings.evaluate_every)
        if self._evaluation_is_due:
            # The user's one env is evaluated between two episodes, to leave training as it is.
            can_wait = not progress.stopped_by and sampler.source.stand_in().given is not None
            if not (can_wait and sampler.between_episodes(self._evaluate)):
                self._evaluate()
        with uninterrupted():
            self._write_row()
            if progress.crossed(settings.checkpoint_every) and not progress.stopped_by:
                self._save()

    def end(self, error: BaseException | None) -> None:
        self._trainer.task.sampler().between_episodes(None)
        has_learned = self._trainer.learner.updates > self._updates
        if isinstance(error, Exception) and not has_learned:
            return
        with uninterrupted(), suppress(DivergedError):
            self._write_row()
            if not isinstance(error, DivergedError):  # Or the last checkpoint is the last good one.
                self._save()
                self._is_saved = True

    def _check_settings(self) -> None:
        source = self._trainer.task.sampler().source
        check_exportable(source.normalizes_outside)
        is_single = self._config.options.lanes == 1 and source.given is None
        if is_single and self._config.settings.evaluate_every:
            raise InputError(
                "evaluate_every needs a second env, and with lanes=1 only one is ever open."
            )

    def _claim(self, planned: bool) -> None:
        folder = self._folder
        if checkpoints_in(folder.path):
            newest = read_checkpoint(folder.path)
            if newest.digest not in self._lineage:
                raise InputError(
                    f"{folder.path} holds another run, or a later state of this one, and is never "
                    "overwritten. Choose another folder, or resume that run."
                )
            self._newest = newest.digest, newest.state["steps"], newest.state["updates"]
            self._trainer.task.settle(same_env=True)
        elif not (folder.is_unused() or (planned and not folder.has_begun())):
            raise folder.in_use()

    def _train_and_finish(self, train: Callable[[Run], Progress]) -> Progress:
        while True:
            progress = self._train(train)
            exported: str | None = "final"
            try:
                exported = self._choose_weights(progress)
            finally:
                if exported:
                    self._finish(progress.stopped_by, exported, progress.advice)
            if exported:
                return progress

    def _train(self, train: Callable[[Run], Progress]) -> Progress:
        is_new = self._newest is None
        try:
            if is_new:
                with uninterrupted():
                    self._folder.write_config(self._config)
                    self._save()
            progress = train(self)
        except BaseException as error:
            if not self._is_saved and self._newest:  # It came as training was ending.
                self.end(error)
            if self._is_saved:
                stopped_by = "interrupt" if isinstance(error, KeyboardInterrupt) else "error"
                with suppress(ReinforceError, OSError):  # The first error is the one to tell.
                    self._finish(stopped_by, "final")
            elif is_new and isinstance(error, InputError):
                self._folder.undo_start()
            raise
        if not self._is_saved:  # Its stop rules were met already.
            self.end(None)
        return progress

    def _choose_weights(self, progress: Progress) -> str | None:
        trainer, settings = self._trainer, self._config.settings
        reached = settings.target_return if progress.solved else None
        at_limit = settings.limit_met(trainer.totals())
        can_go_on = progress.stopped_by == "target_return" and not at_limit
        return choose_weights(trainer, self._config.options, reached, can_go_on)

    def _evaluate(self) -> None:
        self._evaluation_is_due = False
        self._trainer.task.sampler().between_episodes(None)
        plan = EvaluationPlan(episodes=self._config.settings.evaluate_episodes, log_info=())
        result = evaluate_agent(self._trainer, self._config.options, plan)
        self._evaluation_return = result.mean_return

    def _open_log(self) -> Log:
        if self._log is None:
            folder, (_, steps, updates) = self._folder, self._newest or ("", 0, 0)
            folder.sweep()
            folder.write_config(self._config)
            for path in checkpoints_in(folder.path):
                if path > checkpoint_path(folder.path, steps):
                    set_aside(path)
            self._log = Log(folder, updates, self._seconds, self._config.options.log_info)
        return self._log

    def _write_row(self) -> None:
        if progress := self._unlogged:
            self._open_log().write(progress, self._evaluation_return)
            self._unlogged, self._evaluation_return = None, math.nan

    def _save(self) -> None:
        learner, path = self._trainer.learner, self._folder.path
        if self._newest:
            self._open_log().sync()
        digest = write_checkpoint(checkpoint_path(path, learner.steps), self._get_state())
        earlier = self._newest and self._newest[0]
        self._lineage[:] = [*(each for each in self._lineage if each != earlier), digest]
        self._newest = digest, learner.steps, learner.updates
        for old in checkpoints_in(path)[:-KEPT_CHECKPOINTS]:
            old.unlink()

    def _finish(self, stopped_by: str | None, exported: str, advice: str | None = None) -> None:
        from tfreinforce.runs.plots import plot_runs  # Matplotlib takes half a second to import.

        folder, trainer, options = self._folder, self._trainer, self._config.options
        scores, goal = trainer.task.scores, trainer.goal(self._config.settings)
        summary = RunSummary(
            env=self._config.settings.env or None,
            seed=options.seed or 0,
            steps=trainer.learner.steps,
            episodes=trainer.episodes,
            mean_return=scores.mean_return if scores.returns else None,
            solved=scores.reached(goal),
            goal=goal,
            seconds=round(trainer.seconds, 3),
            stopped_by=stopped_by,
            best_mean_return=scores.best_return,
            best_steps=scores.best_steps,
            exported=exported,
            info=mean_info(scores.infos),
            advice=advice,
            matches=len(scores.returns) if trainer.task.sampler().source.is_game else None,
        )
        with uninterrupted():
            if folder.savedmodel.exists() and not format_of(folder.savedmodel):
                aside = set_aside(folder.savedmodel)
                warnings.warn(f"The earlier export is damaged, and is now {aside}.", stacklevel=1)
            export_policy(trainer, options, folder.savedmodel, None, scores.snapshots.get(exported))
            write_summary(folder, summary)
            with suppress(InputError):  # No episode has ended.
                plot_runs([folder.path], folder.curve)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:  # TensorFlow's file errors are not OSErrors.
        raise TrainingError(error.message.splitlines()[0]) from error
