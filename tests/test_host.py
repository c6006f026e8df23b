"""A command neither depends on its caller's global state nor changes it."""

import gc
import logging
import os
import random
import signal
import subprocess
import sys
import warnings
from contextlib import ExitStack, contextmanager

import matplotlib
import numpy as np
import pytest
import sklearn
import torch
from huggingface_hub import utils as hub
from threadpoolctl import threadpool_info
from transformers.utils import logging as reports

import graphbert_cli as gb
from tests.graphs import QUICK, planted


def answers(folder, **options):
    """The predictions of a training, and those of the model that it saved."""
    options["cache"] = folder
    result = gb.finetune(planted(), **QUICK, **options)
    gb.predict(result.run, output=folder / "again.csv", **options)
    return result.predictions.read_text(), (folder / "again.csv").read_text()


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return answers(tmp_path_factory.mktemp("usual"))


def host_state():
    return {
        "torch generator": torch.get_rng_state().tolist(),
        "numpy generator": np.random.get_state()[1].tolist() + list(np.random.get_state()[2:]),
        "python generator": random.getstate(),
        "gradients": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "tensors": (torch.get_default_dtype(), torch.get_default_device()),
        "autocast": torch.is_autocast_enabled("cpu"),
        "denormals": sys.float_info.min / 2,
        "torch threads": torch.get_num_threads(),
        "other threads": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "collections": gc.get_threshold(),
        "numpy errors": np.geterr(),
        "sklearn": sklearn.get_config(),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),  # as it is, with no backend chosen
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "environment": dict(os.environ),
        "logging": [logging.getLogger(n).level for n in ("", "transformers", "huggingface_hub")],
        "warnings": list(warnings.filters),
        "hub's bars": [hub.are_progress_bars_disabled(name) for name in (None, "mine")],
        "transformers' bars": reports.is_progress_bar_enabled(),
    }


@contextmanager
def changed(change, value, before):
    change(value)
    try:
        yield
    finally:
        change(before)


def set_bars(hidden):
    reports.enable_progress_bar()
    if hidden:
        hub.disable_progress_bars(*hidden[1:])


CALLERS = {
    "no gradients": lambda: [
        torch.no_grad(),
        changed(torch.set_default_dtype, torch.float64, torch.float32),
        changed(torch.set_flush_denormal, True, False),
        changed(set_bars, ["group", "mine"], []),
        torch.device("meta"),
    ],
    "inference": lambda: [
        torch.inference_mode(),
        torch.autocast("cpu"),
        np.errstate(all="raise"),
        sklearn.config_context(transform_output="pandas"),
        changed(set_bars, ["all"], []),
        changed(torch.set_num_threads, 2, torch.get_num_threads()),
        changed(torch.set_default_device, "meta", None),
    ],
}


@pytest.mark.parametrize("caller", CALLERS)
def test_the_callers_settings_change_no_answer_and_are_kept(tmp_path, usual, caller):
    with ExitStack() as stack:
        for setting in CALLERS[caller]():
            stack.enter_context(setting)
        torch.manual_seed(7)
        before = host_state()
        assert answers(tmp_path, threads=1) == usual
        assert host_state() == before


def test_drawing_and_failing_leave_the_host_as_it_was(usual):
    before = host_state()
    result = gb.run(planted(), **QUICK)
    with pytest.raises(gb.InputError):
        gb.explain(result.run, node="nobody", threads=2)
    assert host_state() == before


@pytest.mark.parametrize(
    "stray",
    [
        {"RANK": "1", "WORLD_SIZE": "2", "LOCAL_RANK": "1"},
        {"RANK": "captain", "WORLD_SIZE": "", "LOCAL_RANK": "x"},
        {"RANK": "2", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"},
    ],
)
def test_ranks_without_a_launcher_are_ignored(tmp_path, monkeypatch, usual, stray):
    for name, value in stray.items():
        monkeypatch.setenv(name, value)
    assert answers(tmp_path) == usual


FORKING_CALLER = """
import os, signal, sys
import numba, numpy as np
import graphbert_cli as gb
from tests.graphs import QUICK, planted

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(120)
        os._exit(0 if work() else 1)
    assert os.waitpid(child, 0)[1] == 0, work.__name__

@numba.njit(parallel=True)
def parallel_kernel():
    total = 0
    for number in numba.prange(100):
        total += number
    return total == 4950

def denormals_survive_on_every_thread():
    tiny = torch.from_numpy(np.full(2**18, 1e-40, np.float32))
    return (tiny * 2).numpy().all()

gb.preprocess(planted(), recipe="official", threads=2)
assert "torch" not in sys.modules and "GOMP_SPINCOUNT" not in os.environ
in_a_child(parallel_kernel)

gb.finetune(planted(), model="mlp", epochs=1, hidden=512, threads=2)
import torch
torch.set_num_threads(2)
in_a_child(denormals_survive_on_every_thread)
assert denormals_survive_on_every_thread()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and GNU's OpenMP")
def test_the_callers_forks_and_threads_work_afterwards(request):
    command = [sys.executable, "-c", FORKING_CALLER]
    done = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
    assert done.returncode == 0, done.stderr
