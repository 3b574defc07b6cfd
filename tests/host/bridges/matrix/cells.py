"""Takes each program through each transform of one framework, and compares it with the host.

A framework never forgets an op, so test_matrix.py runs this in a process for each. For one cell:

    FRAMEWORK=torch python -m pytest tests/host/bridges/matrix/cells.py -k "count and vmap"

The module in_FRAMEWORK converts arrays, makes a `Model` of a program, and has a function for each
transform. That takes a model and the first call's arguments, and gives what to call in its place.

For a derivative, the model is weighted: it takes `(weights, *inputs)`, and gives the weights times
all the outputs, joined. So even an op on integers must run, and just once, to get a right gradient.
The transform's function takes a vector first. In reverse mode that is a cotangent, and it gives the
gradient by each float argument. In forward mode it is the weights' tangent, and it gives the
result's.
"""

import functools
import gc
import importlib
import math
import os
import re
import traceback
from pathlib import Path

import numpy as np
import ophost
import pytest

from . import oracle, plugins
from .outcomes import TRANSFORMS, refusal
from .programs import PROGRAMS

FRAMEWORK = os.environ["FRAMEWORK"]
framework = importlib.import_module(f".in_{FRAMEWORK}", __package__)
gc.freeze()  # or each collection would walk all of the framework


def by_name(transforms):
    return [pytest.param(transform, id=transform.name) for transform in transforms]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """Gives a plugin's ops on the host, and in the framework."""
    folder = Path(os.environ.get("PLUGINS") or tmp_path_factory.mktemp("plugins"))

    @functools.cache
    def load(plugin):
        path = plugins.build(plugin, folder)
        return ophost.load_op_library(path), framework.load_op_library(path)

    return load


kinds_of = functools.cache(oracle.kinds_of)


def expected_calls(program, ops, transform):
    """The arguments of two calls in turn, with the results that the host gives."""
    size = math.prod(transform.batch)
    batches = [[program.inputs(start + i) for i in range(size)] for start in (0, 4)]
    calls = []
    for batch, outputs in zip(
        batches, oracle.values(program, ops, batches, transform.is_mapped), strict=True
    ):
        samples = zip(batch, outputs, strict=True)
        if transform.derivative:
            samples = [differentiated(program, ops, transform, *sample) for sample in samples]
        calls.append([stack(rows, transform.batch) for rows in zip(*samples, strict=True)])
    return calls


def stack(rows, axes):
    return [np.stack(column).reshape(axes + column[0].shape) for column in zip(*rows, strict=True)]


def differentiated(program, ops, transform, inputs, outputs):
    y = oracle.joined(outputs)
    vector, weights = (
        np.random.default_rng(y.view("uint32")).uniform(1, 2, (2, y.size)).astype("float32")
    )
    results = [vector * y]
    if transform.derivative == "reverse" and "no gradient" not in kinds_of(program, ops):
        results += oracle.gradients(program, ops, inputs, vector * weights)
    return [vector, weights, *inputs], results


def run(program, ops, transform, calls):
    """The results of each call in the framework, from a new resource."""
    framework.clear_container()
    model = framework.Model(program, ops)
    arguments = [[framework.to_tensor(x) for x in given] for given, _ in calls]
    model = framework.weighted(model) if transform.derivative else model
    function = getattr(framework, transform.name)(model, arguments[0])
    return [[framework.to_array(y) for y in function(*given)] for given in arguments]


def compare(found, calls):
    for number, (results, (_, expected)) in enumerate(zip(found, calls, strict=True)):
        for index, (y, wanted) in enumerate(zip(results, expected, strict=True)):
            wanted = wanted.astype(framework.NARROWED.get(wanted.dtype.name, wanted.dtype))
            where = f"result {index} of call {number}"
            if oracle.is_float(wanted):
                np.testing.assert_allclose(y, wanted, 1e-5, 1e-6, err_msg=where, strict=True)
            else:
                np.testing.assert_array_equal(y, wanted, err_msg=where, strict=True)


def messages_of(error):
    """A tracer may wrap our error in its own."""
    cause = error.__cause__ or error.__context__
    return "".join(traceback.format_exception_only(error)) + (messages_of(cause) if cause else "")


@pytest.mark.parametrize("transform", by_name(TRANSFORMS[FRAMEWORK]))
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_cell_is_right_or_is_refused_by_name(libraries, name, transform):
    program = PROGRAMS[name]
    on_host, bridged = libraries(program.plugin)
    calls = expected_calls(program, on_host, transform)
    if words := refusal(FRAMEWORK, transform, kinds_of(program, on_host)):
        with pytest.raises(Exception) as caught:  # noqa: B017, since its words are checked
            run(program, bridged, transform, calls)
        message = messages_of(caught.value)
        assert re.search(words, message, re.DOTALL), message
        names_op = re.search(rf"{on_host.domain}\.[A-Z]", message)
        assert names_op or "any" in transform.refuses, message
    else:
        compare(run(program, bridged, transform, calls), calls)


@pytest.fixture(scope="module")
def planted(compile_plugin):
    return framework.load_op_library(compile_plugin(Path(__file__).with_name("wrong_gradient.c")))


def test_a_planted_wrong_gradient_fails_each_reverse_mode(libraries, planted):
    program = PROGRAMS["halve"]
    on_host, _ = libraries(program.plugin)
    for transform in TRANSFORMS[FRAMEWORK]:
        if transform.derivative == "reverse":
            calls = expected_calls(program, on_host, transform)
            found = run(program, planted, transform, calls)
            with pytest.raises(AssertionError, match="result 1 of call 0"):
                compare(found, calls)
