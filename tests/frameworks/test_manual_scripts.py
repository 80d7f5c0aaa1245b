"""The manual's scripts are captured, and the commands beside them give what they ask for and what the page shows."""

import json
import re
import runpy
import shlex
from itertools import groupby

import pytest
from conftest import ROOT

manual = runpy.run_path(str(ROOT / "tests/e2e/manual.py"))
EXAMPLES = [
    pytest.param(list(commands), id=f"{page.stem}-{number}")
    for page in manual["PAGES"]
    for number, (_, commands) in enumerate(
        groupby((each for each in manual["commands_of"](page) if each.script), lambda each: each.script)
    )
]


def test_the_readme_and_each_recipe_has_one():
    pages = [example.id.split("-")[0] for example in EXAMPLES]
    assert (pages.count("README"), pages.count("recipes")) == (1, 5)


@pytest.mark.parametrize("commands", EXAMPLES)
def test_the_commands_work(tmp_path, torch_python, tensorflow_python, commands):
    python = torch_python if "import torch" in commands[0].script[1] else tensorflow_python
    manual["run_script"](commands, tmp_path, python)
    for command in commands:
        assert not any(".tapdbg-" in line for line in command.output)  # A temporary folder is of no use to anybody.
        if command.shown is not None:
            assert command.shown == command.due(), command.text
            continue
        records = [json.loads(line) for line in command.output if line.startswith("{")]
        if failure := re.search(r"# status 1: NaN from (\w+), at (\S+):(\d+)", command.text):
            assert (records[-1]["op"], records[-1]["code"]) == (
                failure[1],
                {"file": failure[2], "line": int(failure[3])},
            )
        words = shlex.split(command.text, comments=True)
        for name in (words[i + 1].split("=")[0] for i, word in enumerate(words) if word == "--watch"):
            saved = list((command.folder / "values/train" / name).glob("*.npy"))
            assert saved or any(record.get("name") == name for record in records), name
