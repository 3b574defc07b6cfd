"""A child that is forked while other threads use the package can use it too."""

CHILD = """
import os, signal, sys, threading
import numpy as np, ophost
from ophost.layers import Dense, Function

def fork(work):
    child = os.fork()
    if not child:
        signal.alarm(60)
        try:
            work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

x = np.ones((2, 3), "float32")
"""


def test_a_fork_while_a_thread_is_inside_a_trace_and_the_making_of_a_session(run_python):
    script = """
entered, resume = threading.Event(), threading.Event()

@ophost.op("Wait(x: float32[*S]) -> (y: float32[*S])")
def wait(x):
    if threading.current_thread() is not threading.main_thread():
        entered.set()
        resume.wait()
    return x

layer = Function(lambda v: v + wait(ophost.constant(x)))  # folded as the session is made
thread = threading.Thread(target=layer, args=[x])
thread.start()
entered.wait()
fork(lambda: np.testing.assert_array_equal(layer(x), 2 * x))
resume.set()
thread.join()
"""
    run_python(CHILD + script)


def test_a_fork_while_a_thread_is_registering_a_python_op(run_python):
    script = """
import weakref
entered, resume, finalize = threading.Event(), threading.Event(), weakref.finalize

def pause_after_registering(owner, function, *arguments):
    if function.__name__ == "unload_plugin" and not entered.is_set():
        entered.set()
        resume.wait()
    return finalize(owner, function, *arguments)

def define():
    return ophost.op("Twice(x: float32[*S]) -> (y: float32[*S])")(lambda x: 2 * x)

weakref.finalize = pause_after_registering
thread = threading.Thread(target=define, daemon=True)
thread.start()
assert entered.wait(60)
weakref.finalize = finalize
fork(lambda: np.testing.assert_array_equal(define()(x), 2 * x))
resume.set()
thread.join()
"""
    run_python(CHILD + script)


def test_forks_while_threads_load_plugins_make_sessions_and_run(run_python, probe_path):
    script = """
probe = ophost.load_op_library(sys.argv[1])
shared = ophost.Session(probe.affine(ophost.input("x", "float32"), scale=2))
weights = ophost.Parameter(x)

def load():
    ophost.Host().load_op_library(sys.argv[1]).unload()
    assert ophost.load_op_library(sys.argv[1]) is probe

def make():
    assert Dense(4)(x).shape == (2, 4)
    assert ophost.py_func(np.negative, [x], "float32").sum() == -6

def run():
    assert shared.run({"x": x})["output"].sum() == 12
    weights.assign(weights.value)
    probe.counter_load(shared_name="counter")
    ophost.clear_container()

def repeat(job):
    while not done:
        job()

done, jobs = False, (load, make, run)
make()
sys.setswitchinterval(1e-4)
threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
for thread in threads:
    thread.start()
try:
    for _ in range(15):
        fork(lambda: [job() for job in jobs])
finally:
    done = True
"""
    assert "Traceback" not in run_python(CHILD + script, probe_path)


def test_forks_while_a_thread_multiplies_on_the_threads_of_openblas(run_python):
    script = """
import ctypes

model = b"g (double[N, N] a) => (double[N, N] b) { b = MatMul(a, a) }"
session, ones = ophost.Session(model), np.ones((200, 200))
ctypes.CDLL("libopenblas.so.0").openblas_set_num_threads(2)

def multiply():
    assert (session.run({"a": ones})["b"] == 200).all()

def repeat():
    while not done:
        multiply()

done = False
thread = threading.Thread(target=repeat)
thread.start()
signal.alarm(100)
try:
    for _ in range(10):
        fork(multiply)
finally:
    done = True
"""
    assert "Traceback" not in run_python(CHILD + script)


def test_a_child_reads_weights_that_were_trained_on_a_device(run_python, build_dir):
    script = f"""
from ophost.layers import Trainer, squared_error

ophost.load_op_library({str(build_dir / "tests/host/devices/mock.so")!r})
placed, twin = Dense(2), Dense(2)
placed(x), twin(x)
for ours, theirs in zip(placed.parameters(), twin.parameters(), strict=True):
    theirs.assign(ours.value)
trainers = [Trainer(model, squared_error) for model in (placed.to_device("mock:1"), twin)]

def read():
    for ours, theirs in zip(placed.parameters(), twin.parameters(), strict=True):
        np.testing.assert_allclose(ours.value, theirs.value, rtol=1e-5, atol=1e-6)

def run_on_the_cpu():
    np.testing.assert_allclose(placed.to_cpu()(x), twin(x), rtol=1e-5, atol=1e-6)

for work in (read, read, run_on_the_cpu):
    for trainer in trainers:
        trainer.step(x, x[:, :2])
    fork(work)
"""
    run_python(CHILD + script)
