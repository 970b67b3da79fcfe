"""Programs written against the latest release still work.

Whatever is expected here comes from running the release itself. What it stored is in tests/formats.
"""

import json
import re
import shutil
import tomllib
from itertools import chain

import pytest
from packaging.requirements import Requirement

import colme
from support.machines import eventually
from support.release import NODES, ROOT, TODAY, MixedSite, install_release
from support.stored import LIVE_SAMPLES, write_readings

pytestmark = pytest.mark.system

SMALL = "--agents=8 --degree=4 --rounds=80 --means=0,3 --sigma=1"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return install_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def surfaces(release):
    script = ROOT / "tests/support/surface.py"
    return [json.loads(version.run(script, cwd=release.source)) for version in (release, TODAY)]


@pytest.fixture
def site(tmp_path):
    write_readings(tmp_path)
    with MixedSite(tmp_path) as site:
        yield site


def kill(*members):
    for member in members:
        member.process.kill()
    for member in members:
        member.process.wait()


def test_the_dev_extra_keeps_what_the_release_needs(release):
    then, now = (
        tomllib.loads((version.source / "pyproject.toml").read_text())["project"]
        for version in (release, TODAY)
    )
    installed = [*now["dependencies"], *chain(*now["optional-dependencies"].values())]
    needed, kept = ({Requirement(r).name for r in rs} for rs in (then["dependencies"], installed))
    assert needed - kept <= {"plotly"}  # For its dashboard, which no test here opens.


def test_every_exported_name_can_be_used_as_before(surfaces):
    old, new = (surface["names"] for surface in surfaces)
    assert sorted(old.keys() - new.keys()) == []
    for name, was in old.items():
        now = new[name]
        assert now["is_async"] == was["is_async"], name
        assert set(now["abstract"]) <= set(was["abstract"]), name
        assert set(now["bases"]) >= set(was["bases"]), name
        if was["parameters"] is not None:
            assert_takes_the_same_calls(name, was["parameters"], now["parameters"])
    assert set(surfaces[0]["entry_points"]) <= set(surfaces[1]["entry_points"])


def assert_takes_the_same_calls(name, old, new):
    by_name = {parameter["name"]: parameter for parameter in new}
    for place, was in enumerate(old):
        now = by_name.pop(was["name"], None)
        where = f"{was['name']} of {name}"
        assert now and now["named"] >= was["named"], where
        assert not was["positional"] or (now["positional"] and new[place] is now), where
        assert was["required"] or now["default"] == was["default"], where
    assert not any(added["required"] for added in by_name.values()), name


def test_every_flag_of_every_command_takes_what_it_took(surfaces):
    old, new = (surface["flags"] for surface in surfaces)
    assert "colme deploy ssh --rounds" in old
    assert sorted(old.keys() - new.keys()) == []
    for flag, now in new.items():
        was = old.get(flag)
        if not was:
            command = flag.rpartition(" ")[0]
            assert not (now["required"] and any(f.startswith(f"{command} ") for f in old)), flag
            continue
        assert now["is_switch"] == was["is_switch"], flag
        assert now["required"] <= was["required"] and now["repeats"] >= was["repeats"], flag
        assert was["variable"] in (None, now["variable"]), flag
        assert not now["choices"] or set(was["choices"] or "?") <= set(now["choices"]), flag


def test_the_example_programs_work(release, tmp_path):
    examples = release.source / "examples"
    then, now = (v.run(examples / "own_algorithm.py", cwd=tmp_path) for v in (release, TODAY))
    assert now == then
    # This one takes the default algorithm, which may improve.
    said = TODAY.run(examples / "own_data.py", cwd=tmp_path)
    alone, together = map(float, re.findall(r"mean error \w+: (\S+)", said))
    assert together < alone


@pytest.mark.parametrize(
    ("name", "smaller"),
    [("demo", {}), ("flights", {}), ("paper", {"agents": 40}), ("faults", {"faults": []})],
)
def test_the_example_experiments_run(release, name, smaller):
    file = release.source / f"examples/{name}.toml"
    result = colme.simulate(file, rounds=10, interval=0, **smaller)
    assert (result.status, result.summary["rounds"]) == ("complete", 10)


READER = """
import json, colme

@colme.register_algorithm("reader")
class Reader(colme.Algorithm):
    def step(self, round_number, own, inbox):
        with open("names.json") as names, open("seen.json", "w") as seen:
            flat = {name: getattr(self.setup.settings, name) for name in json.load(names)}
            json.dump([flat, self.setup.ids.tolist(), colme.Step._fields], seen, default=str)
        estimate, outbox = colme.Step(own.mean, {})
        return colme.Step(estimate, outbox)
"""


def test_a_plugin_on_a_node_sees_the_flat_settings_and_a_step_of_two(release, tmp_path):
    listing = "import json, colme.protocol.settings as s\n"
    listing += "print(json.dumps([*s.Settings.model_fields]))"
    (tmp_path / "names.json").write_text(release.run("-c", listing, cwd=tmp_path))
    line = f"-m colme run {SMALL} --plugin=reader.py --algorithm=reader --nodes=1 --shares=1,3"
    (tmp_path / "reader.py").write_text(READER)
    seen = []
    for version in (release, TODAY):
        version.run(*line.split(), "--no-report", "--out=out", cwd=tmp_path)
        seen.append(json.loads((tmp_path / "seen.json").read_text()))
        (tmp_path / "seen.json").unlink()
        shutil.rmtree(tmp_path / "out")
    assert seen[1] == seen[0]


def test_a_live_run_has_the_routes_and_the_keys_that_it_had(release, site):
    def start(version):
        coordinator = site.coordinator(version, "--live", "--agents=2", "--interval=0.05")
        return coordinator, *(site.node(version, name) for name in NODES)

    members = start(release)
    for name, samples in LIVE_SAMPLES.items():
        site.post(name, samples, key="first")
    eventually(lambda: site.estimate("north")["live_links"] == 1, "the link")
    routes, status, estimate = site.routes("coordinator"), site.status(), site.estimate("north")
    kill(*members)
    start(TODAY)[0].wait_for("carrying on")
    assert site.post("north", [1, 2], key="first") == {"accepted": 0, "samples": 2}
    assert site.post("south", [8], key="second") == {"accepted": 1, "samples": 3}
    eventually(lambda: site.estimate("north")["round"] > estimate["round"] + 5, "more rounds")
    eventually(lambda: site.estimate("north")["live_links"] == 1, "the link")
    assert [site.estimate(name)["local_mean"] for name in NODES] == [1.5, 5]
    # The dashboard's own script was never for programs.
    assert site.routes("coordinator") >= {route for route in routes if route[1] != "/plotly.js"}
    assert site.status().keys() >= status.keys()
    assert site.status()["algorithm"] == status["algorithm"]
    assert site.estimate("north").keys() >= estimate.keys()


def test_the_health_check_and_the_embedded_example_work(release, site):
    site.coordinator(TODAY, "--live", "--algorithm=b-colme", "--sigma=5", "--interval=0.05")
    node = site.node(TODAY, "south")
    eventually(lambda: site.status().get("agents") == 1, "the node")
    check = ("-m", "colme.deploy.container_health")
    listen = f"127.0.0.1:{site.ports['south']}"
    site.python(TODAY, *check, COLME_LISTEN=listen).finish()
    example = (release.source / "examples/embedded_agent.py", "boiler", "--rounds=10")
    assert "with 10 of its own" in site.python(TODAY, *example, "--coordinator", site.url).finish()
    kill(node)
    assert site.python(TODAY, *check, COLME_LISTEN=listen).finish(status=1) == ""


def test_another_version_is_refused_and_its_samples_wait_for_the_upgrade(release, site):
    coordinator = site.coordinator(release, "--live", "--interval=0.05")
    assert "upgrade colme on the listener" in site.node(TODAY, "south").finish(status=2)
    old = site.node(release, "north")
    eventually(lambda: site.status().get("agents") == 1, "the node")
    site.post("north", [1, 2], key="first")
    kill(coordinator)
    site.coordinator(TODAY, "--live", "--interval=0.05")
    old.wait_for("upgrade colme on the dialer")
    kill(old)
    site.node(TODAY, "north")
    eventually(lambda: site.estimate("north").get("samples") == 2, "the samples")
