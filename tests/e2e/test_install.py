"""The packages of this build, unpacked somewhere else and run from there."""

import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import BINARY, ROOT

pytestmark = pytest.mark.skipif(bool(os.environ.get("TAPDBG_SANITIZE")), reason="a sanitized build is not packaged")


def run(*words, **options):
    return subprocess.check_output(list(map(str, words)), text=True, **options)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", Path(BINARY).parents[1] / "CPackConfig.cmake", "-B", folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def deb(packages):
    [file] = packages.glob("tapdbg_*.deb")
    return file


@pytest.fixture(scope="module", params=["deb", "tarball"])
def prefix(request, packages, deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked here")
    if request.param == "deb":
        run("dpkg-deb", "--extract", deb, folder)
    else:
        run("tar", "-xf", *packages.glob("tapdbg-*.tar.gz"), "-C", folder)
    [top] = folder.iterdir()
    return top


def test_it_trains_in_an_empty_folder(tapdbg, prefix):
    words = ("train", "--watch", "layer2", "--epochs", 2)
    installed = run(prefix / "bin/tapdbg", *words, env={})
    assert installed.count("\n") == 8 and installed == tapdbg(*words).stdout.decode()


def test_import_finds_its_program_even_through_a_link(tapdbg, prefix):
    Path("link").symlink_to(prefix / "bin/tapdbg")
    done = subprocess.run(["./link", "import", "absent.keras", "-o", "out"], capture_output=True, text=True)
    assert done.returncode == 2 and "absent.keras" in done.stderr


def test_the_examples_run_where_they_are_installed(tapdbg, prefix):
    examples = prefix / "share/tapdbg/examples"
    assert {path.name for path in examples.glob("*.json")} == {path.name for path in ROOT.glob("configs/*.json")}
    for name in "iris", "gan", "lovasz":
        assert "epoch_" in run(prefix / "bin/tapdbg", "train", examples / f"{name}.json", "--epochs", 1)


def test_the_manuals_schema_and_completions_are_there(tapdbg, prefix):
    share = prefix / "share"
    assert gzip.decompress((share / "man/man1/tapdbg.1.gz").read_bytes()) == tapdbg("generate", "man").stdout
    assert [json.loads((share / "tapdbg/tapdbg.schema.json").read_text())] == tapdbg("generate", "schema").records
    assert (share / "doc/tapdbg/README.md").exists() and (share / "doc/tapdbg/docs/config.md").exists()
    assert (share / "bash-completion/completions/tapdbg").exists()
    assert (share / "zsh/vendor-completions/_tapdbg").exists()


def test_the_deb_depends_on_every_library_that_it_loads(deb, tmp_path):
    depends = set(re.findall(r"(?:^|[,|] )([^ ,\n]+)", run("dpkg-deb", "--field", deb, "Depends")))
    run("dpkg-deb", "--extract", deb, tmp_path)
    programs = [tmp_path / "usr/bin/tapdbg", tmp_path / "usr/libexec/tapdbg/tapdbg-import"]
    headers = run("readelf", "--dynamic", *programs)
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", headers))
    assert any("hdf5" in library for library in needed) and str(ROOT) not in headers
    # A dependency may name a package by what it provides.
    installed = run("dpkg-query", "--show", "--showformat", "${binary:Package} ${Package} ${Provides}\\n").splitlines()
    chosen = [line.split()[0] for line in installed if depends & set(re.split("[ ,]", line))]
    assert needed <= {Path(file).name for file in run("dpkg-query", "--listfiles", *chosen).splitlines()}
