"""Builds compose's images, starts its files with Docker Compose itself, and uses them as docs/deploy.md says.

It needs root, micromamba, and Debian's podman, runc, netavark, aardvark-dns, iptables and debootstrap. The containers
run in a network namespace of their own, so nothing on the host is touched or can reach them.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from devstack.audio import write_audio
from devstack.chart import ROOT, call
from devstack.containers.podman import Podman
from devstack.containers.trial import Compose, try_everything
from devstack.process import wait_until


def build(podman: Podman, with_words: bool) -> None:
    files = ["--file=docker-compose.yml", *["--file=docker-compose.words.yml"] * with_words]
    services = json.loads(call("docker-compose", *files, "config", "--format=json", cwd=ROOT).stdout)["services"]
    podman.build_stand_ins(services)
    for name, service in services.items():
        if "build" in service:
            podman.build(name, service["build"])
    if with_words:
        from devstack.voices import carriage, piper  # slow, and it downloads a voice

        podman.download_models()
        write_audio(podman.folder / "cry.wav", carriage({8: piper("Somebody help me!")}, 14))


def run(podman: Podman, with_words: bool) -> None:
    call("ip", "link", "set", "lo", "up")
    with podman.service().launch():
        wait_until(podman.socket.exists, "Podman's socket")
        try:
            try_everything(Compose(podman, with_words))
        finally:
            podman("rm", "--all", "--force", "--time=0")
            volumes = podman("volume", "ls", "--quiet").stdout.split()
            podman("volume", "rm", *(it for it in volumes if it != "hubbub_models"), check=False)
            podman("network", "prune", "--force")
            podman.socket.unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", action="store_true", help="also the words image, which takes several GB")
    parser.add_argument("--store", type=Path, help="a folder in which to keep the images for the next time")
    parser.add_argument("--step", choices=["build", "run"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        {"build": build, "run": run}[options.step](Podman(options.store), options.words)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        (store := (options.store or Path(scratch)).absolute()).mkdir(exist_ok=True)
        ourselves = [sys.executable, "-m", "devstack.containers", f"--store={store}", *["--words"] * options.words]
        building = subprocess.call(["unshare", "--mount", *ourselves, "--step=build"])
        return building or subprocess.call(["unshare", "--mount", "--net", *ourselves, "--step=run"])


if __name__ == "__main__":
    sys.exit(main())
