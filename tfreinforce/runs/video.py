"""Shows a policy in a window, or records it."""

import os
import reprlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from tfreinforce.envs.description import EnvDescription
from tfreinforce.envs.lanes import close_env
from tfreinforce.envs.results import blamed
from tfreinforce.errors import InputError, require
from tfreinforce.spaces.leaves import as_array
from tfreinforce.system.process import environment
from tfreinforce.training.evaluation import Evaluation

MAX_GIF_FPS = 25  # Browsers slow down faster ones.
AddFrame = Callable[[np.ndarray], object]


class Shown(gym.Wrapper):
    """Hands on a frame before each step and after an episode's last, unless it has a window."""

    def __init__(self, env: gym.Env, add_frame: AddFrame | None) -> None:
        super().__init__(env)
        self._add_frame = add_frame

    def step(self, action: Any) -> Any:
        self._film()
        result = self.env.step(action)
        if isinstance(result, tuple) and len(result) == 5 and (result[2] or result[3]):
            self._film()
        return result

    def _film(self) -> None:
        if self._add_frame:
            try:
                frame = _as_rgb(self.env.render())
            except Exception as error:
                raise blamed("render", error) from error
            self._add_frame(frame)


def check_output(video: Path | None) -> None:
    if video is None and not _has_screen():
        raise InputError("There is no display for a window. Record instead, with --video play.gif")
    if video is not None and video.suffix.lower() not in WRITERS:
        raise InputError(f"A video's file must end in .gif or .mp4, got {video}.")


def show(
    description: EnvDescription, video: Path | None, score: Callable[[gym.Env], Evaluation]
) -> Evaluation:
    """Have `score` play the env, in a window or into a video."""
    mode, make = "human" if video is None else "rgb_array", description.maker()
    drivers = {"SDL_AUDIODRIVER": os.environ.get("SDL_AUDIODRIVER", "dummy")}
    if video and (not _has_screen() or os.environ.get("SDL_VIDEODRIVER") == "dummy"):
        drivers["SDL_VIDEODRIVER"] = "offscreen"  # Under "dummy", some envs draw nothing.
    with environment(**drivers):
        modes = (env := make()).metadata.get("render_modes", ())
        close_env(env)
        if not {mode, "rgb_array"} & set(modes):
            raise InputError(f'{description.id} cannot be shown: it has no "{mode}" render mode.')
        env = make(render_mode=mode)
        try:
            return score(Shown(env, None)) if video is None else _record(env, video, score)
        finally:
            close_env(env)


def _record(env: gym.Env, video: Path, score: Callable[[gym.Env], Evaluation]) -> Evaluation:
    video.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", video.parent) as staging:
        draft, fps = Path(staging, video.name), env.metadata.get("render_fps") or 30
        with WRITERS[video.suffix.lower()](draft, fps) as add_frame:
            result = score(Shown(env, add_frame))
        draft.replace(video)
    return result


def _has_screen() -> bool:
    screens = {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"}
    return sys.platform != "linux" or bool(screens & os.environ.keys())


def _as_rgb(frame: Any) -> np.ndarray:
    """uint8 [height, width, 3], from grey or colour, in 0 to 255 or in 0 to 1."""
    pixels = as_array(frame)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype.kind not in "fiub" or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        found = f"shape {pixels.shape}" if pixels.ndim else reprlib.repr(frame)
        raise InputError(f"it must return an image of shape (height, width, 3), got {found}.")
    if pixels.dtype.kind in "fb" and pixels.max() <= 1:
        pixels = np.round(pixels * 255.0)
    colours = pixels[..., [0, 0, 0] if pixels.shape[2] == 1 else [0, 1, 2]]
    return np.ascontiguousarray(colours.clip(0, 255), np.uint8)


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
