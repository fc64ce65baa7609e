"""The docs' code, the examples and the ready-trained policies all run."""

import dataclasses
import json
import re
import runpy

import pytest
from PIL import Image

from tests.support import ROOT, command, python
from tfreinforce.config import Options
from tfreinforce.presets import preset_names
from tfreinforce.runs.config import RunSettings, read_toml

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
THRESHOLDS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "LunarLander-v3": 200,
    "LunarLanderContinuous-v3": 200,
}


pytestmark = pytest.mark.usefixtures("in_own_folder")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_code_samples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    assert runpy.run_path("page.py")["agent"].options.seed == 0


def test_config_samples_train(tmp_path):
    (sample,) = blocks(ROOT / "docs/command-line.md", "toml")
    (tmp_path / "sample.toml").write_text(sample)
    assert "Model:" in command("train", "--config", "sample.toml", "--steps", 1, "--workers", 0)
    monte_carlo = ROOT / "examples/lander_monte_carlo.toml"
    command("train", "LunarLander-v3", "--config", monte_carlo, "--steps", 1, "--out", "run")
    used = read_toml(tmp_path / "run/config.toml")
    assert (used["horizon"], used["gae_lambda"]) == ("none", 1)


def test_the_reference_lists_every_option_and_preset():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    for field in dataclasses.fields(Options) + dataclasses.fields(RunSettings):
        default = repr(field.default_factory()).replace("'", '"')
        assert f"| `{field.name}` | `{default}` | {field.metadata['help']} |" in text
    assert all(name in text for name in preset_names())


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([\w./-]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_logarithm_example():
    names = example("why_the_logarithm.py")
    assert names["stuck"] < 0.1
    assert names["learned"] > 0.9


@pytest.mark.parametrize(
    ("name", "least"),
    [
        *(("cartpole_loop.py", 400), ("outcome_rule.py", 1), ("knapsack.py", 1.7)),
        *(("lander.py", 180), ("tictactoe.py", 0.6), ("imitate_a_rule.py", -120)),
        ("discounts.py", 1),
    ],
)
def test_examples_learn(name, least):
    assert example(name)["score"] >= least


def test_the_tour_example():
    length = runpy.run_path(str(ROOT / "examples/tour.py"))["main"](30_000)
    assert length < 800  # A random tour is 1,040 km long.
    assert Image.open("tour.png").size == (300, 300)


def test_fine_tuning_beats_starting_from_scratch():
    costs = example("inventory.py")["costs"]
    assert costs["fine-tuned"] < min(costs["from scratch"], costs["unchanged"])


def test_an_extra_loss_keeps_the_policy_near_its_copy():
    drift = example("stay_close.py")["drift"]
    assert drift["held"] < drift["free"] / 5


def test_a_savedmodel_lands_without_this_package():
    script = "import runpy, sys; sys.modules['tfreinforce'] = None; del sys.argv[0]\n"
    script += "runpy.run_path(sys.argv[0])"
    model = ROOT / "savedmodels/LunarLander-v3"
    result = python("-c", script, ROOT / "examples/run_export.py", model, "LunarLander-v3", 20)
    assert float(result.stdout.split()[-1]) >= 200


@pytest.mark.parametrize("env", THRESHOLDS)
def test_ready_trained_policies_reach_their_thresholds(env):
    result = json.loads(command("evaluate", ROOT / "savedmodels" / env, "--json"))
    assert result["env"] == env
    assert result["mean_return"] >= THRESHOLDS[env]


def test_the_ready_trained_pong_wins():
    words = ("evaluate", ROOT / "savedmodels/ALE-Pong-v5", "--episodes", 1, "--json")
    assert json.loads(command(*words))["mean_return"] >= 15


def test_play_records_and_shows(tmp_path):
    import imageio.v2 as imageio

    words = ("play", ROOT / "savedmodels/CartPole-v1", "--env-arg", "max_episode_steps=20")
    assert "return 20" in command(*words)
    for name in ("a.gif", "a.mp4"):
        command(*words, "--video", name)
    assert Image.open("a.gif").n_frames > 1
    with imageio.get_reader("a.mp4") as video:
        assert video.count_frames() == 21
