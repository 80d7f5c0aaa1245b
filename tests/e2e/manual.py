"""Finds the shell commands in README.md and docs/, and runs them as a reader would.

- The `sh` and `console` blocks of a page run in order, in one folder that is empty at first. A block that begins with
  `tapdbg init` gets a new one. `./dev run` stands for the program under test.
- A command must end with status 0, or with the one that its comment gives: `# status 1`.
- In a `console` block a command follows `$ `, and the lines after it are what a terminal shows of its standard output:
  all of it, or the beginning and then `...`. Run this file to bring those without a script up to date.
- `no-run` after the language marks a block that cannot run here, as it builds or installs tapdbg, or needs a cluster.
  Its commands and flags must still exist.
- A `python FILE` block is a script, and `script` marks the blocks that use the last one before them. They need a
  framework, so tests/frameworks runs them, in a folder for each script.
"""

import os
import pty
import re
import subprocess
import sys
import tempfile
import termios
import tty
from dataclasses import dataclass, field
from pathlib import Path

from conftest import BINARY, ROOT, read_to_end

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(?P<language>\w*)(?P<marks>.*)\n(?P<body>(?:.*\n)*?)```$", re.MULTILINE)
COLOUR = re.compile(r"\x1b\[[\d;]*m")
SHELLS = ("sh", "bash", "shell", "console")
TERMINAL_SIZE = (40, 120)


@dataclass
class Command:
    text: str
    heading: str
    runs: bool
    script: tuple[str, str] | None  # The name and text of the file that it uses.
    opens_block: bool
    shown: list[str] | None  # None outside a console block.
    folder: Path | None = None
    output: list[str] = field(default_factory=list)

    @property
    def status(self):
        given = re.search(r"# status (\d+)", self.text)
        return int(given[1]) if given else 0

    def due(self):
        """What the page should show."""
        return self.output[: len(self.shown) - 1] + ["..."] if self.shown[-1:] == ["..."] else self.output


def is_whole(text):
    if text.endswith("\\"):
        return False
    if not re.search(r"""<<|[|&]$|\b(do|then)$|['"]""", text):
        return True
    return not subprocess.run(["bash", "-n"], input=text + "\n", capture_output=True, text=True).stderr


def commands_of(page):
    text = page.read_text()
    commands, script = [], None
    for block in FENCE.finditer(text):
        marks = block["marks"].split()
        if block["language"] == "python" and marks:
            script = marks[0], block["body"]
        if block["language"] not in SHELLS:
            continue
        heading = re.findall(r"^#+ (.*)", FENCE.sub("", text[: block.start()]), re.MULTILINE)[-1]
        facts = heading, "no-run" not in marks, script if "script" in marks else None
        assert script or "script" not in marks, f"{page}: no script comes before {block['body']}"
        console, first = block["language"] == "console", len(commands)
        for line in block["body"].splitlines():
            if len(commands) > first and not commands[-1].shown and not is_whole(commands[-1].text):
                commands[-1].text += "\n" + line
            elif console and not line.startswith("$ "):
                commands[-1].shown.append(line)
            elif line.strip() and not line.startswith("#"):
                opens = len(commands) == first
                commands.append(Command(line.removeprefix("$ "), *facts, opens, [] if console else None))
    return commands


def run_command(command, folder, scratch, python=None):
    """Returns the folder that the command leaves its shell in."""
    reader, writer = os.pipe() if command.shown is None else pty.openpty()
    if command.shown is not None:
        tty.setraw(writer)
        termios.tcsetwinsize(writer, TERMINAL_SIZE)
    script = f"trap 'pwd > {scratch}/folder' EXIT\n" + command.text.replace("./dev run", "tapdbg")
    settings = {"PATH": f"{scratch}/bin:{os.environ['PATH']}", "LC_ALL": "C.UTF-8", "TERM": "xterm"}
    settings |= {"TAPDBG_PYTHON": str(python)} if python else {}
    with open(scratch / "errors", "w") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": errors}
        shell = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", script], cwd=folder, env=os.environ | settings, **streams
        )
    os.close(writer)
    command.output = [line.rstrip() for line in COLOUR.sub("", read_to_end(reader)).splitlines()]
    command.folder = folder
    assert shell.wait() == command.status, f"{command.text}\n{(scratch / 'errors').read_text()}"
    return Path((scratch / "folder").read_text().rstrip("\n"))


def install_programs(scratch, python):
    (scratch / "bin").mkdir()
    (scratch / "bin/tapdbg").symlink_to(BINARY)
    (scratch / "bin/python3").write_text(f'#!/bin/sh\nexec "{python}" "$@"\n')
    (scratch / "bin/python3").chmod(0o755)


def run_page(page, scratch):
    """Runs the commands that need no framework."""
    install_programs(scratch, sys.executable)
    commands = [command for command in commands_of(page) if command.runs and not command.script]
    folder = None
    for command in commands:
        if folder is None or (command.opens_block and command.text.startswith("tapdbg init")):
            folder = Path(tempfile.mkdtemp(dir=scratch))
        folder = run_command(command, folder, scratch)
    return commands


def run_script(commands, scratch, python):
    """Runs the commands of one script."""
    install_programs(scratch, python)
    folder = Path(tempfile.mkdtemp(dir=scratch))
    name, text = commands[0].script
    (folder / name).write_text(text)
    for command in commands:
        folder = run_command(command, folder, scratch, python)


def refresh(page):
    with tempfile.TemporaryDirectory() as scratch:
        commands = [command for command in run_page(page, Path(scratch)) if command.shown is not None]
    done, rest = "", page.read_text()
    for command in commands:
        before, _, rest = rest.partition("\n".join([f"$ {command.text}", *command.shown, ""]))
        done += before + "\n".join([f"$ {command.text}", *command.due(), ""])
    page.write_text(done + rest)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or PAGES):
        refresh(path)
