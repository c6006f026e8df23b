"""Only what is known to be ours is ever deleted."""

import shutil

import pytest

import graphbert_cli as gb
from graphbert_cli.store.cache import Cache
from tests.stored import FIXTURES

KEY = "a" * 32


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def entry(root, key=KEY, **options):
    return Cache(root, **options).artifact("graph", key, lambda to: write(to / "in" / "x", "ours"))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def run(cache):
    return shutil.copytree(FIXTURES / "format-1/runs/classify", cache / "runs" / "old")


def test_clearing_takes_our_entries_in_any_state_and_nothing_else(cache, tmp_path):
    stage = cache / "artifacts" / "graph"
    ours = [entry(cache, letter * 32) for letter in "abc"]
    write(ours[0] / ".DS_Store")
    write(ours[1] / "manifest.json", "{")
    (ours[2] / "manifest.json").unlink()
    for name in (f"{KEY}.building", f"{KEY}.chunks", f".{KEY}.removed"):
        ours.append(write(stage / name / "0-4.npz").parent)
    names = ("models/v1/w.bin", f"models/{'d' * 32}/w.bin", ".DS_Store", "graph/.DS_Store", "a.txt")
    theirs = [write(cache / "artifacts" / name) for name in names]
    theirs.append(write(stage / ("e" * 32) / "manifest.json", '{"files": {}}'))
    elsewhere = entry(tmp_path / "other")
    (cache / "artifacts" / "linked").symlink_to(elsewhere.parent)
    (stage / ("f" * 32)).symlink_to(elsewhere)
    (stage / "dangling").symlink_to(tmp_path / "gone")
    assert list(gb.cache().artifacts) == ["graph"]
    result = gb.cache(clear=True)
    assert result.freed > 0 and result.artifacts == {}
    assert not any(path.exists() for path in ours)
    assert all(path.exists() for path in [*theirs, elsewhere / "in" / "x"])
    assert gb.cache(clear=True).freed == 0


@pytest.mark.parametrize("way", ["clear", "force", "damage"])
def test_what_was_put_into_an_entry_outlives_it(cache, tmp_path, way):
    folder, outside = entry(cache), write(tmp_path / "outside" / "x")
    write(folder / "in" / "notes.txt")
    (folder / "link").symlink_to(outside.parent)
    if way == "damage":
        write(folder / "in" / "x", "changed")
    if way != "clear":
        assert (entry(cache, force=way == "force") / "in" / "x").read_text() == "ours"
    for _ in range(2):
        gb.cache(clear=True)
    assert not folder.exists() and outside.exists()
    assert [path.read_text() for path in cache.rglob("notes.txt")] == ["mine"]


def test_forcing_does_not_reach_through_a_linked_entry(cache, tmp_path):
    elsewhere = entry(tmp_path / "other")
    (link := cache / "artifacts" / "graph" / KEY).parent.mkdir(parents=True)
    link.symlink_to(elsewhere)
    assert not entry(cache, force=True).is_symlink()
    assert (elsewhere / "in" / "x").exists()


def test_a_folder_that_is_no_run_is_neither_listed_nor_removed(cache, run):
    thesis = write(cache / "runs" / "thesis" / "run.json", '{"format": 1}').parent
    (config := cache / "runs" / "config").mkdir()
    shutil.copy(run / "settings.toml", config)
    (cache / "runs" / "link").symlink_to(run)
    for name in ("thesis", "config", "link", "..", "../runs/old", ""):
        with pytest.raises(gb.InputError, match=r"no run|is a link"):
            gb.cache(remove_run=[name])
    assert (thesis / "run.json").exists() and (config / "settings.toml").exists()
    assert [(r.run, r.status) for r in gb.runs().runs] == [
        ("link", "finished"),
        ("old", "finished"),
    ]


@pytest.mark.parametrize("damaged", [[], ["run.json"], ["run.json", "settings.toml"]])
def test_a_run_is_removed_whole_even_if_damaged(run, damaged):
    for name in [*damaged, "figures/map.png", "model/.DS_Store", "report.html"]:
        write(run / name, "{")
    assert gb.cache(remove_run="old").runs == {} and not run.exists()


def test_what_was_added_to_a_run_outlives_it(run):
    added = {write(run / name) for name in ("notes.md", "model/card.md", "figures/edited.psd")}
    assert gb.cache(remove_run="old").runs == {}
    assert {path for path in run.rglob("*") if path.is_file()} == added
