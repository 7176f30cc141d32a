"""Stopped at any step, a write leaves the old output or the whole new one."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

import regraft
from regraft.graph.formats.files import atomic

NAMES = ["model.data", "model.index", "model.meta"]
STEPS = ["mkdir", "rename", "replace", "symlink", "link", "unlink", "rmdir"]
WRITERS = {
    "file": lambda folder, files: atomic.write_file(folder / NAMES[-1], files[NAMES[-1]]),
    "folder": atomic.write_folder,
    "together": atomic.write_together,
}


def seen(folder):
    return {name: (folder / name).read_bytes() for name in NAMES if (folder / name).exists()}


def watch(monkeypatch, before_step):
    def watched(call):
        def step(*arguments, **options):
            before_step()
            return call(*arguments, **options)

        return step

    for name in STEPS:
        monkeypatch.setattr(os, name, watched(getattr(os, name)))


def write(kind, folder, text):
    WRITERS[kind](folder, {name: [text, b"!"] for name in NAMES})
    return seen(folder)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("kind", WRITERS)
def test_a_kill_between_any_two_steps_finds_one_whole_output(folder, monkeypatch, kind):
    old, states = write(kind, folder, b"old"), []
    watch(monkeypatch, lambda: states.append(seen(folder)))
    new = write(kind, folder, b"new")
    assert set(new.values()) == {b"new!"}
    assert old in states
    assert all(state in (old, new) for state in states)


@pytest.mark.parametrize("kind", WRITERS)
def test_an_interrupt_at_any_step_leaves_one_whole_output_of_plain_files(folder, kind):
    new = write(kind, folder, b"new")
    for fatal in itertools.count():
        shutil.rmtree(folder)
        folder.mkdir()
        old, steps = write(kind, folder, b"old"), itertools.count()

        def interrupt(steps=steps, fatal=fatal):
            if next(steps) == fatal:
                raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch:
            watch(patch, interrupt)
            try:
                write(kind, folder, b"new")
                break
            except KeyboardInterrupt:
                pass
        assert seen(folder) in (old, new)
        assert not any(path.is_symlink() for path in folder.iterdir())
    assert fatal > 0


@pytest.mark.parametrize("kind", WRITERS)
def test_a_full_disk_leaves_the_old_output_and_no_scraps(folder, kind):
    def overflowing():
        yield b"new"
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old = write(kind, folder, b"old")
    with pytest.raises(regraft.Error, match="No space left"):
        WRITERS[kind](folder, {name: [b"new"] for name in NAMES} | {NAMES[-1]: overflowing()})
    assert seen(folder) == old
    assert {path.name for path in folder.parent.rglob("*")} == {folder.name, *old}


@pytest.mark.parametrize("kind", WRITERS)
def test_the_new_output_is_flushed_before_it_shows_and_its_name_afterwards(folder, monkeypatch, kind):
    old, flushed = write(kind, folder, b"old"), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append((os.fstat(descriptor).st_ino, seen(folder))))
    new = write(kind, folder, b"new")
    for path in [*folder.iterdir(), *([folder] if kind == "folder" else [])]:
        assert (path.stat().st_ino, old) in flushed
    assert flushed[-1] == ((folder.parent if kind == "folder" else folder).stat().st_ino, new)


@pytest.mark.parametrize("kind", ["folder", "together"])
def test_without_links_or_an_exchange_old_and_new_are_still_never_mixed(folder, monkeypatch, kind):
    def refuse(*_):
        raise PermissionError

    old, states = write(kind, folder, b"old"), []
    monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    monkeypatch.setattr(Path, "symlink_to", refuse)
    watch(monkeypatch, lambda: states.append(seen(folder)))
    new = write(kind, folder, b"new")
    assert new == dict.fromkeys(NAMES, b"new!")
    assert all(state in (old, new) or NAMES[-1] not in state for state in states)
    assert {path.name for path in folder.parent.rglob("*")} == {folder.name, *NAMES}
