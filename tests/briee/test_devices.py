"""The GPU path. The first tests need no GPU: the `meta` device fails on any read of a value."""

from unittest.mock import Mock

import pytest
import torch
from hydra.utils import instantiate

from briee import job
from briee.agent import Briee
from briee.collect.rollouts import collect_at_random
from briee.collect.sampler import Sampler
from briee.envs import block, lock
from briee.envs.exogenous_locks import exogenous_lock
from briee.envs.gym import GymEnvironment
from briee.envs.lock import SimplexLock, combination_lock, image_lock
from briee.experiment.cli.sources import compose
from briee.experiment.errors import InputError
from briee.experiment.record import Record
from briee.interfaces import Problem
from briee.networks.fixed import FixedDecoder
from briee.networks.trunks import Trunk
from briee.planning.bonus import elliptical_bonus
from briee.planning.lsvi import LinearQ, lsvi
from briee.planning.ridge import block_gram
from briee.planning.values import LinearValues
from briee.policy import load_policy
from briee.replearn.config import GameSettings
from briee.replearn.published.game import PublishedGame
from briee.replearn.published.players import orthogonal, ridge_loss
from briee.replearn.published.table import LevelRows
from briee.run import train
from briee.runtime.devices import choose_device

META = torch.device("meta")
BASELINES = ["homer", "moffle", "flambe", "rep_ucb", "lsvi_oracle", "lsvi_rff", "ppo", "ppo_rnd"]


@pytest.mark.parametrize(
    "make, kind",
    [
        (lambda: combination_lock(4, distractors=2, flip=True), "linear"),
        (lambda: combination_lock(70), "linear"),
        (lambda: SimplexLock(4), "mlp"),
        (lambda: image_lock(4), "cnn"),
    ],
)
def test_the_published_policy_and_the_environments_step_without_reading_a_value(monkeypatch, make, kind):
    monkeypatch.setattr(lock, "choose_device", lambda name: META)
    monkeypatch.setattr(block, "Generator", lambda device: torch.Generator())
    env = make()
    decoder = FixedDecoder(Trunk(kind), env.observation_shape, env.horizon, 3).to(META)
    bonus = elliptical_bonus(torch.zeros(3, 10, 3, 3, dtype=torch.float64, device=META), 1.0, 9.0)
    q = LinearQ(torch.zeros(3, 10, 3, device=META), torch.zeros(3, device=META), bonus)
    sampler, policy = Sampler(env, 0, device=META), LinearValues.of(decoder, q)
    observations = sampler.reset(16)
    for h in range(4):
        observations, *_ = step = sampler.step(policy(observations, h).argmax(1))
        assert all(column.is_meta for column in step)


def test_a_round_of_the_published_game_reads_no_value_and_stays_on_its_device(monkeypatch):
    monkeypatch.setattr(torch, "_fused_sgd_", lambda *tensors, **settings: None)  # it has no meta kernel
    rows = LevelRows(*(torch.zeros(20, 4, 30, width, device=META) for width in (1, 8, 8, 1, 2)))
    results = PublishedGame(rounds=1, ascent_steps=1, descent_steps=1, batch=16).play(rows, 3)
    assert all(result.is_meta and len(result) == 20 for result in results)


@pytest.mark.parametrize(
    "settings, trunk",
    [
        (Briee(round_episodes=300, game=GameSettings(trunk_steps=2)), Trunk("mlp", width=16)),
        (Briee(start="random", round_episodes=500), Trunk()),
        (Briee(share_levels=True, window=50, round_episodes=100), Trunk()),
        (
            Briee(3, rollin="uniform", start="random", game=PublishedGame(1, 1, 1, trunk_steps=2)),
            Trunk("mlp", width=16),
        ),
    ],
)
def test_no_tensor_of_a_round_is_left_to_the_default_device(settings, trunk):
    torch.manual_seed(0)
    env = combination_lock(3, distractors=3)
    agent = settings.build(Problem(3, 10, env.observation_shape, trunk, torch.device("cpu")))
    sampler = Sampler(env, 0)
    with META:
        for _ in range(3):
            agent.round(sampler)
        agent.advice()
        assert agent.policy()(env.reset(5, 0), 0).isfinite().all()


@pytest.mark.parametrize("name, message", [("gpu", "not one of"), ("cuda:99", "not available")])
def test_a_missing_device_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        choose_device(name)


@pytest.mark.parametrize(
    "words, expected",
    [
        ("", "cpu"),
        ("env.horizon=500 agent=homer", "cpu"),
        ("env=gym env.id=FrozenLake-v1 env.horizon=8", "cpu"),
        ("device=cuda", "cuda"),
        ("env.distractors=2000", "cuda"),
        ("decoder=mlp", "cuda"),
        ("agent=briee_paper", "cuda"),
        ("env=custom env._target_=argparse.Namespace", "cuda"),
    ],
)
def test_auto_leaves_only_light_jobs_on_the_cpu(monkeypatch, words, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    built, make = [], job._environment
    monkeypatch.setattr(
        job, "_environment", lambda config, device: built.append(device) or make(config, "cpu")
    )
    monkeypatch.setattr(job, "train", trained := Mock())
    job.job(compose("briee", words.split()), None)
    assert trained.call_args.kwargs["device"] == built[-1] == expected


def test_an_environment_on_another_device_is_refused():
    env = combination_lock(2)
    env.device = META
    with pytest.raises(InputError, match="the environment is on meta, but the run is on cpu"):
        train(env, device="cpu")


@pytest.mark.cuda
def test_the_gpu_plans_like_the_cpu_over_a_growing_buffer():
    sampler, plans = Sampler(combination_lock(20), 0), []
    for episodes in (100, 400, 1600):
        levels = collect_at_random(sampler, episodes)
        for device in ("cpu", "cuda"):
            moved = {h: type(rows)(*(column.to(device) for column in rows)) for h, rows in levels.items()}
            soft = {
                h: rows._replace(states=rows.states.softmax(1), next_states=rows.next_states.softmax(1))
                for h, rows in moved.items()
            }
            gram = torch.stack([block_gram(rows.states, rows.actions, 10) for rows in soft.values()])
            plans.append(lsvi(soft, gram, elliptical_bonus(gram, 0.1), ridge=1.0).weights.cpu())
        torch.testing.assert_close(*plans[-2:], atol=1e-3, rtol=1e-3)


@pytest.mark.cuda
def test_the_gpu_measures_the_same_loss_as_the_cpu():
    rows = LevelRows(*(torch.rand(20, 4, 30, width) for width in (1, 8, 8, 1, 2)))
    decoder, moved = orthogonal((20, 3, 8), torch.device("cpu")), LevelRows(*(part.cuda() for part in rows))
    loss = ridge_loss(decoder, rows, rows.targets, 0.01)
    torch.testing.assert_close(
        ridge_loss(decoder.cuda(), moved, moved.targets, 0.01).cpu(), loss, atol=1e-4, rtol=1e-3
    )


@pytest.mark.cuda
@pytest.mark.parametrize(
    "make, kind",
    [
        (lambda: combination_lock(20, device="cuda"), "linear"),
        (lambda: combination_lock(4, flip=True, device="cuda"), "mlp"),
        (lambda: image_lock(3, device="cuda"), "cnn"),
        (lambda: exogenous_lock(4, device="cuda"), "linear"),
        (lambda: GymEnvironment("CliffWalking-v1", 15, device="cuda"), "linear"),
    ],
)
def test_a_gpu_run_resumes_and_its_policy_works_on_the_cpu(tmp_path, make, kind):
    for budget in (256, 40_000):
        with Record(tmp_path) as record:
            result = train(make(), decoder=Trunk(kind), episodes=budget, target_share=0.9, record=record)
    observations = make().reset(500, 1)
    agree = load_policy(tmp_path).act(observations, 0) == result.policy.act(observations, 0)
    assert result.summary["solved"] and agree.float().mean() > 0.99


@pytest.mark.cuda
@pytest.mark.parametrize("name", BASELINES)
def test_every_baseline_learns_and_resumes_on_the_gpu(tmp_path, name):
    agent = instantiate(compose("briee", [f"agent={name}"]).agent, _convert_="all")
    for budget in (200, 100_000):
        with Record(tmp_path) as record:
            env = combination_lock(2, device="cuda")
            summary = train(env, agent, episodes=budget, target_return=0.5, record=record).summary
    assert summary["solved"]
