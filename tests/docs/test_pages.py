"""The docs agree with the product."""

import re
import runpy
import shlex

import click
import pytest
from click.testing import CliRunner

import colme
from colme.cli.main import colme as root_command
from colme.settings.experiment import Experiment
from colme.settings.process import NodeOptions, StreamOptions
from support.pages import DOCS, MANUAL, PAGES, blocks, command_lines


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    path = PAGES[page]
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", path.read_text()):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_lists_every_page():
    listed = re.findall(r"^- \[.*?\]\((.*?)\.md\)", PAGES["index"].read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(
        {*MANUAL, "../CHANGELOG", "../CONTRIBUTING"} - {"index", "changelog", "contributing"}
    )


def test_the_generated_pages_are_up_to_date():
    for path, text in runpy.run_path(str(DOCS / "tools/reference.py"))["pages"]().items():
        assert path.read_text() == text, f"run `make docs`, and commit {path.name}"


def test_the_python_reference_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: colme\.(\w+)(?:\(\))?$", PAGES["api"].read_text(), re.M)
    assert sorted(listed) == colme.__all__


def test_every_setting_is_described():
    described = re.findall(r"^\| `([\w-]+)` \|", PAGES["settings"].read_text(), re.MULTILINE)
    fields = Experiment.model_fields | NodeOptions.model_fields | StreamOptions.model_fields
    assert {name.replace("_", "-") for name in fields} <= set(described)


def test_every_command_and_flag_that_is_shown_exists():
    shown = [
        found
        for page, path in PAGES.items()
        for found in (
            *re.findall(r"`(?:salloc \S+ )?colme ([a-z][^`]*)`", path.read_text()),
            *re.findall(r"(?<![\w-])(?<!--tag )colme ([a-z].*)", "\n".join(command_lines(page))),
        )
    ]
    assert len(shown) > 50
    for line in shown:
        command, words = root_command, shlex.split(line, comments=True)
        while isinstance(command, click.Group) and words:
            command = command.get_command(None, words.pop(0))
        assert command, line
        known = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known, line


def test_the_plan_that_is_shown_is_the_one_printed():
    ((_, text),) = blocks("planning", "console")
    line, _, shown = text.partition("\n")
    assert CliRunner().invoke(root_command, line.split()[2:]).output == shown


def test_the_experiment_file_that_is_shown_runs(tmp_path):
    ((_, text),) = blocks("settings", "toml")
    (tmp_path / "experiment.toml").write_text(text)
    settings = colme.simulate(tmp_path / "experiment.toml", rounds=3).summary["settings"]
    assert (settings["agents"], settings["peer_timeout"]) == (1000, 5)
