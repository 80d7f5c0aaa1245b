"""Help, suggestions, the man page and completion, for every command that there is."""

import os
import pty
import re
import select
import shlex
import subprocess
from functools import cache
from pathlib import Path

import pytest
from conftest import BINARY, ROOT, output_of


@cache
def flags_of(command):
    return re.findall(r"^  (?:-\w,)?(--[a-z-]+)", output_of(command, "--help"), re.MULTILINE)


COMMANDS = re.findall(r"^  ([a-z]+)  ", output_of("--help"), re.MULTILINE)
each_command = pytest.mark.parametrize("command", COMMANDS)


@each_command
def test_help_has_examples_that_use_real_flags(command):
    text = output_of(command, "--help")
    assert text == output_of("help", command) and max(map(len, text.splitlines())) <= 120
    examples = text.partition("\nExamples:\n")[2].splitlines()
    assert examples and all(f"tapdbg {command}" in example for example in examples)
    for example in examples:
        for name, rest in re.findall(r"tapdbg ([a-z]+)(.*?)(?= -- | \| |$)", re.sub("'[^']*'", "", example)):
            assert set(re.findall("--[a-z-]+", rest)) <= set(flags_of(name)), example


@each_command
def test_a_typo_gets_a_suggestion(tapdbg, command):
    assert f"did you mean '{command}'" in tapdbg(command + command[-1], status=2).stderr
    for flag in flags_of(command)[:4]:
        assert f"did you mean '{flag}'" in tapdbg(command, flag + flag[-1], status=2).stderr


@pytest.mark.parametrize(
    "line, message",
    [
        ("report run.jsonl", "report needs --output FILE"),
        ("report run.jsonl -o", "-o needs a value: -o FILE"),
        ("train --watch", "--watch needs a value"),
        ("train --format json", "--format: found 'json', expected one of text, jsonl"),
        ("generate html", "expected one of schema, man, completions"),
        ("--watch layer2", "before any command"),
    ],
)
def test_bad_usage_says_what_would_work(tapdbg, line, message):
    assert message in tapdbg(*line.split(), status=2).stderr


def test_the_man_page_has_every_flag_and_no_faults():
    roff = ["groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=200n"]
    page = subprocess.run(roff, input=output_of("generate", "man"), capture_output=True, text=True, check=True)
    assert page.stderr == ""
    sections = dict(re.findall(r"^   tapdbg (\w+)(.*?)(?=^ {0,3}\S)", page.stdout, re.MULTILINE | re.DOTALL))
    assert list(sections) == COMMANDS
    for command, section in sections.items():
        assert set(flags_of(command)) - {"--help"} <= set(re.findall("--[a-z-]+", section))


def offers(tapdbg, line):
    words = shlex.split(line) + [""] * line.endswith(" ")
    return [row.split("\t")[0] for row in tapdbg("generate", "completions", "--", *words).stdout.decode().splitlines()]


def test_completion_knows_commands_flags_choices_and_names(tapdbg):
    assert offers(tapdbg, " ") == sorted(COMMANDS)
    assert offers(tapdbg, "train --") == sorted(flags_of("train"))
    assert offers(tapdbg, "train --every ") == ["epoch", "step"]
    assert offers(tapdbg, "train --out ") == []  # The shell then offers files.
    assert offers(tapdbg, "init ga") == ["gan", "gan-cwt"]
    assert offers(tapdbg, "train --watch layer2.kernel.g") == ["layer2.kernel.grad"]
    assert offers(tapdbg, "train --set model.layer1.name=stem --watch=stem.p") == ["stem.pre", "stem.pre.grad"]
    tapdbg("init", "gan")
    Path("tapdbg.json").rename("other.json")
    assert offers(tapdbg, "eval --config other.json noi") == ["noise"]


def test_completion_runs_no_host_function(tapdbg):
    Path("f.py").write_text("open('ran', 'w')\ndef f(a): return a\n")
    assert offers(tapdbg, "train --function f=f.py:f --watch y_t")[0] == "y_true"
    assert not Path("ran").exists()


SHELLS = {
    "bash": (["bash", "--norc", "-i"], f"source {shlex.quote(str(ROOT))}/packaging/tapdbg.bash"),
    "zsh": (["zsh", "-f", "-i"], "fpath+=($PWD); autoload compinit; compinit -u -D"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(tapdbg, shell):
    command, setup = SHELLS[shell]
    Path("_tapdbg").symlink_to(ROOT / "packaging/tapdbg.zsh")
    Path("some-file.json").touch()
    typed = {
        "tapdbg trai\t--wat\tlayer2.kernel.up\t": "tapdbg train --watch layer2.kernel.update",
        "tapdbg train --set epochs=2 --every=ep\t": "tapdbg train --set epochs=2 --every=epoch",
        "tapdbg train some-f\t": "tapdbg train some-file.json",
    }
    # Ctrl-A goes back to the start of the line, to echo it instead of running it.
    keys = f"{setup}\n" + "".join(f"{line}\x01echo >>lines \n" for line in typed) + "exit\n"
    ours, theirs = pty.openpty()
    settings = {"PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}", "HOME": os.getcwd(), "TERM": "xterm"}
    with subprocess.Popen(["setsid", "-wc", *command], stdin=theirs, stdout=theirs, stderr=theirs, env=settings) as run:
        os.write(ours, keys.encode())
        while run.poll() is None:
            if select.select([ours], [], [], 0.05)[0]:
                os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert Path("lines").read_text().splitlines() == list(typed.values())
