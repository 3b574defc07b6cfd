"""Versions, and loading again while requests come."""

import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

sanitized = pytest.mark.sanitized


def constant(number):
    return f"constant () => (int64 y) {{ y = Constant<value_int = {number}>() }}"


@sanitized
def test_every_version_is_served_and_the_highest_is_the_default(folder, start):
    for number in ("2", "10", "011"):
        folder.add(f"numbers/{number}", constant(int(number)))
    server = start()
    assert server.ask("GET", "/v2/models/numbers")[1]["versions"] == ["2", "10"]
    assert (server.stamps("numbers"), server.stamps("numbers/versions/2")) == ({10}, {2})


@sanitized
def test_a_request_in_flight_ends_on_the_old_code_and_then_that_goes(folder, start):
    server = start()
    with ThreadPoolExecutor() as pool:
        with folder.holding():
            old = pool.submit(server.stamps)
            server.wait_for_metric('running_requests{model="stamps"}', 1)
            folder.write_plugin(2)
            assert server.control("load", "stamps") == (200, b"")
            assert server.metrics()["live_plugin_generations"] == 2
        assert (old.result(), server.stamps()) == ({1}, {2})
    metrics = server.metrics()
    assert metrics['plugin_generation{model="stamps",version="1",plugin="stamp.so"}'] == 2
    assert [metrics[f"live_{what}"] for what in ("plugin_generations", "resources")] == [1, 1]


@sanitized
def test_each_load_of_each_model_has_its_own_shared_fst(folder, start):
    for name in ("one", "two"):
        model = folder.add_fst(name).path / name / "model.onnxtxt"
        model.write_text(model.read_text().replace("<filename", '<shared_name = "fst", filename'))
    server = start()

    def cost(model):
        states = {"name": "states", "datatype": "INT32", "shape": [1], "data": [2]}
        phones = {"name": "phones", "datatype": "BYTES", "shape": [1], "data": ["T"]}
        return server.infer(model, states, phones)[1]["outputs"][1]["data"]

    for name in ("one", "two"):
        (folder.path / name / "lexicon.txt").write_text(
            "0 1 K <eps>\n1 2 AE <eps>\n2 3 T cat 7\n3\n"
        )
    assert server.control("load", "one")[0] == 200
    assert (cost("one"), cost("two")) == ([7], [0.5])


@sanitized
@pytest.mark.parametrize(
    ("broken", "reason"),
    [("plugins/stamp.so", "stamp.so"), ("stamps/model.onnxtxt", "model.onnxtxt:")],
)
def test_a_failed_load_leaves_the_old_one_serving(folder, start, broken, reason):
    server = start()
    path = folder.path / broken
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    status, body = server.control("load", "stamps")
    assert (status, reason in body["error"]) == (400, True)
    entry = server.index()["stamps"]
    assert (entry["state"], reason in entry["reason"]) == ("READY", True)
    assert server.stamps() == {1}

    folder.add("new", constant(5))
    assert server.control("load", "new")[0] == 200
    path.write_bytes(whole)
    assert server.control("load", "stamps")[0] == 200
    assert server.index()["stamps"]["reason"] == ""


@sanitized
def test_broken_models_say_why_and_do_not_stop_the_others(folder, start):
    (folder.path / "empty").mkdir()
    (folder.add("both", "echo").path / "both" / "model.onnx").touch()
    folder.add("mixed", "echo").add("mixed/1", "echo")
    folder.add("typo", "typo () => (int64 y) { y = stamp.Fial() }")
    folder.add("handle", "handle (int64 block) => (int64[2] y) { y = stamp.Read(block) }")
    (folder.add_fst().path / "plugins" / "fst.so").write_text("not code")
    server = start()
    index = server.index()
    for name, reason in {
        "empty": "has neither",
        "both": "has both",
        "mixed": "beside numbered versions",
        "typo": '"Fail"',
        "handle": "handle",
        "lexicon": "plugins/fst.so",
    }.items():
        assert (index[name]["state"], reason in index[name]["reason"]) == ("UNAVAILABLE", True), (
            index
        )
    assert server.stamps() == {1}
    assert server.ask("GET", "/v2/health/ready")[0] == 200


@sanitized
def test_a_plugin_in_the_folder_stands_in_for_the_installed_one(folder, start, prefix):
    folder.add_fst()
    server = start()
    own = folder.path / "plugins" / "fst.so"
    shutil.copy(prefix / "lib" / "ophost" / "plugins" / "fst.so", own)
    for is_mapped in (True, False):
        assert server.control("load", "lexicon")[0] == 200
        assert (
            "models/plugins/.fst.so" in Path(f"/proc/{server.process.pid}/maps").read_text()
        ) == is_mapped
        own.unlink(missing_ok=True)


@sanitized
def test_sighup_follows_the_folder(folder, start):
    folder.add("gone", "echo").add("unloaded", "echo")
    server = start()
    assert server.control("unload", "unloaded")[0] == 200
    shutil.rmtree(folder.add("new", constant(5)).path / "gone")
    folder.write_plugin(2)
    folder.plugin.rename(folder.plugin.with_name("renamed.so"))
    server.hang_up()
    assert (server.stamps(), server.stamps("new")) == ({2}, {5})
    assert [server.infer(name)[0] for name in ("gone", "unloaded")] == [404, 404]


COUNT = """g () => (int64 total) <int64 one = {1}> {
    held = stamp.Hold<while_exists = "../../../outside">()
    counter = counter.Counter()
    total = counter.Increment(counter, one)
}"""


@sanitized
@pytest.mark.parametrize("isolate", [[], ["--isolate"]])
def test_sighup_keeps_the_state_of_each_version_that_has_not_changed(folder, start, isolate):
    folder.add_plugin("sdk/examples/counter.c").add("count/1", COUNT)
    outside = folder.path.parent / "outside"
    server = start(*isolate)

    def count_after_sighup():
        server.hang_up()
        return server.stamps("count/versions/1").pop()

    assert [count_after_sighup() for _ in range(2)] == [1, 2]
    folder.write_plugin(1)  # the same code again
    folder.add("count/2", COUNT).add("stamps")
    (folder.path / "count" / "1" / ".model.onnxtxt.swp").touch()
    assert count_after_sighup() == 3

    for change in (
        lambda: folder.add("count/1", COUNT + "\n"),
        lambda: folder.configure("count", max_batch_size=0),
        lambda: (folder.path / "count" / "1" / "weights.bin").touch(),
        lambda: folder.write_plugin(2),
        lambda: (outside.touch(), server.hang_up(), outside.unlink()),
        lambda: server.control("load", "count"),
    ):
        change()
        assert [count_after_sighup() for _ in range(2)] == [1, 2]


@sanitized
@pytest.mark.parametrize("name", ["..", "%2E%2E", "..%2Fbeside", ".hidden", "plugins"])
def test_a_name_cannot_lead_to_a_model_elsewhere(folder, start, name):
    for place in ("..", "../beside", ".hidden", "plugins"):
        folder.add(place, "echo")
    assert start().control("load", name)[0] == 404


def footprint(server):
    """Resident bytes, and the number of mappings of plugins."""
    process = Path(f"/proc/{server.process.pid}")
    kilobytes = re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]
    return int(kilobytes) << 10, (process / "maps").read_text().count(".so.ophost-")


def reload_under_load(server, connections, reloads, seconds, pause=0):
    """Returns the footprint after each reload. A pause leaves the compiler some processor time."""
    started, done = threading.Barrier(connections + 1, timeout=60), threading.Event()

    def keep_asking():
        """Asks at least once before the first reload, and once after the last."""
        with server.connect() as connection:
            seen = [*server.stamps(connection=connection)]
            started.wait()
            is_last = False
            while not is_last:
                is_last = done.wait(pause)
                (stamp,) = server.stamps(connection=connection)
                assert stamp >= seen[-1]
                seen += [stamp] * (stamp > seen[-1])
        return seen[0], seen[-1]

    footprints = []
    with ThreadPoolExecutor(connections) as pool:
        clients = [pool.submit(keep_asking) for _ in range(connections)]
        try:
            started.wait()
            begin = time.monotonic()
            for turn in range(1, reloads + 1):
                server.folder.write_plugin(turn + 1)
                assert server.control("load", "stamps")[0] == 200
                assert server.stamps() == {turn + 1}
                time.sleep(max(0, begin + seconds * turn / reloads - time.monotonic()))
                footprints.append(footprint(server))
        finally:
            done.set()
        assert {client.result() for client in clients} == {(1, reloads + 1)}
    metrics = server.metrics()
    assert metrics['inference_errors_total{model="stamps"}'] == 0
    assert metrics["live_resources"] == 1
    return footprints


@sanitized
def test_each_answer_is_from_one_build(start):
    reload_under_load(start(), connections=4, reloads=4, seconds=0.4)


@pytest.mark.full
def test_a_minute_of_64_connections_and_100_rebuilds(folder, start):
    """The model also uses std.so, which can never be unmapped and so must be mapped only once."""
    model = folder.path / "stamps" / "model.onnxtxt"
    model.write_text(
        model.read_text().replace(
            "stamps = stamp.Read(block)", "read = stamp.Read(block) stamps = Abs(read)"
        )
    )
    footprints = reload_under_load(start(), connections=64, reloads=100, seconds=60, pause=0.04)
    (early_bytes, early_maps), (late_bytes, late_maps) = (
        map(min, zip(*part, strict=True)) for part in (footprints[20:40], footprints[80:])
    )
    print(f"resident: {early_bytes >> 10} KiB early, {late_bytes >> 10} KiB late")
    assert late_bytes - early_bytes < 8 << 20  # a leak of the resource would be 60 MiB
    assert late_maps == early_maps


def test_a_folder_with_no_models_is_told_of(serving, make_folder):
    folder = make_folder()
    with serving(folder) as server:
        server.wait_for_log("has no models; each is a folder in it")
        folder.add("stamps")
        assert server.control("load", "stamps")[0] == 200
