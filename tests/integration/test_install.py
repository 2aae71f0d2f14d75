"""What `cmake --install` delivers, under a prefix of the test's own."""

import re

import pytest

from manual import blocks
from testbed import run
from testbed.node import program

PAGE = "docs/installation.md"


@pytest.fixture(scope="module")
def prefix(scratch):
    build, folder = program("covold").parents[1], scratch / "a prefix"
    if not (build / "cmake_install.cmake").exists():
        pytest.skip("The programs are not in a build folder.")
    run(["cmake", "--install", build, "--prefix", folder])
    return folder


def manual_words(prefix, page):
    """What its macros set in bold, a line at a time."""
    text = (prefix / "share/man" / f"man{page[-1]}" / page).read_text().replace("\\-", "-")
    return "\n".join(re.findall(r"^\.B[IR]? (.*)", text, re.MULTILINE))


def commands(prefix, *words):
    text = run([prefix / "bin/covol", "--socket", prefix / "none", *words, "--help"]).stdout
    listing = text.partition("Subcommands:\n")[2].partition("\n\n")[0]
    below = [command for word in re.findall(r"^  (\S+)", listing, re.MULTILINE)
             for command in commands(prefix, *words, word)]
    return below or [" ".join(words)]


def test_the_manual_has_every_command(prefix):
    found = commands(prefix)
    assert "volume create" in found
    assert set(found) <= set(manual_words(prefix, "covol.1").splitlines())


@pytest.mark.parametrize("name, page", [("covol", "covol.1"), ("covold", "covold.8")])
def test_the_manual_has_every_option(prefix, name, page):
    options = set(re.findall(r"--[\w-]+", run([prefix / "bin" / name, "--help"]).stdout))
    assert options and options <= set(re.findall(r"--[\w-]+", manual_words(prefix, page)))


def test_the_manual_has_every_setting(prefix):
    sample = (prefix / "share/covol/covold.toml").read_text()
    settings = set(re.findall(r"^#?(\w+) =", sample, re.MULTILINE))
    assert settings and settings <= set(manual_words(prefix, "covold.toml.5").split())


def test_the_api_compiles_from_the_installed_files_alone(prefix):
    run(["protoc", f"--proto_path={prefix}/share/covol/proto", "--descriptor_set_out=/dev/null",
         "covol/admin/v1/admin.proto"])


def test_bash_finds_its_completion(prefix):
    script = 'PATH=$0/bin:$PATH; source "$0/share/bash-completion/completions/covol"; complete -p'
    assert run(["bash", "-c", script, prefix]).stdout == "complete -F _covol covol\n"


def test_the_pages_link_only_to_what_is_installed(prefix):
    links = [(page, target) for page in (prefix / "share/doc/covol").rglob("*.md")
             for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())]
    assert {"examples/README.md", "volumes.py"} <= {target for _, target in links}
    assert [(page.name, target) for page, target in links
            if not (page.parent / target).exists()] == []


def test_the_exemption_from_needrestart_is_where_the_manual_says(prefix):
    (path,) = re.findall(r"/usr/local/(\S+)", blocks(PAGE, "Without the package")[0])
    assert "override_rc" in (prefix / path).read_text()


def test_the_manuals_removal_leaves_no_file(prefix, local):
    build, folder = program("covold").parents[1], local / "another prefix"
    run(["cmake", "--install", build, "--prefix", folder])
    assert (folder / "bin/covold").exists()
    (removal,) = re.findall(r"^xargs .*", blocks(PAGE, "Without the package")[1], re.MULTILINE)
    manifest = local / "build/install_manifest.txt"
    run(["install", "-D", build / manifest.name, manifest])
    assert all(line.startswith(f"{folder}/") for line in manifest.read_text().splitlines())
    run(["env", "-C", local, "sh", "-ec", removal])
    assert [path for path in folder.rglob("*") if not path.is_dir()] == []


def test_the_unit_runs_the_installed_daemon(prefix):
    unit = prefix / "lib/systemd/system/covold.service"
    if "COVOL_SYSTEMD:BOOL=ON" in (program("covold").parents[1] / "CMakeCache.txt").read_text():
        assert f'\nExecStart="{prefix}/bin/covold" --service\n' in unit.read_text()
    else:
        assert not unit.exists()
