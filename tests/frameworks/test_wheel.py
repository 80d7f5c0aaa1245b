"""The wheel of this build, installed into fresh environments that are never activated."""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from conftest import BINARY, ROOT, output_of, python_of

SCRIPT = """\
import torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for rows in torch.arange(24.0).reshape(3, 4, 2) / 24:
    error = model(rows) - 1
    optimizer.zero_grad()
    error.square().mean().backward()
    optimizer.step()
"""
# What every Linux that a manylinux wheel installs on has.
SYSTEM_LIBRARIES = {"libc", "libm", "libresolv", "libgcc_s", "libstdc++", "libz"}


def run(*words, env=None):
    done = subprocess.run(list(map(str, words)), text=True, capture_output=True, env=env or {})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    path = f"{python_of('wheel').parent}:{os.environ['PATH']}"
    run(ROOT / "packaging/wheel/make", Path(BINARY).parents[1], folder, env=os.environ | {"PATH": path})
    [file] = folder.iterdir()
    return file


@pytest.fixture(scope="module")
def install(wheel, tmp_path_factory):
    def install(python, *options):
        folder = tmp_path_factory.mktemp("an environment")
        run(python, "-m", "venv", "--without-pip", *options, folder)
        run(python_of("wheel"), "-m", "pip", "--python", folder / "bin/python", "install", "--no-index", wheel)
        return folder

    return install


@pytest.fixture(scope="module")
def empty(install):
    return install(sys.executable)


@pytest.fixture(scope="module")
def with_torch(install, torch_python):
    return install(torch_python, "--system-site-packages")


def test_it_suits_any_python_and_has_the_programs_version(wheel):
    assert wheel.name.startswith(f"tapdbg-{output_of('--version').split()[-1]}-py3-none-manylinux_")


def test_it_trains_with_no_python_at_all(tapdbg, empty):
    words = ("train", "--watch", "layer2", "--epochs", 2)
    assert (empty / "bin/tapdbg").read_bytes().startswith(b"\x7fELF")
    assert run(empty / "bin/tapdbg", *words) == tapdbg(*words).stdout.decode()


@pytest.mark.parametrize("program", ["bin/tapdbg", "libexec/tapdbg/tapdbg-import"])
def test_it_brings_its_libraries(empty, program):
    loaded = re.findall(r"(\S+)\.so\S* => (.*)", run("ldd", empty / program))
    outside = {name for name, path in loaded if not path.startswith(str(empty))}
    assert len(outside) < len(loaded) and outside <= SYSTEM_LIBRARIES


def test_it_has_the_licences_of_what_it_brings(empty):
    [info] = empty.glob("lib/*/site-packages/tapdbg-*.dist-info")
    # auditwheel puts a hash into the name of each library that it copies.
    copies = [re.sub(r"-[0-9a-f]{8}\.", ".", path.name) for path in empty.glob("libexec/tapdbg/lib/*")]
    owners = run("/usr/bin/dpkg-query", "--search", *(f"*/{name}" for name in copies)).splitlines()
    compiled_in = ["libeigen3-dev", "nlohmann-json3-dev", "libstb-dev", "libedit-dev", "libbsd-dev"]
    for package in [line.split(":")[0] for line in owners] + compiled_in:
        text = (info / "licenses" / package / "copyright").read_bytes()
        assert text == Path("/usr/share/doc", package, "copyright").read_bytes()
    assert "TERMS AND CONDITIONS" in (info / "licenses/common-licenses/LGPL-2.1").read_text()


@pytest.mark.parametrize("model", ["activations-3.keras", "activations-3.h5"])
def test_it_imports_a_model(tapdbg, empty, model):
    with tarfile.open(ROOT / "tests/keras/models.tar.xz") as archive:
        Path(model).write_bytes(archive.extractfile(model).read())
    run(empty / "bin/tapdbg", "import", model, "-o", "ours")
    tapdbg("import", model, "-o", "built")
    assert Path("ours/weights.safetensors").read_bytes() == Path("built/weights.safetensors").read_bytes()


def test_a_script_runs_in_the_environments_python(tapdbg, with_torch):
    Path("train.py").write_text(SCRIPT)
    Path("link").symlink_to(with_torch / "bin/tapdbg")
    lines = run("./link", "train", "train.py", "--watch", "error", env={"PATH": os.defpath}).splitlines()
    assert [(record["step"], record["shape"]) for record in map(json.loads, lines)] == [(n, [4, 1]) for n in (1, 2, 3)]


def test_so_does_a_host_function_unless_another_python_is_named(tapdbg, with_torch):
    Path("f.py").write_text("import sys\ndef f(a):\n    open('prefix', 'w').write(sys.prefix)\n    return a\n")
    words = (with_torch / "bin/tapdbg", "eval", "f([1.0])", "--function", "f=f.py:f")
    run(*words)
    assert Path("prefix").read_text() == str(with_torch)
    run(*words, env={"TAPDBG_PYTHON": sys.executable})
    assert Path("prefix").read_text() == sys.prefix


def test_the_module(tapdbg, install):
    folder = install(sys.executable, "--system-site-packages")
    assert list(folder.glob("lib/*/site-packages/tapdbg/py.typed"))
    run(folder / "bin/python", "-B", "-m", "pytest", "-q", "--basetemp=module", ROOT / "tests/python")
