"""OpenFstDecodeChunk against OpenFstDecode, and the life of a search."""

import gc

import numpy as np
import ophost
import pytest
from numpy.testing import assert_equal

from .graphs import OPTIONAL, random_backoff_model, random_graph, random_scores, refusal, unpadded

# Label 1 gives the word 7, and label 2 gives the word 8 by way of an epsilon arc.
TWO_WORDS = "0 0 1 7\n0 1 2 0\n1 0 0 8\n0\n"


def spelt(*columns):
    return np.where(np.eye(2, dtype=bool)[None, list(columns)], 0, -30).astype(np.float32)


@pytest.fixture(params=range(6))
def case(request, load):
    """A random graph, scores and options that prune hard, and a random cutting of the scores."""
    rng = np.random.default_rng(request.param)
    graph = random_graph(rng, [1, 2, 3, 4], [1, 2, 3], states=40, arcs=400, depth=3)
    options = {"beam": 9, "max_active": 12, "nbest": 1 + request.param % 3}
    if request.param % 2:
        options |= {"lm": load(random_backoff_model(rng, [1, 2, 3])), "ctc_blank": 4}
        options |= {"lm_weight": 0.25, "boosted_labels": [3], "boosts": [0.25]}
    log_probs = random_scores(rng, 1, 1500, 5) - np.float32([0, 0, 0, 0, 4])
    cuts = sorted([0, 1, 2, 2, *rng.integers(1500, size=12), 1500])
    return load(graph), log_probs, np.split(log_probs, cuts, axis=1), options


def test_any_cutting_gives_the_result_of_the_whole(fst, case):
    graph, log_probs, chunks, options = case
    whole = fst.open_fst_decode(graph, log_probs, outputs=OPTIONAL, **options)
    assert whole[0].size > 50
    search = fst.open_fst_search()
    for pieces in (chunks, [log_probs]):  # the second utterance shows that the first has ended
        for chunk in pieces:
            is_last = chunk is pieces[-1]
            *results, settled = fst.open_fst_decode_chunk(
                search, graph, chunk, is_last, outputs=[*OPTIONAL, "settled"], **options
            )
            assert_equal(results[0][0, : settled[0]], whole[0][0, : settled[0]])
        assert_equal(results, list(whole))
        assert settled == whole[0].size


def test_dropped_words_add_up_to_the_whole(fst, case):
    graph, log_probs, chunks, options = case
    *_, expected, expected_costs = fst.open_fst_decode(
        graph, log_probs, outputs=["nbest_labels", "nbest_costs"], **options
    )
    search, given = fst.open_fst_search(), []
    for chunk in chunks:
        earlier = list(given)
        labels, _, rest, costs, settled = fst.open_fst_decode_chunk(
            *(search, graph, chunk, chunk is chunks[-1]),
            drop_settled=1,
            outputs=["nbest_labels", "nbest_costs", "settled"],
            **options,
        )
        given += labels[0, : settled[0]].tolist()
    assert earlier or options["nbest"] > 1
    for row, whole, cost in zip(rest[0], expected[0], costs[0], strict=True):
        assert cost == np.inf or earlier + unpadded(row) == unpadded(whole)
    assert_equal(costs, expected_costs)


def test_a_saved_search_goes_on_in_another(fst, case):
    graph, log_probs, chunks, options = case
    saved = fst.open_fst_search().save()
    for chunk in chunks:
        search = fst.open_fst_search()
        search.restore(saved)
        results = fst.open_fst_decode_chunk(
            search, graph, chunk, chunk is chunks[-1], outputs=OPTIONAL, **options
        )
        saved = search.save()
    assert_equal(results, fst.open_fst_decode(graph, log_probs, outputs=OPTIONAL, **options))


def test_a_partial_result_need_not_end_in_a_final_state(fst, load):
    graph, search = load("0 1 1 5 1\n0 2 1 6 2\n2\n"), fst.open_fst_search()
    options = {"outputs": ["reached_final", "settled"]}
    partial = fst.open_fst_decode_chunk(search, graph, spelt(0), **options)
    assert [it.item() for it in partial] == [5, 1, False, 0]
    assert "at frame 1, 2 active" in repr(search)
    final = fst.open_fst_decode_chunk(search, graph, spelt(), True, **options)
    assert [it.item() for it in final] == [6, 2, True, 1]


def test_an_hour_keeps_only_its_words_or_with_drop_settled_nothing(host, fst, load):
    rng = np.random.default_rng(0)
    graph = load(random_graph(rng, [1, 2, 3, 4], [1, 2, 3], states=40, arcs=400, depth=3))
    minute = random_scores(rng, 1, 3000, 4)

    def size_after(minutes, **options):
        search = fst.open_fst_search()
        for _ in range(minutes):
            labels, _ = fst.open_fst_decode_chunk(search, graph, minute, max_active=8, **options)
        newest = max(host.ledger(), key=lambda entry: entry.id)
        return newest.bytes, labels.size

    first, _ = size_after(1, drop_settled=1)
    assert size_after(60, drop_settled=1)[0] == first < 4000
    size, words = size_after(5)
    assert words > 1000 and size < first + 24 * words


def test_a_search_keeps_its_fsts_alive_and_then_lets_go(host, fst, load):
    gc.collect()
    before = len(host.ledger())
    search = fst.open_fst_search()
    assert "not been given a graph" in refusal(fst.open_fst_decode_chunk, search, None, spelt(0))
    fst.open_fst_decode_chunk(search, load(TWO_WORDS), spelt(0), lm=load("0 0 7 7 1\n0 0 8 8 2\n0"))
    assert len(host.ledger()) == before + 3
    labels, costs = fst.open_fst_decode_chunk(search, None, spelt(1), True)
    assert (labels.tolist(), costs.tolist()) == ([[7, 8]], [3])
    del search
    gc.collect()
    assert len(host.ledger()) == before


def test_a_chunk_that_fails_changes_nothing(fst, load):
    graph, search = load(TWO_WORDS + "0 2 3 0\n2 2 0 9 1\n"), fst.open_fst_search()
    boost = {"boosted_labels": [9], "boosts": [2]}  # which makes the cycle negative
    good = np.array([[[0, -9, -np.inf], [-9, 0, -np.inf]]], np.float32)
    fst.open_fst_decode_chunk(search, graph, good, **boost)
    saved = search.save()
    into_the_cycle = np.concatenate([good, np.zeros_like(good)], axis=1)
    for arguments, attributes, message in [
        ((graph, into_the_cycle), {}, "negative cost"),
        ((graph, good * np.nan), {}, "is nan"),
        ((load(TWO_WORDS + "0 0 3 9\n"), good), {}, "began with another graph"),
        ((graph, good), {"nbest": 2}, "began with another graph"),
        ((graph, good), {"word_bonus": 1}, "began with another graph"),
    ]:
        failure = refusal(fst.open_fst_decode_chunk, search, *arguments, **attributes, **boost)
        assert message in failure
        assert search.save() == saved
    assert fst.open_fst_decode_chunk(search, None, good, True, **boost)[0].tolist() == [
        [7, 8, 7, 8]
    ]


def test_a_saved_search_fits_a_new_copy_of_its_graph_and_no_other(fst, load):
    search, other = fst.open_fst_search(), fst.open_fst_search()
    fst.open_fst_decode_chunk(search, load(TWO_WORDS), spelt(1))
    other.restore(search.save())
    changed = load(TWO_WORDS.replace("7", "9"))
    assert "another graph" in refusal(fst.open_fst_decode_chunk, other, changed, spelt(0))
    assert fst.open_fst_decode_chunk(other, load(TWO_WORDS), spelt(0))[0].tolist() == [[8, 7]]


def with_checksum(state):
    """Ends a saved state with the FNV-1a hash of the rest, so that the host passes it on."""
    value = 0xCBF29CE484222325
    for byte in state[:-8]:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return bytes(state[:-8]) + value.to_bytes(8, "little")


def test_a_forged_state_is_refused_or_harmless(fst, load):
    graph, search = load(TWO_WORDS), fst.open_fst_search()
    options = {"lm": load("0 1 7 7\n1 0 8 8\n1 0 0 0\n0 0 8 8\n0\n"), "ctc_blank": 2, "nbest": 2}
    chunk = np.zeros((1, 1, 3), np.float32)
    fst.open_fst_decode_chunk(search, graph, chunk, **options)
    saved, damaged = search.save(), 0
    assert with_checksum(saved) == saved
    for at in range(len(saved) - 8):
        for flip in (0x01, 0x80):
            forged = bytearray(saved)
            forged[at] ^= flip
            try:
                search.restore(with_checksum(forged))
                fst.open_fst_decode_chunk(search, graph, chunk, drop_settled=1, **options)
            except ophost.Error as error:
                assert error.code != "crashed"
                damaged += "the saved search is damaged" in str(error)
    assert damaged > 100


def test_each_fork_has_its_own_search_and_shares_the_graph(host, fst, write):
    graph = fst.open_fst_load.node(filename=write(TWO_WORDS))
    chunk = ophost.input("chunk", "float32", [1, None, 2])
    labels, _ = fst.open_fst_decode_chunk(fst.open_fst_search.node(), graph, chunk)
    with ophost.Session({"labels": labels}) as session:
        session.run({"chunk": spelt(1)})
        created = host.ledger().created
        with session.fork() as fork:
            assert fork.run({"chunk": spelt(0)})["labels"].tolist() == [[7]]
            assert host.ledger().created == created + 1
        assert session.run({"chunk": spelt(0)})["labels"].tolist() == [[8, 7]]
