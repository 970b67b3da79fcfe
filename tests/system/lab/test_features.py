"""Each launcher carries the features to real nodes. SSH and Slurm are stand-ins on loopback."""

import asyncio
import os

import pytest

from support.pairs import assert_learnt, flags_for
from support.secured import COLME
from support.ssh_lab import loopback_host

pytestmark = pytest.mark.system

SLURM = {
    "scontrol": "echo here",
    "srun": 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"',
}


@pytest.fixture
async def hosts(tmp_path):
    async with loopback_host(tmp_path):
        yield


@pytest.mark.parametrize(
    "words", ["run", "deploy ssh hosts.toml --keep-install", "deploy slurm --here"]
)
async def test_features_reach_the_nodes(words, hosts, commands, tmp_path):
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"SLURM_JOB_NODELIST": "here", "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1"}
    variables["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    private = {"privacy"} if words == "run" else set()
    for features in ({"metrics", "robust", *private}, {"models"}):
        flags = [*flags_for(features, tmp_path), "--nodes=2", "--out=out", "--overwrite"]
        await asyncio.to_thread(commands.start(*COLME, *words.split(), *flags, **variables).finish)
        assert_learnt(tmp_path / "out", features)
