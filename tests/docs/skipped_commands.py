"""The commands of the docs that no test can run, and why. Those of `synth` and `make` are still parsed."""

import re

# Matched by prefix.
SKIPPED_COMMANDS = {
    "sudo apt-get": "changes the machine",
    "pip install": "needs a registry; test_install.py installs the wheel",
    ". .venv/bin/activate": "enters the environment that the tests are already in",
    "make": "sets up an environment first; the `synth` commands that it plans are run instead",
    "docker": "needs a Docker daemon",
    "ray get-auth-token": "writes to the home directory; test_render_ray.py runs it in a temporary one",
    "ray start": "needs other machines, and asks a cloud's metadata service where it is",
    "slurm/submit.sh": "needs sbatch; test_nightly_jobs.py runs it against a mock",
    "python -m benchmarks": "runs for minutes and cannot be scaled down",
    "python scripts/blind_crops.py": "needs large animals of nine classes, and then a reader",
}
# Matched by regular expression anywhere in a `synth` command or a Python block.
SKIPPED_PATTERNS = {
    r"://": "reads a camera's stream, or joins another machine",
    r"--ray[ =](?!local\b)|\bray=(?!.local\b)": "joins a Ray cluster",
    r"\b(import|from) ray\b": "starts Ray itself, as `ray start` does",
    r"device[ =]\W?(cuda|optix|hip|metal|oneapi|gpu|mps)": "needs a GPU",
}


def get_skip_reason(step):
    text = step.code or " ".join(step.arguments)
    if step.code or step.arguments[0] == "synth":
        return next(
            (reason for pattern, reason in SKIPPED_PATTERNS.items() if re.search(pattern, text)), None
        )
    reasons = [reason for start, reason in SKIPPED_COMMANDS.items() if text.startswith(start)]
    assert reasons, f"{step} is neither run nor listed in skipped_commands.py."
    return reasons[0]
