"""`ophost check` names the one fault in each plugin of faults/."""

import json
import platform
from pathlib import Path

import pytest

FAULTS = Path(__file__).parent / "faults"

# The check that must fail first, and what its message must say.
EXPECTED = {
    "abort": ("runs", "abort while releasing the session (destroy)", "state == NULL"),
    "changed_input": ("runs", 'changed input: "x"', "while running (compute)"),
    "closed_twice": ("runs", "closed twice", "closed_twice.c:9", "closed_twice.c:10"),
    "crash": ("runs", "crash: Segmentation fault at address 0x0 while running (compute)"),
    "crash_on_load": ("loads", "crash", "while loading the plugin"),
    "crash_when_allocation_fails": ("allocations", "crash", "while running (compute)"),
    "definition_uses_itself": ("runs", "bad definition", "does a definition use its own op?"),
    "differs_between_runs": ("outputs", "results differ between runs"),
    "differs_between_threads": ("repeats", "results differ between threads"),
    "empty_input": ("sizes", "read past an input", "empty"),
    "exit": ("runs", "exited with status 0 while running (compute)"),
    "file_leaked_when_damaged": ("files", "leaked descriptor", "file_leaked_when_damaged.c:7"),
    "forgotten_epsilon": ("definition", "wrong result", "but its definition gives"),
    "growing_registry": ("lifetimes", "leaked memory", "without end", "growing_registry.c:6"),
    "hang": ("runs", "hang: no answer after 1 s while creating a session", "hang.c:7"),
    "index_at_limit": ("values", "read past a block", '"index" set to 44', "index_at_limit.c:10"),
    "input_on_the_stack": ("sizes", "stack overflow"),
    "instance_used_after_release": ("lifetimes", "used after release"),
    "leak_when_allocation_fails": ("allocations", "leaked memory", "oph_allocate was made to fail"),
    "malloc_used_after_release": ("runs", "used after release: memory from malloc"),
    "mapping_leaked": ("lifetimes", "leaked mapping", "mapping_leaked.c:7"),
    "odd_size": ("sizes", "unwritten output"),
    "read_before_malloc": ("outputs", "read before a block: byte -4"),
    "refuses_its_sample": ("runs", "a sample was refused", "[2]"),
    "resource_leaked": ("lifetimes", "leaked resource: a fault.Box", "retained by fault.Faulty"),
    "resource_memory_leaked": ("lifetimes", "leaked memory", "oph_allocate gave"),
    "resource_released_twice": ("runs", "released twice: fault.Faulty released fault.Box"),
    "resource_used_after_release": ("lifetimes", "used after release: a handle"),
    "scalar_input": ("sizes", "silent failure", "gave no message", "scalar"),
    "shared_buffer": ("threads", "data race", "static"),
    "stale_state": ("histories", "results differ between a new session and one that has run"),
    "state_leaked": ("lifetimes", "leaked memory", "oph_allocate gave"),
    "state_leaked_from_malloc": ("lifetimes", "leaked memory", "malloc or new gave"),
    "state_not_thread_safe": ("threads", "data race", "OPH_OP_THREAD_SAFE"),
    "state_released_twice": ("runs", "released twice: memory from oph_allocate", "(destroy)"),
    "state_released_twice_to_malloc": ("runs", "released twice: memory from malloc", "(destroy)"),
    "state_used_after_release": (
        "runs",
        "used after release: memory from oph_allocate",
        "(destroy)",
    ),
    "stays_mapped": ("unloads", "stays mapped"),
    "tasks_share_a_sum": ("sizes", "data race: two threads of oph_parallel_for"),
    "thread_not_joined": ("lifetimes", "leaked thread"),
    "thread_outlives_plugin": ("unloads", "thread outlives the plugin"),
    "unchecked_malloc": ("allocations", "crash", "malloc was made to fail", "unchecked_malloc.c:6"),
    "unended_string": ("runs", "read past an input", '"text"'),
    "uninitialised_malloc": ("outputs", "results differ", "uninitialised"),
    "unknown_op_in_definition": ("runs", "bad definition", 'no op "Sigmod"'),
    "unlocked_cache": ("threads", "data race", "static"),
    "unmatched_gradient": ("gradient", "its gradient cannot be taken", 'the output "y"'),
    "unwritten_handle": ("runs", "unwritten output"),
    "unwritten_output": ("outputs", 'unwritten output: element 11 of the 12 in "y"'),
    "uses_strtok": ("threads", "data race", "strtok"),
    "write_before_output": ("runs", 'write before an output: byte -4 of "y"'),
    "write_past_allocation": ("runs", "write past a block"),
    "write_past_malloc": ("runs", "write past a block", "write_past_malloc.c:6", "-fsanitize"),
    "write_past_output": ("runs", 'write past an output: byte 48 of "y", which has 48'),
    "wrong_float16_gradient": ("gradient", "wrong gradient", "float16"),
    "wrong_free": ("runs", "wrong free: memory from oph_allocate was given to free"),
    "wrong_gradient": ("gradient", 'wrong gradient: for element 0 of "x"', "Slope gives"),
    "wrong_in_place": ("in-place", 'when the output has the memory of "x"'),
    "wrong_inference": ("inference", "shape disagrees with inference"),
    "wrong_result": ("expected", 'element 1 of "y" is 2.0, not the expected 4.0'),
    "wrong_shape": ("runs", "shape disagrees with inference"),
    "wrong_spelling": ("definition", "but spellings[1] gives"),
    "wrong_tail": ("definition", "but its definition gives", "resized"),
    "zero_attribute": ("values", "division by zero", "step = 0"),
}
NEED_X86 = {
    "input_on_the_stack",
    "shared_buffer",
    "state_not_thread_safe",
    "tasks_share_a_sum",
    "unlocked_cache",
    "uses_strtok",
    "zero_attribute",
}


@pytest.mark.parametrize("fault", sorted(path.stem for path in FAULTS.glob("*.c")))
def test_the_fault_is_named(cli, compile_plugin, fault):
    check, *phrases = EXPECTED[fault]
    if fault in NEED_X86 and platform.machine() != "x86_64":
        pytest.skip("it takes single steps, or an x86 processor's trap")
    plugin = compile_plugin(FAULTS / f"{fault}.c", "-D_GNU_SOURCE", "-g")
    limit = 1 if fault == "hang" else 60
    report = json.loads(cli("check", plugin, "--json", "--timeout", limit, status=1).stdout)
    failures = [row for row in report["checks"] if row["result"] == "failed"]
    assert report["failed"] == len(failures)
    assert failures[0]["check"] == check, failures
    said = failures[0]["message"] + failures[0]["notes"]
    assert all(phrase in said for phrase in phrases), failures
    if fault != "resource_memory_leaked":  # there the op that makes the resource leaks it too
        assert {row["subject"] for row in failures} <= {"fault.Faulty", plugin.name}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("fesetround(FE_UPWARD)", "rounding mode"),
        ("feenableexcept(FE_INEXACT)", "traps"),
        ("_MM_SET_ROUNDING_MODE(_MM_ROUND_DOWN)", "rounding mode"),
        ("_MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON)", "flush-to-zero"),
    ],
)
def test_a_changed_floating_point_environment_is_named(cli, compile_plugin, change, words):
    if change.startswith("_MM") and platform.machine() != "x86_64":
        pytest.skip("it is an x86 instruction")
    flags = ["-D_GNU_SOURCE", f"-DCHANGE={change}", "-Wl,--no-as-needed", "-lm"]
    report = cli("check", compile_plugin(FAULTS.parent / "float_mode.c", *flags), status=1).stdout
    assert "changed floating-point environment" in report and words in report
