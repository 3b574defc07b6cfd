"""`ophost new`: what it writes works as written, and it overwrites nothing."""

import os
import resource
import subprocess

import pytest

SCALED, SQUARED = "y: float32[3] = [3.0, 6.0, 9.0]\n", "y: int64[3] = [1, 4, 9]\n"


@pytest.mark.parametrize(
    ("folder", "options", "source", "result"),
    [
        ("my_op", [], "my_op.c", SCALED),
        ("it's here/com.example.text", ["--resource"], "com.example.text.c", SQUARED),
        ("example.text", ["--cpp"], "example.text.cc", SCALED),
        ("my_op", ["--cpp", "--resource"], "my_op.cc", SQUARED),
    ],
)
def test_the_printed_steps_build_test_and_run_the_plugin(
    cli, prefix, tmp_path, folder, options, source, result
):
    project = tmp_path / folder
    project.parent.mkdir(exist_ok=True)
    steps = cli("new", folder, *options, cwd=tmp_path).stdout.split("\n\n")[1]
    name = project.name
    build = {"include", "meson.build", "meson_options.txt", "pyproject.toml"}
    written = {path.name for path in project.iterdir()}
    assert written == {source, f"{name}.onnxtxt", f"test_{name}.c", *build}
    environment = {
        **os.environ,
        "PATH": f"{prefix}/bin:/usr/bin:{os.environ['PATH']}",
        "CFLAGS": "-Werror",
        "CXXFLAGS": "-Werror",
    }
    output = subprocess.check_output(["sh", "-ec", steps], cwd=tmp_path, env=environment, text=True)
    words = " ".join(output.split())
    assert f"/2 {name} OK" in words and "/2 check OK" in words
    assert output.endswith(result)
    assert "SKIP" not in (project / "build/meson-logs/testlog.txt").read_text()


@pytest.mark.sanitized
def test_the_folder_has_the_whole_sdk(cli, root, tmp_path):
    def read(folder):
        return {path.name: path.read_text() for path in (folder / "include/ophost").iterdir()}

    cli("new", "mine", cwd=tmp_path)
    assert read(tmp_path / "mine") == read(root / "sdk")


@pytest.mark.sanitized
def test_a_path_names_the_plugin_by_its_last_part(cli, root, tmp_path):
    cli("new", f"{tmp_path}/twice/")
    template = (root / "sdk/templates/basic/NAME.c").read_text()
    assert (tmp_path / "twice/twice.c").read_text() == template.replace("@NAME@", "twice")


@pytest.mark.sanitized
def test_an_existing_folder_is_left_alone(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/mine.c").write_text("my work")
    assert "mine already exists" in cli("new", "mine", status=1, cwd=tmp_path).stderr
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["my work"]


@pytest.mark.sanitized
def test_a_failed_write_leaves_nothing(cli, root, tmp_path):
    limit = (root / "sdk/include/ophost/plugin.h").stat().st_size - 100
    result = cli(
        "new",
        "mine",
        status=1,
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "File too large" in result.stderr
    assert list(tmp_path.iterdir()) == []
