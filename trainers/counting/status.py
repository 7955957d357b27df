"""The status of a count on a stream: written by the count, and checked by `synth status` and by systemd."""

import json
import os
import shutil
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Literal

import psutil

from synth.errors import InputError
from synth.filesystem import expand_user_path, write_atomically

type State = Literal["counting", "starting", "camera_down", "disk_full", "stalled", "stopped", "dead"]

STATUS_FILE = "status.json"
STALL_TIMEOUT_S = 60  # longer than the timeouts of one attempt to connect
MIN_FREE_BYTES = 200_000_000  # are left for the logs, by writing no video, tracks or evidence clips
STATE_DESCRIPTIONS: dict[State, str] = {
    "counting": "frames are being counted",
    "starting": "the count is reading its logs, or connecting to the camera",
    "camera_down": "the camera sends no frames, and the count is reconnecting",
    "disk_full": f"a write has failed, or less than {MIN_FREE_BYTES // 10**6} MB are free",
    "stalled": f"the process exists, but has made no progress for over {STALL_TIMEOUT_S} s",
    "stopped": "the count was stopped, or ended with an error",
    "dead": "the process was killed, or the computer was restarted",
}


@dataclass(frozen=True)
class CountStatus:
    state: State
    figures: dict[str, Any]  # the content of status.json, with `state`

    @property
    def failures(self) -> list[str]:
        return [] if self.state == "counting" else [f"The state is {self.state}, not counting."]

    def __str__(self) -> str:
        text = f"{self.state}: {STATE_DESCRIPTIONS[self.state]}"
        if "in" in self.figures:
            text += "\nIN {in}, OUT {out}, net {net}".format_map(self.figures)
        if last_frame_utc := self.figures.get("last_frame_utc"):
            text += f"; last frame at {last_frame_utc}"
        return text


def get_status(directory: str | Path) -> CountStatus:
    """Return the status of the count whose `out` is `directory`. Call it on the computer that counts."""
    if not (path := expand_user_path(directory) / STATUS_FILE).is_file():
        raise InputError(f"{path} does not exist. Give the --out of a count that has connected to a stream.")
    try:
        figures = json.loads(path.read_bytes())
    except ValueError:  # a power failure can leave the file empty
        return CountStatus("dead", {"state": "dead"})
    if not shutil.disk_usage(path).free:  # a count could not update its status
        figures["state"] = "disk_full"
    elif figures["state"] != "stopped":
        age_s = monotonic() - figures["monotonic_s"]  # negative after a reboot, and immune to clock steps
        if age_s < 0 or not _is_running(figures["pid"]):
            figures["state"] = "dead"
        elif age_s > STALL_TIMEOUT_S:
            figures["state"] = "stalled"
    return CountStatus(figures["state"], figures)


def _is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def write_status(directory: Path, state: State, figures: dict[str, Any]) -> None:
    document = {"state": state, "pid": os.getpid(), "monotonic_s": monotonic()} | figures
    write_atomically(directory / STATUS_FILE, json.dumps(document, indent=1) + "\n")


def notify_watchdog() -> None:
    """Reset the timer of systemd's WatchdogSec, as sd_notify(3) specifies. `@` marks an abstract socket."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
            client.setblocking(False)
            client.sendto(b"WATCHDOG=1", "\0" + address[1:] if address[0] == "@" else address)
