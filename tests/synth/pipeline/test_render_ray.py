"""`synth render --ray`, on private Ray nodes that the tests start on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
import ray

from benchmarks.soak import is_running, write_minimal_recipe
from synth import render, verify
from synth.workers.ray_backend import connect_to_cluster, run_private_node, use_private_environment
from tests.label_files import read_label_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray's nodes are for Linux")


@pytest.fixture
def add_node(monkeypatch):
    """Start a single-core node. The first is the head. Its workers get its name in the variable NODE."""
    addresses = []

    def add(name, **environment):
        before = set(psutil.Process().children())
        with monkeypatch.context() as node_environment:
            for key, value in {"NODE": name, **environment}.items():
                node_environment.setenv(key, str(value))
            addresses.append(nodes.enter_context(run_private_node(1, *addresses[:1])))
        [node_process] = set(psutil.Process().children()) - before
        return addresses[0], node_process

    with use_private_environment(), ExitStack() as nodes:
        yield add


def is_loopback(text):
    address = ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_local_ray_uses_only_loopback_exits_with_command_and_gives_same_labels(
    synth, render_args, rendered, tmp_path, start_command, wait_until, set_render_hook, monkeypatch
):
    out = tmp_path / "out"
    arguments = [*render_args, "--out", out, "--ray", "local", "--workers", 1, "--json"]
    with socket.create_server(("127.0.0.1", 0)) as decoy_server:
        for name in ("RAY_ADDRESS", "RAY_REDIS_ADDRESS"):
            monkeypatch.setenv(name, f"127.0.0.1:{decoy_server.getsockname()[1]}")
        set_render_hook("if sample_index > 3: time.sleep(999)")
        process, descendants = start_command(arguments, lambda: len(list(out.glob("records/*.json"))) == 4)
        sockets = [connection for owner in (process, *descendants) for connection in owner.net_connections()]
        assert sum(connection.status == psutil.CONN_LISTEN for connection in sockets) >= 4
        assert all(
            is_loopback(end.ip)
            for connection in sockets
            for end in (connection.laddr, connection.raddr)
            if end
        )
        lines = [" ".join(child.cmdline()) for child in descendants]
        assert not any("dashboard.py" in line for line in lines)  # it would query cloud metadata
        node_directory = Path(next(line for line in lines if "synth.workers.main" in line).split()[-1]).parent
        process.kill()
        wait_until(lambda: not any(map(is_running, descendants)), 60)
        assert not node_directory.exists()

        set_render_hook("pass")
        before = psutil.Process().children(), dict(os.environ)
        assert json.loads(synth(*arguments).out)["new_frames"] == 6
        assert set(psutil.Process().children()) <= set(before[0])
        assert os.environ["RAY_ADDRESS"] == before[1]["RAY_ADDRESS"] and "RAY_AUTH_TOKEN" not in os.environ
        decoy_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy_server.accept()
    assert read_label_files(out) == read_label_files(rendered)


@pytest.mark.parametrize(
    ("address", "expected_message"),
    [
        ("127.0.0.1:{port}", "cannot connect"),
        ("ray://127.0.0.1:{port}", "must be local, auto or the head node's HOST:PORT"),
        ("127.0.0.1", "must be local"),
        ("127.0.0.1:99999", "must be local"),
        ("", "must be local"),
    ],
)
def test_invalid_address_exits_2_and_writes_nothing(synth, render_args, tmp_path, address, expected_message):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        result = synth(
            *render_args, "--out", tmp_path, "--ray", address.format(port=closed_socket.getsockname()[1])
        )
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert expected_message in result.err


@pytest.mark.slow
def test_cluster_accepts_only_the_token_file_that_the_docs_generate(render_args, tmp_path):
    def run_module(home, *arguments):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
        command = [sys.executable, "-m", *map(str, arguments)]
        environment["HOME"] = str(tmp_path / home)
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)

    with use_private_environment():
        token, _ = (
            run_module(home, "ray.scripts.scripts", "get-auth-token", "--generate").stdout
            for home in ("matching", "other")
        )
        os.environ["RAY_AUTH_TOKEN"] = token
        with run_private_node(1) as address:
            command = ("herdsynth", *render_args, "--out", tmp_path / "out", "--ray", address)
            for home in ("missing", "other"):
                result = run_module(home, *command)
                assert result.returncode == 2 and "Traceback" not in result.stderr, result.stderr
                assert "ray get-auth-token" in result.stderr
            assert run_module("matching", *command).returncode == 0
    assert verify(tmp_path / "out").ok


def test_missing_ray_error_names_the_extra(synth, render_args, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    result = synth(*render_args, "--out", tmp_path, "--ray", "local")
    assert result.status == 2
    assert 'pip install "herdsynth[ray]"' in result.err


@pytest.mark.slow
def test_labels_are_equal_for_one_machine_shards_and_cluster_that_loses_a_node(
    synth, render_args, rendered, tmp_path, start_command, wait_until, set_render_hook, add_node
):
    shards = [tmp_path / f"shard{number}" for number in (1, 2, 3)]
    for number, shard in enumerate(shards, 1):
        assert synth(*render_args, "--out", shard, "--shard", f"{number}/3", "--workers", 1).status == 0
    assert synth("merge", *shards, "--out", tmp_path / "merged").status == 0

    # Each of the first two nodes blocks on its third frame, until a node that joins late starts a frame.
    out, started_directory = tmp_path / "clustered", tmp_path / "started"
    started_directory.mkdir()
    set_render_hook(
        f"node, started = os.environ['NODE'], {str(started_directory)!r}\n"
        "open(f'{started}/{node} {sample_index}', 'w').close()\n"
        "count = lambda prefix: sum(name.startswith(prefix) for name in os.listdir(started))\n"
        "while (node, count(node)) in (('killed', 3), ('head', 3)) and not count('late'): time.sleep(0.2)"
    )
    address, _ = add_node("head")
    _, killed_node = add_node("killed")
    process, _ = start_command(
        [*render_args, "--out", out, "--ray", address, "--json"],
        lambda: len(list(started_directory.iterdir())) == 6,
    )
    for child in killed_node.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    for line in process.stderr:
        if "was lost" in line:
            break
    add_node("late")
    assert json.loads(process.communicate()[0])["complete"]
    assert process.returncode == 0
    assert len(list(started_directory.iterdir())) == 11  # only the interrupted frame started twice
    assert verify(out).ok
    assert read_label_files(out) == read_label_files(tmp_path / "merged") == read_label_files(rendered)


@pytest.mark.slow
def test_node_with_other_versions_is_rejected_and_cluster_keeps_running(synth, tmp_path, add_node):
    (tmp_path / "old/bpy-4.5.0.dist-info").mkdir(parents=True)
    (tmp_path / "old/bpy-4.5.0.dist-info/METADATA").write_text("Name: bpy\nVersion: 4.5.0\n")
    (tmp_path / "old/sitecustomize.py").write_text(
        "import synth.versions; synth.versions.GENERATOR_VERSION = 0"
    )
    paths = os.pathsep.join([str(tmp_path / "old"), os.environ.get("PYTHONPATH", "")])
    address, _ = add_node("old", PYTHONPATH=paths)
    arguments = ["render", write_minimal_recipe(tmp_path), "--frames", 40, "--out", tmp_path / "out"]

    result = synth(*arguments, "--ray", address)
    assert (result.status, (tmp_path / "out").exists()) == (2, False)
    assert f"Node {socket.gethostname()} (127.0.0.1, id " in result.err
    assert "is rejected: it has generator " in result.err and "bpy 4.5.0 where this machine" in result.err
    assert "Ray lists no node with a GPU" in synth(*arguments, "--ray", address, "--device", "cuda").err

    add_node("current")
    connect_to_cluster(address)  # as a user's own program would
    try:
        assert "already connected" in synth(*arguments, "--ray", "local").err
        result = synth(*arguments, "--ray", "auto")
        assert (result.status, result.err.count("is rejected")) == (0, 1)
        assert [node["Alive"] for node in ray.nodes()] == [True, True]
    finally:
        ray.shutdown()


DENY_FILE_ACCESS_SOURCE = """\
import os, sys
if "synth.workers.main" in sys.orig_argv:
    def deny_access(event, arguments):
        is_file_access = event in ("open", "os.mkdir", "subprocess.Popen")
        if is_file_access and os.environ["DENIED_DIRECTORY"] in str(arguments[:2]):
            raise RuntimeError(f"no shared disk: {arguments[0]}")
    sys.addaudithook(deny_access)
"""


@pytest.mark.slow
def test_user_files_are_uploaded_to_node_without_shared_filesystem(tmp_path, set_sitecustomize, add_node):
    user_directory = tmp_path / "user"
    user_directory.mkdir()
    subprocess.run(
        [sys.executable, Path(__file__).parents[1] / "bodies/build_pony.py", user_directory], check=True
    )
    cv2.imwrite(
        str(user_directory / "floor.JPG"), np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    )
    cv2.imwrite(str(user_directory / "sky.hdr"), np.full((32, 64, 3), (1, 0.6, 0.4), np.float32))
    (user_directory / "pony.yaml").write_text(
        "label: pony\nmodel: {file: loose/pony.gltf}\npostures: {standing: {variants: 3}}"
    )
    settings = {
        "animals": {"species": user_directory / "pony.yaml", "postures": "standing"},
        "camera.mount.height_m": 5,
        "floor.photos": user_directory / "floor.JPG",
        "sky.hdris": user_directory / "sky.hdr",
    }
    recipe = write_minimal_recipe(user_directory)
    local = render(recipe, user_directory / "local", frames=3, settings=settings, workers=1)

    set_sitecustomize(DENY_FILE_ACCESS_SOURCE)
    address, _ = add_node("remote", DENIED_DIRECTORY=user_directory, HERDSYNTH_CACHE=tmp_path / "empty cache")
    remote = render(recipe, user_directory / "remote", frames=3, settings=settings, ray=address)
    assert not remote.failures and remote.manifest.summary.animals
    assert read_label_files(remote.folder) == read_label_files(local.folder)
    image_paths = [sorted(result.folder.glob("images/*/*.jpg")) for result in (local, remote)]
    assert [path.read_bytes() for path in image_paths[0]] == [path.read_bytes() for path in image_paths[1]]
