"""Runs in a guest. `SEED STEPS` changes the tree /workspace/t at random. It prints the tree."""

import contextlib
import hashlib
import json
import os
import random
import shutil
import stat
import sys

TOP = "/workspace/t"
NAMES = ["a", "a.b", "a b", "c", "é", '"\n']


def paths():
    return sorted(f"{top}/{name}" for top, dirs, files in os.walk(TOP) for name in dirs + files)


def describe(path):
    info = os.lstat(path)
    content = os.readlink(path) if stat.S_ISLNK(info.st_mode) else ""
    if stat.S_ISREG(info.st_mode):
        with open(path, "rb") as file:
            content = hashlib.md5(file.read()).hexdigest()
    return [info.st_mode, info.st_uid, content]


def remove(path):
    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)


def write(path, text):
    with open(path, "w") as file:
        file.write(text)


def rewrite_unseen(path, text):
    info = os.lstat(path)
    write(path, text)
    os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))


def step(chance):
    def of_kind(is_kind):
        return chance.choice([one for one in paths() if is_kind(os.lstat(one).st_mode)])

    def old():
        return of_kind(bool)

    def new():
        folders = [one for one in paths() if stat.S_ISDIR(os.lstat(one).st_mode)]
        path = f"{chance.choice([TOP, *folders])}/{chance.choice(NAMES)}"
        if os.path.lexists(path) and chance.random() < 0.5:
            remove(path)
        if os.path.lexists(path):
            raise FileExistsError
        return path

    text = chance.choice(["one\n", "two\n", "", "one\ntwo"])
    chance.choice(
        [
            *[lambda: write(new(), text), lambda: os.mkdir(new())] * 3,
            lambda: rewrite_unseen(of_kind(stat.S_ISREG), text),
            lambda: os.symlink(chance.choice(NAMES), new()),
            lambda: os.link(of_kind(stat.S_ISREG), new()),
            lambda: os.rename(old(), new()),
            lambda: remove(old()),
            lambda: os.chmod(of_kind(lambda mode: not stat.S_ISLNK(mode)), 0o700),
            lambda: os.lchown(old(), 7, 0),
            lambda: os.utime(old(), follow_symlinks=False),
            lambda: os.mkfifo(new()),
        ]
    )()


if __name__ == "__main__":
    os.makedirs(TOP, exist_ok=True)
    seed, steps = sys.argv[1:] or (0, 0)
    chance = random.Random(seed)
    for _ in range(int(steps)):
        with contextlib.suppress(OSError, IndexError):
            step(chance)
    print(json.dumps({path: describe(path) for path in paths()}))
