"""The usual mistakes in a first plugin, its model and its commands get messages that help."""

import shutil
import signal

import pytest

RUN = ["run", "vocab.onnxtxt", "-i", 'words=["cat"]', "-p"]


@pytest.fixture
def mistaken(root, tmp_path, compile_plugin):
    """Copies the vocabulary example with one change, and builds it."""

    def build(name="vocab.c", right="", wrong=""):
        shutil.copytree(root / "sdk/examples/vocab", tmp_path, dirs_exist_ok=True)
        text = (tmp_path / name).read_text()
        assert right in text
        (tmp_path / name).write_text(text.replace(right, wrong))
        return compile_plugin(tmp_path / "vocab.c")

    return build


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        (
            "vocab.c",
            "words: string",
            "words: str",
            '"str" is not a type of an argument; write string',
        ),
        ("vocab.c", "int64[*S]", "float[*S]", "write float32"),
        ("vocab.c", "int64[*S]", "real[*S]", '"real" is not a type such as float32'),
        ("vocab.c", '= "vocab.Vocabulary"', '= "vocab.Words"', "resource_types (vocab.Words)"),
        (
            "vocab.c",
            ".resource_types = resource_types,",
            "",
            "resource_types (it lists none); OPH_PLUGIN",
        ),
        ("vocab.c", ".compute = look_up,", "", "the op has no CPU kernel; set its `compute`"),
        (
            "vocab.onnxtxt",
            '<filename = "words.txt">()',
            '(filename = "words.txt")',
            "angle brackets",
        ),
    ],
)
def test_a_mistake_in_a_file_is_named(cli, mistaken, tmp_path, name, right, wrong, message):
    assert message in cli(*RUN, mistaken(name, right, wrong), cwd=tmp_path, status=1).stderr


def test_a_crash_points_to_the_check_which_points_to_the_cause(cli, mistaken, tmp_path):
    plugin = mistaken("vocab.c", "ids: int64[*S]", "ids: int64[*T]")
    assert "ophost check" in cli(*RUN, plugin, cwd=tmp_path, status=-signal.SIGSEGV).stderr
    assert "call oph_allocate_output" in cli("check", plugin, "--op", "LookUp", status=1).stdout


def test_a_missing_plugin_is_told_of_once(cli, root):
    message = cli("run", root / "sdk/examples/vocab/vocab.onnxtxt", status=1).stderr
    assert '"vocab.LookUp"' in message and message.count("put vocab.so on") == 1


@pytest.mark.parametrize("command", [RUN, ["check"], ["inspect"]])
def test_a_source_file_is_not_taken_for_a_domain(cli, command):
    result = cli(*command, "vocab.c", status=1)
    assert "build it, and give the path of the .so" in result.stdout + result.stderr


def test_a_misspelt_op_gets_a_suggestion(cli, mistaken):
    report = cli("check", mistaken(), "--op", "vocab.Lookup", status=1).stdout
    assert 'did you mean "LookUp"?' in report
