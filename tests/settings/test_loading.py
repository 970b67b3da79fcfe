import json
from pathlib import Path

import pytest

from colme.protocol.errors import InputError
from colme.protocol.values import Options
from colme.settings.experiment import Experiment
from colme.settings.loading import load_options


class Machine(Options):
    address: str
    max_agents: int = 1
    key_file: Path | None = None
    variables: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)


class Lab(Options):
    user: str = ""
    machines: list[Machine]


def test_keys_may_be_spelled_freely_and_overrides_win(save):
    path = save('Peer-Timeout = 3\r\nSEED = 1\r\nagentColumn = "é"\r\n'.encode("utf-16"), "e.toml")
    loaded = load_options(Experiment, path, {"seed": "2", "means": "0,5"})
    assert loaded == Experiment(peer_timeout=3, seed=2, agent_column="é", means=[0, 5])


def test_paths_in_a_file_are_relative_to_it_and_those_in_flags_are_not(save, tmp_path):
    path = save('data = "d.csv"\ngraph = "/g.csv"\nplugin = ["mine.py", "a.module"]\n', "e.toml")
    loaded = load_options(Experiment, path, {"out": "here"})
    assert (loaded.data, loaded.graph, loaded.out) == (
        tmp_path / "d.csv",
        Path("/g.csv"),
        Path("here"),
    )
    assert loaded.plugin == (str(tmp_path / "mine.py"), "a.module")


def test_nested_tables_are_tidied_but_free_keys_are_not(save, tmp_path):
    text = '[[Machines]]\nAddress = "x"\nkey-file = "id"\nvariables = {My-Name = "1"}\n'
    assert load_options(Lab, save(text), {}).machines == [
        Machine(address="x", key_file=tmp_path / "id", variables={"My-Name": "1"})
    ]


def test_a_summary_repeats_its_run_into_another_folder(save):
    run = Experiment(seed=4, means=[[0, 1], [2, 3]], data="/d.csv", out="/old", overwrite=True)
    path = save(json.dumps({"format": 1, "settings": run.model_dump(mode="json")}), "summary.json")
    assert load_options(Experiment, path, {}) == Experiment(seed=4, means="0:1,2:3", data="/d.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("agnets = 3", "agnets is not a setting. Did you mean agents?"),
        ("agents = 0", "agents must be at least 1, not 0."),
        ("agents = 2.5", "agents must be a whole number, not 2.5."),
        ("agents = true", "agents must be a number, not true or false."),
        ("sigma = nan", "sigma must be a finite number, not nan."),
        ('means = [0, "x"]', "means must be a number, not 'x'."),
        ('noise = "gausian"', "not 'gausian'. Did you mean 'gaussian'?"),
        ("alpha = 2", "alpha must be 'restart' or 'plain' or below 1, not 2."),
        ("[experiment]\nagents = 3", "experiment is not a setting."),
        ("algorithm = “local”", "Replace the curly quotes"),
        ("algorithm = local", "Put text in quotes"),
        ("sigma = 0,5", "Write decimals with a point"),
        ("rewire = True", "in lower case"),
        ('data = "C:\\Users\\me.csv"', "single quotes"),
        ("seed = 2", "set twice"),
        ("agents: 3", "key = value"),
    ],
)
def test_a_mistake_in_a_file_names_its_line_and_remedy(save, line, message):
    path = save(f"seed = 1\n\n{line}\n", "e.toml")
    with pytest.raises(InputError) as raised:
        load_options(Experiment, path, {})
    assert str(raised.value).startswith(f"{path}, line 3: ")
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_each_mistake_in_nested_tables_names_its_line(save):
    text = '[[machines]]\naddress = "x"\nuser = "me"\n[[machines]]\nmax-agent = 2\n'
    path = save(text)
    with pytest.raises(InputError) as raised:
        load_options(Lab, path, {})
    assert str(raised.value).splitlines() == [
        f"{path}, line 3: machines.user is not a setting. Move user above the first [table].",
        f"{path}, line 4: machines.address is missing. Add it.",
        f"{path}, line 5: machines.max-agent is not a setting. Did you mean max_agents?",
    ]


@pytest.mark.parametrize(("flags", "name"), [(True, "--peer-timeout"), (False, "peer_timeout")])
def test_a_bad_override_is_named_as_it_was_given(save, flags, name):
    path = save("peer_timeout = 1\n")
    with pytest.raises(InputError, match=f"^{name} must be a number, not 'soon'"):
        load_options(Experiment, path, {"peer_timeout": "soon"}, flags=flags)
    with pytest.raises(InputError, match=f"Did you mean {name}"):
        load_options(Experiment, None, {"peer_timout": 1}, flags=flags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\nSeed = 2\n", "seed is set twice"),
        ('{"format": 2, "settings": {}}', "newer colme"),
        ('{"seed": 1}', "has no settings"),
        ('{"settings": \n', "line 2: not valid JSON"),
        ("means = " + "[" * 5000, "too deeply nested"),
    ],
    ids=lambda text: text[:20],
)
def test_an_unusable_file_is_refused(save, text, message):
    with pytest.raises(InputError, match=message):
        load_options(Experiment, save(text), {})
