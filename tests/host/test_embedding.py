"""The samples of docs/embedding.md, and each way of linking."""

import os
import re
import shutil
import subprocess

import pytest


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, timeout=120, **options)


@pytest.fixture(scope="module")
def examples(root):
    return root / "host" / "examples"


@pytest.fixture(scope="module")
def counter(root, compile_plugin):
    return compile_plugin(root / "sdk" / "examples" / "counter.c")


@pytest.fixture
def build_sample(examples, prefix, tmp_path):
    def build(name):
        flags = ["-Wall", "-Wextra", "-Werror", "-pthread", f"-I{prefix}/include"]
        linking = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lophost"]
        output_of("cc", *flags, examples / f"{name}.c", *linking, "-o", tmp_path / name)
        return tmp_path / name

    return build


@pytest.fixture(scope="module")
def moved(prefix, tmp_path_factory):
    """The C parts of the installed tree, in another place."""
    tree = tmp_path_factory.mktemp("moved")
    for part in ("include", "lib"):
        shutil.copytree(prefix / part, tree / part, symlinks=True)
    return tree


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("threads", "(999000\n){4}"),
        ("caller", "-1 -2 -3\n"),
        ("memory", "limit exceeded\n4950\n"),
        ("allocator", "ophost: the host is closing, .* 1 session\nsome memory .*\nno memory .*\n"),
        ("deadline", "deadline exceeded\ncancelled\n"),
        ("fork", "before: 499999500000\nchild: 499999500000\nparent: 499999500000\n"),
        ("hosts", "one host: 1\nthe same host: 2\nanother host: 1\nown containers: 1\n"),
    ],
)
def test_each_sample(build_sample, counter, name, expected):
    assert re.fullmatch(expected, output_of(build_sample(name), counter))


def test_the_service_keeps_each_clients_total_through_crashes_and_a_reload(
    root, build_sample, compile_plugin, counter, tmp_path
):
    """Each client adds 1 to 20, twice. The first build crashes on 13, after it has added that."""
    source, addition = (root / "sdk/examples/counter.c").read_text(), "target->total += amount;"
    crash = f"{addition} if (amount == 13) __builtin_trap();"
    (tmp_path / "counter.c").write_text(source.replace(addition, crash))
    builds = compile_plugin(tmp_path / "counter.c"), shutil.copy(counter, tmp_path / "mended.so")
    expected = 4 * ["total 197, refused 1"] + 4 * ["total 407, refused 0"]
    assert output_of(build_sample("service"), *builds).splitlines() == expected


def test_the_static_library_defines_just_what_the_shared_one_exports(prefix):
    static, shared = (
        set(
            re.findall(
                r" [^A ] (\w+)", output_of("nm", "--defined-only", option, prefix / "lib" / name)
            )
        )
        for option, name in [("--extern-only", "libophost.a"), ("--dynamic", "libophost.so")]
    )
    assert static == shared
    assert {name[:4] for name in static} == {"oph_"}


def test_a_static_program_finds_plugins_beside_itself_and_may_reuse_our_names(
    root, examples, moved, tmp_path
):
    manual = (root / "docs" / "embedding.md").read_text()
    flags = re.search(r"`([^`]*-Bstatic[^`]*)`", manual)[1]
    (tmp_path / "clash.c").write_text("int arena_allocate, error_new, map_get;")
    environment = {
        "PATH": f"{moved}/lib:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{moved}/lib/pkgconfig",
    }
    script = f"cc {examples}/memory.c clash.c {flags} -o {moved}/lib/program && program"
    assert output_of("sh", "-c", script, cwd=tmp_path, env=environment) == "limit exceeded\n4950\n"
    assert "libophost" not in output_of("readelf", "--dynamic", moved / "lib" / "program")


def test_a_static_program_finds_the_worker_beside_itself_or_says_to_put_it_there(
    prefix, counter, tmp_path
):
    (tmp_path / "main.c").write_text("""#include <ophost/host.h>
        #include <stdio.h>
        int main(int count, char **words) {
            oph_host *host;
            oph_error *error = oph_host_create(NULL, &host);
            if (!error) error = oph_host_load_isolated(host, words[1], NULL, NULL);
            puts(error ? oph_error_message(error) : "loaded");
        }""")
    program, library = tmp_path / "program", prefix / "lib/libophost.a"
    output_of("cc", f"-I{prefix}/include", tmp_path / "main.c", library, "-lm", "-o", program)
    error = output_of(program, counter)
    assert f"{tmp_path}/ophost-worker" in error
    assert "copy it there from the installed lib folder" in error
    shutil.copy(prefix / "lib/ophost-worker", tmp_path)
    assert output_of(program, counter) == "loaded\n"


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_finds_a_moved_tree(root, examples, prefix, moved, tmp_path):
    """Builds the examples' CMakeLists.txt."""
    output_of("cmake", "-S", examples, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={moved}")
    output_of("cmake", "--build", tmp_path)
    assert str(prefix) not in (tmp_path / "build.ninja").read_text()
    arguments = [tmp_path / "halve.so", root / "sdk" / "examples" / "halve.onnxtxt"]
    for program, is_shared in [("embed", True), ("embed_static", False)]:
        assert output_of(tmp_path / program, *arguments) == "0.5\n1\n1.5\n"
        assert ("libophost" in output_of("readelf", "--dynamic", tmp_path / program)) == is_shared
