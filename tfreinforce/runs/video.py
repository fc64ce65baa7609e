"""Shows a policy in a window, or records it."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError, require
from tfreinforce.training.evaluation import Evaluation, evaluate
from tfreinforce.workflows.stored import Stored

MAX_GIF_FPS = 25  # Browsers slow down faster ones.
AddFrame = Callable[[np.ndarray], object]


class Filmed(gym.Wrapper):
    """Renders before each step, and after an episode's last."""

    def __init__(self, env: gym.Env, add_frame: AddFrame) -> None:
        super().__init__(env)
        self._add_frame = add_frame

    def step(self, action: Any) -> Any:
        self._add_frame(np.asarray(self.env.render()))
        result = self.env.step(action)
        if result[2] or result[3]:
            self._add_frame(np.asarray(self.env.render()))
        return result


def check_output(video: Path | None) -> None:
    screens = {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"}
    if video is None and sys.platform == "linux" and not screens & os.environ.keys():
        raise InputError("There is no display for a window. Record instead, with --video play.gif")
    if video is not None and video.suffix.lower() not in WRITERS:
        raise InputError(f"A video's file must end in .gif or .mp4, got {video}.")


def play(
    stored: Stored, video: Path | None, episodes: int, deterministic: bool, seed: int
) -> Evaluation:
    def score(env: gym.Env) -> Evaluation:
        source, limit = EnvSource(env), stored.max_episode_steps
        return evaluate(stored.actor, source, episodes, deterministic, seed, limit)

    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if video is not None:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    mode = "human" if video is None else "rgb_array"
    with closing(stored.description.make()) as env:
        if not {mode, "rgb_array"} & set(env.metadata.get("render_modes", ())):
            raise InputError(
                f'{stored.description.id} cannot be shown: it has no "{mode}" render mode.'
            )
    with closing(stored.description.make(render_mode=mode)) as env:
        if video is None:
            return score(env)
        video.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", video.parent) as staging:
            draft, fps = Path(staging, video.name), env.metadata.get("render_fps", 30)
            with WRITERS[video.suffix.lower()](draft, fps) as add_frame:
                result = score(Filmed(env, add_frame))
            draft.replace(video)
        return result


@contextmanager
def _gif(path: Path, fps: float) -> Iterator[AddFrame]:
    stride, frames, seen = int(-(-fps // MAX_GIF_FPS)), [], 0

    def add_frame(pixels: np.ndarray) -> None:
        nonlocal seen
        if seen % stride == 0:
            frames.append(Image.fromarray(pixels).quantize(64, Image.Quantize.FASTOCTREE))
        seen += 1

    yield add_frame
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=1000 * stride / fps, loop=0
    )


@contextmanager
def _mp4(path: Path, fps: float) -> Iterator[AddFrame]:
    require("imageio_ffmpeg", "Writing MP4", "video")
    imageio = require("imageio.v2", "Writing MP4", "video")
    with imageio.get_writer(path, fps=fps, macro_block_size=2) as writer:
        yield writer.append_data


WRITERS = {".gif": _gif, ".mp4": _mp4}
