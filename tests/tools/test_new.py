"""`ophost new`: what it writes works as written, and it overwrites nothing."""

import os
import resource
import subprocess

import pytest


@pytest.mark.parametrize(
    ("options", "result"),
    [([], "y: float32[3] = [3.0, 6.0, 9.0]\n"), (["--resource"], "y: int64[3] = [1, 4, 9]\n")],
)
def test_the_printed_steps_build_test_and_run_the_plugin(cli, prefix, tmp_path, options, result):
    steps = cli("new", "my_op", *options, cwd=tmp_path).stdout.split("\n\n")[1]
    names = {path.name for path in (tmp_path / "my_op").iterdir()}
    assert names == {"my_op.c", "my_op.onnxtxt", "test_my_op.c", "meson.build"}
    environment = {
        **os.environ,
        "PATH": f"{prefix}/bin:/usr/bin:{os.environ['PATH']}",
        "CFLAGS": "-Werror",
    }
    output = subprocess.check_output(["sh", "-ec", steps], cwd=tmp_path, env=environment, text=True)
    words = " ".join(output.split())
    assert "/2 my_op OK" in words and "/2 check OK" in words
    assert output.endswith(result)
    cli("check", tmp_path / "my_op/build/my_op.so", "--strict")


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
    limit = (root / "sdk/templates/basic/test_NAME.c").stat().st_size - 100
    result = cli(
        "new",
        "mine",
        status=1,
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "File too large" in result.stderr
    assert list(tmp_path.iterdir()) == []
