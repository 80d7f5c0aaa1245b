"""The scripts of the README and the recipes are captured, and the commands beside them give what they ask for."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

EXAMPLE = re.compile(r"^```python (\S+)\n(.*?)^```\n\n```sh script\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXAMPLES = [found for page in ("README.md", "docs/recipes.md") for found in EXAMPLE.findall((ROOT / page).read_text())]


def test_the_readme_and_each_recipe_has_one():
    assert len(EXAMPLES) == 6


@pytest.mark.parametrize(("file", "script", "commands"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_commands_work(tapdbg, torch_python, tensorflow_python, file, script, commands):
    Path(file).write_text(script)
    python = {"TAPDBG_PYTHON": str(torch_python if "import torch" in script else tensorflow_python)}
    for command in commands.splitlines():
        program, *words = shlex.split(command, comments=True)
        if program != "tapdbg":
            subprocess.run(command, shell=True, check=True)
            continue
        failure = re.search(r"# status 1: NaN from (\w+), at (\S+):(\d+)", command)
        result = tapdbg(*words, status=1 if failure else 0, env=python)
        if failure:
            stop = result.records[-1]
            assert (stop["op"], stop["code"]) == (failure[1], {"file": failure[2], "line": int(failure[3])})
        for name in (words[i + 1].split("=")[0] for i, word in enumerate(words) if word == "--watch"):
            saved = list(Path("values/train", name).glob("*.npy"))
            assert saved or any(record.get("name") == name for record in result.records), name
