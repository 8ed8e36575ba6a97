"""Podman with a store of its own, and the images that compose needs in it."""

import json
import os
import re
import resource
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from devstack.chart import ROOT, call
from devstack.process import TOOLS, Process, installed

HERE = Path(__file__).parent
# Builds use the host's network and its authorities, so that they reach the package mirrors that the host does.
_BUILD = ["build", "--quiet", "--layers", "--pull-never", "--network=host", "--format=docker"]
_AUTHORITIES = ssl.get_default_verify_paths().cafile


class Podman:
    def __init__(self, folder: Path) -> None:
        self.folder, self.socket = folder, folder / "podman.sock"
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        (folder / "containers.conf").write_text(f"""
            [containers]
            default_ulimits = ["nofile={most_files}:{most_files}", "nproc=4096:4096"]
            [network]
            network_backend = "netavark"
            network_config_dir = "{folder}/networks"
            [engine]
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            runtime = "runc"
            tmp_dir = "{folder}/tmp"
        """)
        self.environment = {"CONTAINERS_CONF": str(folder / "containers.conf"), "DOCKER_HOST": f"unix://{self.socket}"}
        self._command = ["--storage-driver=overlay", f"--root={folder}/store", f"--runroot={folder}/run"]

    def __call__(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        return call("podman", *self._command, *arguments, check=check, env=os.environ | self.environment)

    def service(self) -> Process:
        """Docker's API, on a socket in the folder."""
        command = [installed("podman"), *self._command, "system", "service", "--time=0", f"unix://{self.socket}"]
        return Process("podman", self.folder, 0, command, self.environment)

    def build_stand_ins(self, services: dict[str, Any]) -> None:
        """Under the names of the real images, which cannot be pulled without a registry."""
        if self("image", "exists", "localhost/debian", check=False).returncode:
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                packages, root = "--include=ca-certificates", f"{scratch}/root"
                call("debootstrap", "--variant=minbase", packages, "bookworm", root)
                call("tar", "--create", "--file", f"{root}.tar", "--directory", root, ".")
                self(
                    "import", "--change=ENV=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", f"{root}.tar", "debian"
                )
        names = {"python": _base_of("Dockerfile"), "triton": _base_of("triton.Dockerfile")}
        names |= {"kafka": services["kafka"]["image"], "mediamtx": services["camera"]["image"]}
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            shutil.copytree(TOOLS / "kafka", f"{scratch}/kafka")
            shutil.copytree(TOOLS / "triton", f"{scratch}/triton", symlinks=True)
            python = f"python={(ROOT / '.python-version').read_text().strip()}"
            place = f"--prefix={scratch}/python", "--relocate-prefix=/usr/local"
            call("micromamba", "create", "--yes", *place, "--override-channels", "--channel=conda-forge", python)
            shutil.copytree(HERE.parent / "servers/triton_backend", f"{scratch}/triton_backend")
            shutil.copy(installed("mediamtx"), scratch)
            for target, name in names.items():
                self(*_BUILD, f"--file={HERE}/stand_ins.Dockerfile", f"--target={target}", f"--tag={name}", scratch)

    def build(self, service: str, recipe: dict[str, Any]) -> None:
        """As the `build` section of a compose file says."""
        options = [f"--build-arg={name}={value}" for name, value in recipe.get("args", {}).items()]
        options += [f"--secret=id=ca,src={_AUTHORITIES}", f"--file={recipe['context']}/{recipe['dockerfile']}"]
        self(*_BUILD, *options, f"--tag={image_of(service)}", recipe["context"])
        size_bytes = json.loads(self("image", "inspect", image_of(service)).stdout)[0]["Size"]
        print(f"{service}: {size_bytes / 1e6:.0f} MB", file=sys.stderr)

    def download_models(self) -> None:
        """With the words image, into compose's volume. Compose itself then runs with no way out."""
        self("volume", "create", "hubbub_models", check=False)
        options = [f"--env={name}={value}" for name, value in os.environ.items() if name.startswith("HF_HUB_")]
        options += [
            f"--volume={_AUTHORITIES}:/ca.pem:ro",
            "--env=SSL_CERT_FILE=/ca.pem",
            "--volume=hubbub_models:/data",
        ]
        load = "from hubbub_words.stage import *; WordsStage(WordSettings())"
        self("run", "--rm", "--network=host", *options, "--entrypoint=python", image_of("words"), "-c", load)


def image_of(service: str) -> str:
    return f"docker.io/library/hubbub-{service}"


def _base_of(dockerfile: str) -> str:
    return str(re.findall(r"ARG BASE=(\S+)", (ROOT / "docker" / dockerfile).read_text())[0])
