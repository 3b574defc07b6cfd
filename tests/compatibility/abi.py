"""Describes the libraries with libabigail's abidw, and compares descriptions with its abidiff."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
BASELINES = Path(__file__).with_name("baselines")
LIBRARIES = {
    "libophost": "host/libophost.so.1",
    "libophost-bridges": "host/bridges/libophost-bridges.so.1",
}
# These leave out all that depends on the machine, or on how the source is arranged.
PLAIN = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--short-locs"]
PLAIN += ["--no-elf-needed", "--no-parameter-names", "--type-id-style", "hash"]
PUBLIC = ["--exported-interfaces-only", "--drop-private-types", "--drop-undefined-syms"]


def build_library(name: str, folder: Path) -> Path:
    """Builds it with debug information, from which abidw reads types."""
    if not (folder / "build.ninja").exists():
        meson = shutil.which("meson", path=f"/usr/bin:{os.environ['PATH']}") or "meson"
        parts = [f"-D{part}=disabled" for part in ("cuda", "serve", "std")]
        # Another compiler would describe the same types in other words.
        gcc = ["env", "CC=ccache gcc" if shutil.which("ccache") else "CC=gcc"]
        run(*gcc, meson, "setup", "--buildtype=debug", "-Dtests=false", *parts, folder, ROOT)
    run("ninja", "-C", folder, LIBRARIES[name])
    return folder / LIBRARIES[name]


def describe(library: Path, headers: Path) -> str:
    """The library's functions, and those of their types that the headers define, as XML."""
    tree = ElementTree.fromstring(run("abidw", *PLAIN, *PUBLIC, "--headers-dir", headers, library))
    for parent in list(tree.iter()):
        parent[:] = [child for child in parent if not is_private_function(child)]
    # abidw knows a header by its last name, and so takes base/host.h for the public one.
    for struct in tree.findall(".//class-decl[@name='oph_host'][@size-in-bits]"):
        del struct[:], struct.attrib["size-in-bits"]
        struct.set("is-declaration-only", "yes")
    ElementTree.indent(tree)
    return ElementTree.tostring(tree, encoding="unicode") + "\n"


def is_private_function(element: ElementTree.Element) -> bool:
    return any(
        element.get(key, "").endswith("OPHOST_PRIVATE") for key in ("version", "elf-symbol-id")
    )


def breaks(baseline: str, description: str) -> str:
    """What abidiff says of the changes that would break a program; "" if there are none."""
    return differences(baseline, without_new_fields(description, baseline), "--no-added-syms")


def differences(baseline: str, description: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "old").write_text(baseline)
        Path(folder, "new").write_text(description)
        command = ["abidiff", "--no-default-suppression", *options, "old", "new"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return f"{result.stdout}{result.stderr}status {result.returncode}" if result.returncode else ""


def without_new_fields(description: str, baseline: str) -> str:
    """Cuts each struct that starts with `size` to the size that it has in the baseline.

    abidiff can be told to overlook appended fields, but then overlooks that struct's other changes.
    """
    sizes = {
        struct.attrib["name"]: int(struct.attrib["size-in-bits"])
        for struct in ElementTree.fromstring(baseline).iter("class-decl")
        if struct.find("data-member[1]/var-decl[@name='size']") is not None
    }
    tree = ElementTree.fromstring(description)
    for struct in tree.iter("class-decl"):
        size = sizes.get(struct.attrib["name"])
        if size is None or int(struct.get("size-in-bits", 0)) <= size:
            continue
        struct.set("size-in-bits", str(size))
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= size:
                struct.remove(member)
    return ElementTree.tostring(tree, encoding="unicode")


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout
