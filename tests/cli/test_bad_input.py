import re
import sys

import pytest

from colme.cli.main import COMMANDS, DEPLOY_COMMANDS, colme, main


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and gives what it said as it exited with 2."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("colme.cli.options.configure_logging", lambda *_: None)
    monkeypatch.setattr("logging.root.handlers", [])

    def run(line):
        monkeypatch.setattr("logging.root.handlers", [])
        monkeypatch.setattr(sys, "argv", ["colme", *line.split()])
        with pytest.raises(SystemExit) as exited:
            main()
        said = capsys.readouterr().err
        assert exited.value.code == 2, said
        assert not (tmp_path / "results").exists()
        return said

    return run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run --agents 7 --degree 3", ["odd", "--degree 2", "--degree 4"]),
        ("run --agents 4 --degree 9", ["--degree 3"]),
        ("run --agents many", ["--agents", "many"]),
        ("run --agnets 4", ["--agents"]),
        ("run --algorithm bcolme", ["b-colme"]),
        ("run --delta 2", ["--delta"]),
        ("run --sigma nan", ["--sigma"]),
        ("run --data absent.csv", ["absent.csv"]),
        ("run absent.toml", ["absent.toml"]),
        ("run --agents 4 --nodes 5", ["--nodes 4"]),
        ("run --means 0,1,2 --shares 1,1", ["--shares"]),
        ("run --resample", ["--data"]),
        ("run --noise bernoulli --means 0,3", ["--means 0.2,0.6"]),
        ("run --algorithm colme --rewire", ["--rewire"]),
        ("run --live --nodes 2", ["fleet file"]),
        ("simulate --agents 2000000 --degree 100", ["limit"]),
        ("coordinator --listen nowhere:99999", ["--listen"]),
        ("coordinator --live --rounds 5", ["--rounds"]),
        ("status --coordinator ftp://x", ["--coordinator"]),
    ],
)
def test_a_bad_flag_is_named_with_its_remedy(refusal, line, words):
    said = refusal(line)
    assert [word for word in words if word not in said] == [], said


def test_a_mistyped_key_is_named_with_its_line(refusal, tmp_path):
    (tmp_path / "e.toml").write_text("agents = 8\nrouns = 5\n")
    said = refusal("run e.toml")
    assert all(word in said for word in ("e.toml", "line 2", "rouns", "mean rounds")), said


def test_every_command_has_help(monkeypatch, capsys):
    commands = [[name] for task in COMMANDS.values() for name in task]
    commands += [["deploy", name] for task in DEPLOY_COMMANDS.values() for name in task]
    for words in commands:
        monkeypatch.setattr(sys, "argv", ["colme", *words, "--help"])
        with pytest.raises(SystemExit) as exited:
            main()
        assert not exited.value.code
        shown, name = capsys.readouterr().out, " ".join(("colme", *words))
        assert shown.startswith(f"Usage: {name}")
        if words == ["deploy"]:
            continue
        _, _, examples, *rest = shown.split("\n\n")
        assert examples.startswith("Examples:") and name in examples
        common = next(part for part in rest if "\n  -" in part).splitlines()
        assert common[0] == "Common flags:" and 1 <= len(common[1:]) <= 7
        command = colme
        for word in words:
            command = command.get_command(None, word)
        flags = [p.opts[0] for p in command.params if p.param_type_name == "option"]
        assert sorted(re.findall(r"^  (--[\w-]+)\b.*  \S", shown, re.MULTILINE)) == sorted(flags)
