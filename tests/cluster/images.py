"""The images without Docker: a Dockerfile's own install steps, run in a clean folder."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".venv" / "cluster-tools"
WORKDIR = "/opt/depmask"
# In place of Beam's boot program, which comes only in Beam's own image. It starts the same pool.
BOOT = """#!/bin/sh
[ "$*" = --worker_pool ] && exec python -m apache_beam.runners.worker.worker_pool_main --service_port=50000
"""


@dataclass
class Image:
    mounts: dict[str, Path]
    """By their paths in a container."""
    env: dict[str, str]
    workdir: str
    entrypoint: list[str]


def instructions(dockerfile):
    text = re.sub(r"(?m)^#.*\n", "", dockerfile.read_text()).replace("\\\n", " ")
    return [(keyword, shlex.split(rest)) for keyword, rest in re.findall(r"(?m)^([A-Z]+) (.*)$", text)]


def build_image(name, folder, **build_arguments):
    """Takes the steps in their order, each with only the files that it would have. System packages are the host's."""
    workdir = folder / "depmask"
    (workdir / "jars").mkdir(parents=True)
    (folder / "boot").write_text(BOOT)
    (folder / "boot").chmod(0o755)
    stages = {"jars": (f"{WORKDIR}/jars", TOOLS / "jars"), "beam": ("/opt/apache/beam/boot", folder / "boot")}
    # The environment's scripts name the folder in which they were installed.
    image = Image({WORKDIR: workdir, str(workdir): workdir}, {}, "/", [])
    arguments = {}
    for keyword, words in instructions(ROOT / "docker" / f"{name}.Dockerfile"):
        if keyword == "ARG":
            key, _, default = words[0].partition("=")
            arguments.setdefault(key, build_arguments.get(key, default))
        elif keyword == "WORKDIR":
            image.workdir = words[0]
        elif image.workdir != WORKDIR:
            continue
        elif keyword == "COPY" and words[0].startswith("--from="):
            image.mounts.update([stages[words[0].removeprefix("--from=")]])
        elif keyword == "COPY":
            _copy(words[:-1], workdir / words[-1])
        elif keyword == "RUN":
            command = [word for word in words if not word.startswith("--mount=")]
            _run(
                [re.sub(r"\$\{(\w+)}", lambda match: arguments[match[1]], word) for word in command], workdir, arguments
            )
        elif keyword == "ENV":
            image.env |= dict(word.split("=", 1) for word in words)
        elif keyword == "ENTRYPOINT":
            image.entrypoint = " ".join(words).strip("[]").split(", ")
    return image


def java_home():
    return Path(shutil.which("java")).resolve().parents[1]


def flink_image():
    return Image({"/opt/flink": TOOLS / "flink"}, {"PATH": f"{java_home()}/bin:/usr/bin:/bin"}, "/opt/flink", [])


def _copy(sources, target):
    patterns = (ROOT / ".dockerignore").read_text().split()
    ignored = shutil.ignore_patterns(*(each.removeprefix("**/") for each in patterns if each.startswith("**/")))
    for source in sources:
        assert any(Path(source).is_relative_to(each[1:]) for each in patterns if each.startswith("!")), source
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, target, ignore=ignored)
        else:
            target.mkdir(exist_ok=True)
            shutil.copy(ROOT / source, target)


def _run(command, workdir, arguments):
    path = os.pathsep.join([str(Path(sys.base_prefix, "bin")), os.environ["PATH"]])
    # Compiling only the modules that the tests import saves minutes.
    env = os.environ | arguments | {"PATH": path, "UV_COMPILE_BYTECODE": "0"}
    subprocess.run(command, cwd=workdir, env=env, check=True)
