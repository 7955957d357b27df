"""Create or update the virtual environment that `make` uses. Needs only a plain Python 3.8 or later."""

from __future__ import annotations

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
CONSTRAINTS = "constraints.txt"
STAMP_FILE = "herdsynth-installed.txt"  # lists the requirements digest and the installed extras


def install_project(venv: Path, extras: list[str]) -> None:
    """Install the project with `extras` into `venv`, unless it is up to date. Never deletes `venv`."""
    stamp, digest = venv / STAMP_FILE, compute_requirements_digest()
    required = {digest, *extras}
    installed = set(stamp.read_text(encoding="utf-8").split()) if stamp.is_file() else set()
    if required <= installed:
        return
    if not (venv / "pyvenv.cfg").is_file():
        create_venv(venv)
    if not has_required_version(get_executable(venv, "python")):
        sys.exit(
            f"{venv} does not hold a working Python {PYTHON_VERSION}, which Blender requires. Delete it "
            f"(rm -r {shlex.quote(str(venv))}) and run make again, or choose another directory with VENV=."
        )
    project = f".[{','.join(extras)}]" if extras else "."
    print(f"Installing {project} into {venv}. The first time takes a few minutes.", file=sys.stderr)
    run_command(*get_install_command(venv), "--constraint", CONSTRAINTS, "--editable", project)
    stamp.write_text(
        "\n".join(sorted(required | installed if digest in installed else required)), encoding="utf-8"
    )


def compute_requirements_digest() -> str:
    """Hash the requirements and the checkout's path, which an editable install refers to."""
    content = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", CONSTRAINTS))
    return hashlib.sha256(content + os.fsencode(ROOT)).hexdigest()


def create_venv(venv: Path) -> None:
    if venv.exists() and (venv.is_file() or any(venv.iterdir())):
        sys.exit(f"{venv} holds other files and is not a virtual environment. Choose another with VENV=.")
    candidates = filter(None, [sys.executable, shutil.which(f"python{PYTHON_VERSION}")])
    python = next(
        (path for path in candidates if has_required_version(path) and can_run(path, "import ensurepip")),
        None,
    )
    if python and not find_uv(venv):
        run_command(python, "-m", "venv", venv)
    else:
        uv = find_uv(venv) or install_uv(venv)
        run_command(uv, "venv", "--no-project", "--python", python or PYTHON_VERSION, venv)


def get_install_command(venv: Path) -> list[str | Path]:
    python, uv = get_executable(venv, "python"), find_uv(venv)
    if uv:
        # As pip does. Where bytecode cannot be written later, each worker would take twice as long to start.
        os.environ.setdefault("UV_COMPILE_BYTECODE", "1")
        return [uv, "pip", "install", "--python", python]
    if not can_run(python, "import pip"):
        run_command(python, "-m", "ensurepip")
    return [python, "-m", "pip", "install"]


def get_uv_directory(venv: Path) -> Path:
    return venv.with_name(f"{venv.name}-uv")


def find_uv(venv: Path) -> str | None:
    return shutil.which("uv") or shutil.which(str(get_executable(get_uv_directory(venv), "uv")))


def install_uv(venv: Path) -> Path:
    """Install uv beside `venv`, so that it can download the required Python. Return its executable."""
    directory = get_uv_directory(venv)
    if can_run(sys.executable, "import ensurepip"):
        run_command(sys.executable, "-m", "venv", directory)
        run_command(get_executable(directory, "python"), "-m", "pip", "install", "uv")
    elif can_run(sys.executable, "import pip"):
        run_command(sys.executable, "-m", "pip", "install", "--target", directory, "uv")
    else:
        sys.exit("This Python has no venv or pip. On Debian or Ubuntu: sudo apt-get install python3-venv")
    return get_executable(directory, "uv")


def get_executable(venv: Path, name: str) -> Path:
    return venv / "Scripts" / f"{name}.exe" if os.name == "nt" else venv / "bin" / name


def has_required_version(python: str | Path) -> bool:
    return can_run(python, f"import sys; sys.exit(not sys.version.startswith('{PYTHON_VERSION}.'))")


def can_run(python: str | Path, code: str) -> bool:
    """Return whether the interpreter `python` exists and runs `code` with exit status 0."""
    executable = shutil.which(str(python))
    return (
        executable is not None
        and not subprocess.run([executable, "-c", code], capture_output=True).returncode
    )


def run_command(*command: str | Path) -> None:
    arguments = [str(argument) for argument in command]
    if subprocess.run(arguments, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit(f"Command failed: {shlex.join(arguments)}\nFix the error above, and run make again.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="directory of the virtual environment")
    parser.add_argument("extras", nargs="*", help="extras from pyproject.toml")
    args = parser.parse_args()
    install_project(args.venv.absolute(), args.extras)
