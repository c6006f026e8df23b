import threading
import time

import numpy as np
import psutil
import pytest

from graphbert_cli.store import cache, files
from graphbert_cli.store.cache import Cache
from graphbert_cli.threads import meanwhile, using_threads


def squares(calls, fail_at=None):
    def compute(start, stop):
        if start == fail_at:
            raise KeyboardInterrupt
        calls.append(start)
        time.sleep(0.02)
        return {"squares": np.arange(start, stop) ** 2}

    return compute


def chunked(root, calls, fail_at=None, **options):
    folder = Cache(root, **options).chunked("stage", "key", 25, 4, squares(calls, fail_at))
    assert np.load(folder / "squares.npy").tolist() == [n * n for n in range(25)]
    return folder


def test_a_second_call_computes_nothing_unless_forced(tmp_path):
    first, second, forced = [], [], []
    chunked(tmp_path, first)
    chunked(tmp_path, second)
    chunked(tmp_path, forced, force=True)
    assert (len(first), second, forced) == (7, [], first)


def test_work_goes_on_from_finished_chunks_and_redoes_a_damaged_one(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        chunked(tmp_path, [], fail_at=12)
    chunk = next(tmp_path.rglob("4-8.npz"))
    chunk.write_bytes(chunk.read_bytes().replace(np.int64(25).tobytes(), np.int64(26).tobytes()))
    calls = []
    chunked(tmp_path, calls)
    assert calls == [12, 16, 20, 24, 4]


@pytest.mark.parametrize("name", ["squares.npy", "manifest.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_entry_is_rebuilt(tmp_path, name, damage):
    path, calls = chunked(tmp_path, []) / name, []
    data = bytearray(path.read_bytes())
    data[-10] ^= 1
    path.write_bytes(data if damage == "flip" else data[:-20])
    if damage == "remove":
        path.unlink()
    chunked(tmp_path, calls)
    assert len(calls) == 7


def test_two_commands_share_the_chunks(tmp_path):
    calls = [[], []]
    threads = [threading.Thread(target=chunked, args=(tmp_path, own)) for own in calls]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(calls[0] + calls[1]) == list(range(0, 25, 4))
    chunked(tmp_path, [], fail_at=0)


def test_a_build_that_fails_leaves_nothing(tmp_path):
    def build(folder):
        (folder / "half").touch()
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        Cache(tmp_path).artifact("stage", "key", build)
    assert not list((tmp_path / "artifacts" / "stage").iterdir())


def test_a_large_file_is_read_once_after_a_restart_and_again_when_it_changes(tmp_path, monkeypatch):
    def opened():
        read.clear()
        return Cache(tmp_path).artifact("stage", "key", lambda to: (to / "x").write_text("ab"))

    read, file_key = [], files.file_key
    monkeypatch.setattr(cache, "_STAMPED", 1)
    monkeypatch.setattr(files, "file_key", lambda path: read.append(path) or file_key(path))
    file = opened() / "x"
    assert opened() and not read
    monkeypatch.setattr(psutil, "boot_time", lambda: 600)
    assert opened() and read == [file]
    assert opened() and not read
    file.write_text("abc")
    assert (opened() / "x").read_text() == "ab"


def test_a_side_thread_stops_waiting_for_another_commands_lock(tmp_path):
    store, built = Cache(tmp_path), []
    with (
        Cache(tmp_path).lock("key"),
        pytest.raises(KeyboardInterrupt),
        using_threads(2),
        meanwhile(lambda: store.artifact("stage", "key", built.append)),
    ):
        time.sleep(0.2)
        raise KeyboardInterrupt
    assert not built
