"""A plugin is crashed or hung 1,000 times, while other models are under load."""

import itertools
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NONE, SEGV, ABORT, EXIT, HANG = 0, 1, 2, 3, 4
DEATHS, WARM_UP, DEATHS_PER_HANG = 1000, 100, 250
DEADLINE = 2  # seconds; each hang costs this, and no good request may take it on a busy machine


def usage(server):
    """Resident kilobytes, descriptors and threads."""
    process = Path(f"/proc/{server.process.pid}")
    kilobytes = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1])
    return kilobytes, *(len(list((process / name).iterdir())) for name in ("fd", "task"))


def test_other_models_never_fail_and_nothing_grows(start, risky_folder):
    risky_folder.add("floats")
    server = start("--isolate", "--deadline", DEADLINE, "--runs", 2)
    answers = Counter()

    def in_process(connection, i):
        x = {"name": "x", "datatype": "FP32", "shape": [1], "data": [i]}
        status, body = server.infer("floats", x, connection=connection)
        assert (status, body["outputs"][0]["data"]) == (200, [i])
        answers["floats"] += 1

    def in_another_worker(connection, _):
        assert server.stamps(connection=connection) == {1}
        answers["stamps"] += 1

    def in_the_same_worker(connection, i):
        status, error = server.risk(NONE, 3 * i, connection=connection)
        assert status == 200 or (status == 503 and "again" in error), error
        answers["risk"] += status == 200

    def keep_asking(ask, connection, done):
        for i in itertools.count():
            if done.wait(0.002):
                return
            ask(connection, i)

    def kill(connection, i):
        """A good request comes first, or the restarts would be ever more delayed."""
        server.wait_for(lambda: server.risk(NONE, 3 * i, connection=connection)[0] == 200)
        hangs = i % DEATHS_PER_HANG == WARM_UP // 2
        status, error = server.risk(
            HANG if hangs else (SEGV, ABORT, EXIT)[i % 3], 3, "risk", connection
        )
        assert (status, "did not stop" in error) == ((503, True) if hangs else (500, False)), error

    def soak(deaths, own, *others):
        done = threading.Event()
        with ThreadPoolExecutor(len(others)) as pool:
            asks = (in_process, in_another_worker, in_the_same_worker)
            loads = [
                pool.submit(keep_asking, *pair, done) for pair in zip(asks, others, strict=True)
            ]
            try:
                for i in deaths:
                    kill(own, i)
            finally:
                done.set()
        for load in loads:
            load.result()
        # One more death with no other caller, so that the new worker has just one channel.
        kill(own, 0)
        assert server.risk(NONE, connection=own)[0] == 200
        return usage(server)

    with server.connect() as a, server.connect() as b, server.connect() as c, server.connect() as d:
        memory, descriptors, threads = soak(range(WARM_UP), a, b, c, d)
        after = soak(range(WARM_UP, DEATHS), a, b, c, d)
    print(f"before {memory, descriptors, threads}, after {after}, {answers}")
    assert after[0] - memory < 512
    assert after[1:] == (descriptors, threads)
    assert min(answers[name] for name in ("floats", "stamps", "risk")) > 0
    metrics = server.metrics()
    assert metrics['worker_restarts_total{plugin="risky.so"}'] == DEATHS + 2
    assert metrics['worker_restarts_total{plugin="stamp.so"}'] == 0
