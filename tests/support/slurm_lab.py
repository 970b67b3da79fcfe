"""A Slurm cluster: a login machine, three compute machines and a folder that all of them share."""

from dataclasses import dataclass

from support import images
from support.machines import USER, Machine, eventually

HOSTS = ("cpu1", "cpu2", "cpu3")
COLME = "/shared/venv/bin/colme"

# Containers have no cgroups of their own to hand out, and fewer cores than they claim here.
_SLURM_CONF = """
ClusterName=lab
SlurmctldHost=login
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
NodeName=cpu[1-3] CPUs=4
PartitionName=main Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
"""
_START_MUNGE = "install -d -o munge /run/munge && runuser -u munge -- munged"


@dataclass
class Cluster:
    login: Machine
    hosts: dict[str, Machine]

    def jobs(self):
        """The state of each job in the queue."""
        return self.login.shell("squeue --noheader --format=%T").stdout.split()


def build(site, image):
    network = site.network("slurm", "--internal")
    mount = ["--volume", f"{site.volume('shared')}:/shared"]
    wheels = ["--volume", f"{images.wheelhouse()}:/wheels:ro"]
    login = site.machine("login", image, network, *mount, *wheels)
    hosts = {name: site.machine(name, image, network, *mount) for name in HOSTS}
    for machine in (login, *hosts.values()):
        machine.write("/etc/slurm/slurm.conf", _SLURM_CONF)
        machine.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        machine.shell(f"{_START_MUNGE} && {'slurmctld' if machine is login else 'slurmd'}")
    login.shell(f"chown {USER} /shared")
    install = "/shared/venv/bin/pip install --no-index --no-compile --find-links /wheels colme"
    login.shell(f"python3 -m venv /shared/venv && {install}", user=USER)

    def idle():
        states = login.shell("sinfo --noheader --Node -p main --format=%t", check=False).stdout
        return states.split() == ["idle"] * len(HOSTS)

    eventually(idle, "Slurm's nodes to be idle")
    return Cluster(login, hosts)
