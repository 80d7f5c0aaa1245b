"""Checks format, the direction of includes, the names of types, clang-tidy, the order of operands, ruff and mypy.

Usage: lint.py BUILD_FOLDER [FOLDER...]
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LIBRARIES = Path("lib/tapdbg")
# With its default of 225,000 states for each function, the static analyzer takes minutes for each folder.
ANALYZER_BUDGET = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]
# GCC 12's std::stable_sort calls a deprecated function. The compilers report deprecations in tapdbg's own code.
QUIET_LIBRARY = ["-Wno-deprecated-declarations"]


def passes(*command: str | Path) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        print(done.stdout, flush=True)
    return done.returncode == 0


def reachable(library: str) -> set[str]:
    """The library itself, and all that its CMakeLists.txt says it uses, directly or not."""
    uses = re.search(r"USES((?:\s+[a-z]+\b)+)", (LIBRARIES / library / "CMakeLists.txt").read_text())
    return {library}.union(*map(reachable, uses[1].split() if uses else []))


def includes_go_one_way(files: list[Path]) -> bool:
    faults = [
        f"{file}: includes tapdbg/{other}, which {file.parent.name} does not use"
        for file in files
        if LIBRARIES in file.parents
        for other in set(re.findall(r'#include "tapdbg/(\w+)/', file.read_text())) - reachable(file.parent.name)
    ]
    print(*faults, sep="\n", end="\n" if faults else "")
    return not faults


def type_names_differ(files: list[Path]) -> bool:
    """The linker takes two types of one name for one, and in silence gives both the same inline functions."""
    homes = defaultdict(list)
    for header in sorted([*LIBRARIES.rglob("*.h"), *Path("apps").rglob("*.h")]):
        text = header.read_text()
        if namespace := re.search(r"^namespace ([\w:]+)", text, re.M):
            for name in re.findall(r"^(?:class|struct|enum class) (\w+)(?: .*)? \{", text, re.M):
                homes[f"{namespace[1]}::{name}"].append(header)
    faults = [
        f"{name} is defined in {' and '.join(map(str, headers))}; rename one"
        for name, headers in homes.items()
        if len(headers) > 1 and any(header in files for header in headers)
    ]
    print(*faults, sep="\n", end="\n" if faults else "")
    return not faults


def compiler_flags(build: Path) -> list[str]:
    """Every include folder and definition of the build."""
    flags = {"-std=c++20": None, "-Itests": None}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags.update(dict.fromkeys(word for word in words if word.startswith(("-I", "-isystem", "-D"))))
    return list(flags)


def tidy_units(files: list[Path], build: Path) -> list[tuple[Path, Path]]:
    """Joins each folder's sources into one unit, since most of clang-tidy's time goes on headers that they share.

    The static analyzer follows included sources only from a file with "UnifiedSource" in its name. Files that must
    be compiled alone (they define main, or Highway includes them once for each target) stay alone.
    """
    units: list[tuple[Path, Path]] = []
    folders = defaultdict(list)
    for file in files:
        if re.search(r"HWY_TARGET_INCLUDE|LLVMFuzzerTestOneInput|int main\(", file.read_text()):
            units.append((file.parent, file))
        else:
            folders[file.parent].append(file)
    for folder, sources in folders.items():
        unit = build / f"UnifiedSource-{'-'.join(folder.parts)}.cpp"
        unit.write_text("".join(f'#include "{s.resolve()}"  // NOLINT(bugprone-suspicious-include)\n' for s in sources))
        units.append((folder, unit))
    return units


def operands_are_ordered(unit: Path, flags: list[str]) -> bool:
    report = subprocess.check_output(["clang-query", "-f", ".ci/operand_order.query", unit, "--", *flags], text=True)
    faults = dict.fromkeys(re.findall(r"^.*: note: .* binds here\n.*$", report, re.M))
    print(*faults, sep="\n", end="\n" if faults else "", flush=True)
    return report.endswith("0 matches.\n") and not faults


def tidy(files: list[Path], build: Path) -> bool:
    flags = compiler_flags(build) + ANALYZER_BUDGET + QUIET_LIBRARY

    def check(folder: Path, unit: Path) -> bool:
        analyzer = [] if LIBRARIES in folder.parents else ["--checks=-clang-analyzer-*"]
        makes_nodes = LIBRARIES in folder.parents and "graph" in reachable(folder.name)
        ordered = not makes_nodes or operands_are_ordered(unit, flags)
        return passes("clang-tidy", "--quiet", "--config-file=.clang-tidy", *analyzer, unit, "--", *flags) and ordered

    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        return all(list(pool.map(lambda unit: check(*unit), tidy_units(files, build))))


def main() -> int:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *sys.argv[2:]]
    files = [file for name in subprocess.check_output(listing, text=True).splitlines() if (file := Path(name)).exists()]
    if not files:
        sys.exit(f"no files are in {' '.join(sys.argv[2:])}; give folders from the root, as in lib/tapdbg/nn")
    cpp = [file for file in files if file.suffix in (".cpp", ".h")]
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if file.parts[0] != "tests"]
    results = {
        "clang-format": not cpp or passes("clang-format", "--dry-run", "--Werror", *cpp),
        "includes": includes_go_one_way(cpp),
        "type names": type_names_differ(cpp),
        "ruff": not python or (passes("ruff", "check", *python) and passes("ruff", "format", "--check", *python)),
        "mypy": not typed or passes(sys.executable, "-m", "mypy", *typed),
        "clang-tidy": tidy([file for file in cpp if file.suffix == ".cpp"], Path(sys.argv[1])),
    }
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
