"""OpenFstDecode against OpenFst's tools, and on worked examples."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ophost
import pytest

from .graphs import (
    OPTIONAL,
    UNPRUNED,
    Fst,
    ctc_topology,
    outputs_of,
    random_backoff_model,
    random_graph,
    random_scores,
    refusal,
    shortest_paths,
    trellis,
    unpadded,
)

LABELS, WORDS = [1, 2, 3, 4], [1, 2, 7, 300, 2**31 - 1]


def scores(*rows):
    return np.array([rows], np.float32)


# ---- With no pruning ----


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph_gives_openfsts_shortest_path(fst, load, openfst, write, seed):
    rng = np.random.default_rng(seed)
    offset, scale = [(1, 1), (0, 0.5), (5, 2)][seed % 3]
    graph = random_graph(rng, [it for it in range(offset, offset + 4) if it], WORDS)
    log_probs, lengths = random_scores(rng, 3, 25, 4), np.array([25, 0, 7])
    for item, length in enumerate(lengths):
        log_probs[item, length:] = np.nan
    labels, costs, reached_final, frames = fst.open_fst_decode(
        load(graph),
        log_probs,
        lengths.astype([np.int32, np.int64][seed % 2]),
        label_offset=offset,
        acoustic_scale=scale,
        outputs=["reached_final", "frames"],
        **UNPRUNED,
    )
    assert reached_final[0] and labels[:, -1].any()
    for item, length in enumerate(lengths):
        paths = shortest_paths(
            openfst, write, trellis(log_probs[item, :length], offset, scale), graph
        )
        assert reached_final[item] == bool(paths)
        for expected_cost, path in paths:
            frames_read = np.maximum.accumulate([1] + [frame for frame, _ in path])[1:]
            assert unpadded(labels[item]) == outputs_of(path)
            assert costs[item] == pytest.approx(expected_cost, abs=1e-3)
            assert unpadded(frames[item], -1) == [
                read - 1 for read, (_, word) in zip(frames_read, path, strict=True) if word
            ]


@pytest.mark.parametrize("seed", range(8))
def test_the_n_best_are_openfsts_distinct_shortest_paths(fst, load, openfst, write, seed):
    rng = np.random.default_rng(seed)
    graph, log_probs = random_graph(rng, LABELS, [1, 2]), random_scores(rng, 1, 6, 4)
    labels, costs, nbest_labels, nbest_costs = fst.open_fst_decode(
        load(graph), log_probs, nbest=7, outputs=["nbest_labels", "nbest_costs"], **UNPRUNED
    )
    paths = shortest_paths(openfst, write, trellis(log_probs[0]), graph, count=7)
    assert list(map(unpadded, nbest_labels[0])) == [outputs_of(path) for _, path in paths]
    assert nbest_costs[0] == pytest.approx([it for it, _ in paths], abs=1e-2)
    assert (labels[0].tolist(), costs[0]) == (unpadded(nbest_labels[0, 0]), nbest_costs[0, 0])


def without_backoffs(lm, words, weight, bonuses):
    """The same model with an arc for each word from each state."""
    arcs = {(source, label): (target, it) for source, target, label, _, it in lm.arcs}

    def back_off(state, has):
        total = 0
        while not has(state):
            state, it = arcs[state, 0]
            total += it
        return state, total

    whole = Fst([])
    for state in dict.fromkeys(source for source, _ in arcs):
        for word in words:
            found, total = back_off(state, lambda it, word=word: (it, word) in arcs)
            target, it = arcs[found, word]
            whole.arcs.append((state, target, word, word, weight * (total + it) - bonuses[word]))
        found, total = back_off(state, lm.finals.__contains__)
        whole.finals[state] = weight * (total + lm.finals[found])
    return whole


@pytest.mark.parametrize("seed", range(8))
def test_ctc_and_a_model_equal_composing_them_first(fst, load, openfst, write, seed):
    rng = np.random.default_rng(seed)
    words, is_ctc, nbest = [1, 2, 3], seed % 2, 1 + seed // 4 * 3
    graph, lm = random_graph(rng, LABELS, words), random_backoff_model(rng, words)
    log_probs = random_scores(rng, 1, 5 if nbest > 1 else 20, 5)
    *_, labels, costs = fst.open_fst_decode(
        load(graph),
        log_probs,
        lm=load(lm),
        boosted_labels=[2, 0],
        boosts=[0.375, 99],
        lm_weight=0.5,
        word_bonus=0.25,
        ctc_blank=4 if is_ctc else -1,
        nbest=nbest,
        outputs=["nbest_labels", "nbest_costs"],
        **UNPRUNED,
    )
    whole_lm = without_backoffs(lm, words, 0.5, {1: 0.25, 2: 0.625, 3: 0.25})
    parts = [ctc_topology(LABELS, 5)] * is_ctc + [graph, whole_lm]
    paths = shortest_paths(openfst, write, trellis(log_probs[0]), *parts, count=nbest)
    assert list(map(unpadded, labels[0])) == [outputs_of(path) for _, path in paths]
    assert costs[0] == pytest.approx([it for it, _ in paths], abs=1e-2)


def test_threads_and_concurrent_first_calls_change_nothing(fst, load):
    rng = np.random.default_rng(0)
    graph = random_graph(rng, LABELS, [1, 2, 3], states=200, arcs=2000)
    lm, log_probs = random_backoff_model(rng, [1, 2, 3]), random_scores(rng, 16, 60, 4)
    options = {"beam": np.inf, "max_active": 50, "nbest": 2, "outputs": OPTIONAL}
    feed = ophost.input("log_probs", "float32", [None, None, 4])

    def session(threads):
        outputs = fst.open_fst_decode(load(graph), feed, lm=load(lm), **options)
        return ophost.Session({f"y{i}": it for i, it in enumerate(outputs)}, threads=threads)

    with session(1) as one, session(4) as four, ThreadPoolExecutor(3) as pool:
        expected = one.run({"log_probs": log_probs})
        assert expected["y2"].all()
        for got in pool.map(four.run, [{"log_probs": log_probs}] * 3):
            np.testing.assert_equal(got, expected)


# ---- Pruning ----

# Word k costs k - 1 in the first frame, but in the second only the last word is cheap.
GARDEN_PATHS = "".join(f"0 {k} 1 {k} {k - 1}\n{k} 9 1 0 {30 - 5 * k}\n" for k in range(1, 6)) + "9"


@pytest.mark.parametrize(
    ("limits", "word"),
    [
        ({}, 5),
        ({"beam": 2.5}, 3),
        ({"beam": 0}, 1),
        ({"max_active": 2}, 2),
        ({"max_active": 4, "beam": 1.5}, 2),
        ({"min_active": 20, "beam": 0.5}, 5),
    ],
)
def test_pruning_keeps_the_cheapest_tokens(fst, load, limits, word):
    labels, costs = fst.open_fst_decode(load(GARDEN_PATHS), scores([0], [0]), **limits)
    assert (labels.tolist(), costs.tolist()) == ([[word]], [word - 1 + 30 - 5 * word])


@pytest.mark.parametrize(
    ("limits", "word"), [({}, 20), ({"min_active": 0}, 2), ({"max_active": 20}, 2)]
)
def test_a_larger_graph_keeps_20_tokens_as_kaldi_does(fst, load, limits, word):
    arcs = [f"0 {k} 1 {k} {k}\n{k} 99 1 0 {90 - 2 * k}\n" for k in range(1, 31)]
    graph = load("".join(arcs) + "99")
    assert fst.open_fst_decode(graph, scores([0], [0]), beam=1.5, **limits)[0] == [[word]]


def test_tokens_that_all_tie_are_not_all_pruned(fst, load):
    graph = "".join(f"{a} {b} 1 1\n" for a in range(9) for b in range(9))
    labels, costs = fst.open_fst_decode(load(graph), np.zeros((1, 4, 1), np.float32), max_active=2)
    assert (labels.tolist(), costs.tolist()) == ([[1] * 4], [0])


# ---- Ends ----


def test_a_path_that_is_not_final_is_given_and_said_to_be_so(fst, load):
    graph = load("0 1 1 5 1\n0 2 1 6 2\n2 3 1 7 4\n3 8\n")
    log_probs = np.zeros((3, 3, 1), np.float32)
    labels, costs, reached_final = fst.open_fst_decode(
        graph, log_probs, [1, 2, 3], outputs=["reached_final"]
    )
    assert labels.tolist() == [[5, 0], [6, 7], [0, 0]]
    assert costs.tolist() == [1, 14, np.inf]
    assert reached_final.tolist() == [False, True, False]


def test_missing_hypotheses_are_empty_and_cost_infinity(fst, load):
    graph = load("0 1 1 5 1\n0 2 1 5 2\n0 1 1 6 3\n1\n2\n")
    *_, labels, costs = fst.open_fst_decode(
        graph, scores([0]), nbest=3, outputs=["nbest_labels", "nbest_costs"]
    )
    assert (labels.tolist(), costs.tolist()) == ([[[5], [6], [0]]], [[1, 3, np.inf]])


def test_empty_batches_and_graphs(fst, load, openfst, tmp_path):
    outputs = fst.open_fst_decode(load("0\n"), np.zeros((0, 3, 2), np.float32), outputs=OPTIONAL)
    assert [it.shape for it in outputs] == [(0, 0), (0,), (0,), (0, 0), (0, 0), (0, 1, 0), (0, 1)]
    (tmp_path / "empty.fst").write_bytes(openfst("fstcompile"))
    empty = fst.open_fst_load(filename=str(tmp_path / "empty.fst"))
    assert fst.open_fst_decode(empty, scores([0]))[1].tolist() == [np.inf]


def test_a_score_of_minus_infinity_is_impossible_at_any_scale(fst, load):
    graph = load("0 0 1 1\n0 0 2 2 5\n0\n")
    for scale in (0, 1):
        labels, _ = fst.open_fst_decode(graph, scores([-np.inf, 0]), acoustic_scale=scale)
        assert labels.tolist() == [[2]]


# ---- Cycles of epsilons ----


@pytest.mark.parametrize("nbest", [1, 3])
@pytest.mark.parametrize("length", [1, 2, 7, 3000])
def test_a_negative_cycle_is_an_error(fst, load, length, nbest):
    cycle = "".join(
        f"{1 + i} {1 + (i + 1) % length} 0 4 {-0.001 * (i == 0)}\n" for i in range(length)
    )
    graph = load(f"0 1 1 1\n{cycle}1\n")
    message = refusal(fst.open_fst_decode, graph, scores([0]), nbest=nbest, outputs=OPTIONAL)
    assert "cycle of input epsilons with a negative cost" in message


def test_pruning_hides_no_negative_cycle(fst, load):
    graph = load("0 1 1 1\n1 2 0 0 100\n2 1 0 0 -101\n1\n")
    for _ in range(2):
        assert "negative cost" in refusal(fst.open_fst_decode, graph, scores([0]))


def test_a_long_chain_of_negative_epsilons_is_checked_in_one_pass(fst, write):
    chain = "".join(f"{state} {state - 1} 0 0 -1\n" for state in range(200_000, 0, -1))
    graph = fst.open_fst_load(filename=write(chain + "0 0 1 7\n0\n"), keep_state_numbering=1)
    assert [it.item() for it in fst.open_fst_decode(graph, scores([0]))] == [7, -200_000]


def test_a_cycle_that_is_negative_only_by_rounding_is_none(fst, load):
    assert sum(map(float, np.float32([0.1, 0.2, -0.3]))) < 0
    graph = load("0 1 0 0 0.1\n1 2 0 0 0.2\n2 0 0 7 -0.3\n0\n")
    *_, labels, costs = fst.open_fst_decode(
        graph, np.zeros((1, 0, 1), np.float32), nbest=3, outputs=["nbest_labels", "nbest_costs"]
    )
    assert (labels.tolist(), costs.tolist()) == ([[[0, 0], [7, 0], [7, 7]]], [[0, 0, 0]])


def test_rounding_a_vast_cost_makes_no_cycle_negative(fst, load):
    graph = load("0 0 1 1\n0 1 0 0 0.1\n1 2 0 0 0.2\n2 0 0 0 -0.3\n0\n")
    assert fst.open_fst_decode(graph, np.full((1, 300, 1), -1e9, np.float32))[1] == np.float32(3e11)


def test_a_bonus_can_make_a_cycle_negative(fst, load):
    graph = load("0 0 0 4 1\n0 0 1 0\n0\n")
    assert fst.open_fst_decode(graph, scores([0]), word_bonus=0.5)[1] == 0
    assert "its words' costs" in refusal(fst.open_fst_decode, graph, scores([0]), word_bonus=2)


# ---- Words ----

# A prefix tree over the labels 2 to 4, whose words are AB, AC and B.
TREE = "0 1 2 <eps>\n1 0 3 AB\n1 0 4 AC\n0 0 3 B\n0\n"


@pytest.fixture
def tree(load):
    return load(TREE, osymbols=["AB", "AC", "B"])


def spelt(text, doubt=20):
    """Scores for the columns _, a, b and c."""
    return scores(*[[0 if it == letter else -doubt for it in "_abc"] for letter in text])


def unigrams(load, **costs):
    names = [f"<{name}>" if name.lower() == "unk" else name for name in costs]
    text = "".join(
        f"0 0 {it} {it} {cost}\n" for it, cost in zip(names, costs.values(), strict=True)
    )
    return load(text + "0\n", isymbols=names, osymbols=names)


def test_ctc_words_have_their_first_and_last_frames(fst, tree):
    labels, _, frames, start_frames = fst.open_fst_decode(
        tree, spelt("__aa_bb_b__ac"), ctc_blank=0, outputs=["frames", "start_frames"]
    )
    assert labels.tolist() == [[1, 3, 2]]
    assert (start_frames.tolist(), frames.tolist()) == ([[2, 8, 11]], [[5, 8, 12]])


def test_words_are_matched_by_name_and_unknown_ones_cost_what_is_said(fst, load, tree):
    def decode(lm, **attributes):
        labels, costs = fst.open_fst_decode(tree, spelt("ac", 9), lm=lm, ctc_blank=0, **attributes)
        return labels[0].tolist(), costs[0]

    assert decode(unigrams(load, B=1, AC=2, AB=3)) == ([2], 2)
    assert decode(unigrams(load, B=1, AB=3)) == ([1], 12)
    assert decode(unigrams(load, B=1, AB=3, unk=4)) == ([2], 4)
    assert decode(unigrams(load, B=1, AB=3, UNK=4)) == ([2], 4)
    assert decode(unigrams(load, B=1, AB=3, unk=4), unknown_cost=3, lm_weight=2) == ([2], 6)


def test_a_vast_unknown_cost_leaves_the_cost_of_an_unfinished_word(fst, load, tree):
    options = {"lm": unigrams(load, B=1), "unknown_cost": 1e30, **UNPRUNED}
    assert fst.open_fst_decode(tree, scores([-np.inf, -3, -np.inf, -np.inf]), **options)[1] == 3


def test_words_are_matched_by_label_if_one_side_has_no_names(fst, load, tree):
    for graph, lm in [(tree, load("0 0 3 3 2\n0\n")), (load("0 0 3 1\n0\n"), unigrams(load, B=2))]:
        assert fst.open_fst_decode(graph, spelt("b"), lm=lm)[1] == 2


def test_each_call_has_its_own_boosts_and_a_large_one_prunes_no_other_word(fst, load, tree):
    lm = unigrams(load, B=1, AB=2, AC=30)

    def decode(text, boost):
        boosts = {"boosted_labels": [2], "boosts": [boost]}
        labels, costs = fst.open_fst_decode(tree, spelt(text, 12), lm=lm, ctc_blank=0, **boosts)
        return labels[0].tolist(), costs[0]

    for boost in [*range(20, 26)] * 2:
        assert decode("ac", boost) == ([2], 30 - boost)
    assert decode("ac", 10) == ([1], 14)
    boosted = {"boosted_labels": [2], "boosts": [100]}
    assert fst.open_fst_decode(tree, spelt("b_"), lm=lm, ctc_blank=0, **boosted)[0] == [[3]]


@pytest.mark.parametrize("bonus", [{"word_bonus": 60}, {"boosted_labels": [3], "boosts": [60]}])
def test_a_bonus_that_is_wider_than_the_beam_does_not_prune_its_own_word(fst, tree, bonus):
    labels, costs = fst.open_fst_decode(tree, spelt("_b_"), ctc_blank=0, **bonus)
    assert (labels.tolist(), costs.tolist()) == ([[3]], [-60])


def test_a_word_that_the_model_makes_dear_is_pruned_before_it_can_crowd_out_others(fst, load):
    graph = load(
        "0 1 1 <eps>\n1 0 1 RARE\n0 2 2 <eps>\n2 0 1 USUAL\n0\n", osymbols=["RARE", "USUAL"]
    )
    lm = unigrams(load, RARE=10, USUAL=1)
    labels, costs = fst.open_fst_decode(graph, scores([0, -1], [0, -9]), lm=lm, max_active=1)
    assert (labels.tolist(), costs.tolist()) == ([[2]], [2])


# ---- Refusals ----


@pytest.mark.parametrize(
    ("graph", "arguments", "message"),
    [
        ("0 0 1 1\n5 5 3 1\n", {}, "input label 3, which no column scores"),
        ("0 0 1 1\n", {"label_offset": 2}, "input label 1, which no column scores"),
        ("0 0 1 1 -inf\n", {}, "state 0 of the graph has a weight of NaN or -infinity"),
        ("0\n", {"lengths": [2]}, "lengths[0] is 2; it must be from 0 to 1"),
        ("0\n", {"lengths": [-1]}, "lengths[0] is -1"),
        ("0\n", {"log_probs": scores([0, np.nan])}, "log_probs[0, 0, 1] is nan"),
        ("0\n", {"log_probs": scores([np.inf, 0])}, "log_probs[0, 0, 0] is inf"),
        ("0\n", {"ctc_blank": 2}, '"ctc_blank" is 2, but "log_probs" has only 2 columns'),
        ("0 0 1 0\n0 0 2 2\n", {"ctc_blank": 0}, 'leave "ctc_blank" out if the graph has a T'),
        ("0\n", {"beam": np.nan}, '"beam" is nan'),
        ("0\n", {"max_active": 0}, '"max_active" is 0'),
        ("0\n", {"max_active": 3, "min_active": 4}, '"min_active" is 4'),
        ("0\n", {"nbest": 257}, '"nbest" is 257; it must be from 1 to 256'),
        ("0\n", {"boosts": [1]}, 'both "boosted_labels" and "boosts"'),
        ("0 0 1 1\n", {"boosted_labels": [-1], "boosts": [1]}, "no arc of the graph outputs"),
        ("0 0 1 1\n", {"boosted_labels": [1], "boosts": [np.inf]}, "boosts[0] is inf"),
        ("0 0 1 1\n", {"lm": "0 0 1 1\n0 0 1 1\n"}, "two arcs for one label"),
        ("0 0 1 1\n", {"lm": "0 1 9 0\n1 1 1 1\n"}, 'set "backoff_label"'),
        ("0 0 1 1\n", {"lm": "0 1 0 0\n", "backoff_label": 9}, '"backoff_label" must be 0'),
        ("0 0 1 1\n", {"lm": "0 1 0 0\n1 0 0 0\n"}, "lead into a cycle"),
        ("0 0 1 1\n0\n", {"lm": "0 1 1 1\n1 2 0 0\n2 1 0 0\n"}, "from state 1 lead into a cycle"),
    ],
)
def test_bad_arguments_are_named(fst, load, graph, arguments, message):
    arguments = {"log_probs": scores([0, 0]), **arguments}
    if "lm" in arguments:
        arguments["lm"] = load(arguments["lm"])
    assert message in refusal(fst.open_fst_decode, load(graph), **arguments)


def test_a_model_that_cannot_score_the_graphs_words_is_refused(fst, load, tree):
    def refused(graph, lm, **inputs):
        return refusal(fst.open_fst_decode, graph, spelt("b"), lm=lm, **inputs)

    arpa = load("\\data\\\nngram 1=3\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 B\n\\end\\\n")
    lexicon, nameless = load("B b\n", isymbols="_abc"), load("0 0 3 3\n0\n")
    assert '"osymbols"' in refused(nameless, arpa)
    assert '"isymbols"' in refused(lexicon, nameless)
    assert 'none of the graph\'s words, such as "B"' in refused(tree, unigrams(load, b=1))
    boosts = {"boosted_labels": [1], "boosts": [5]}
    assert 'set "unknown_cost"' in refused(tree, unigrams(load, B=1), **boosts)


def test_only_a_search_makes_the_fst_larger(host, fst, load):
    graph = load("".join(f"{state} {state + 1} 1 1\n" for state in range(10_000)))

    def size():
        return max(entry.bytes for entry in host.ledger())

    loaded = size()
    fst.open_fst_transition(graph, [0], [1])
    assert size() == loaded
    for _ in range(2):
        fst.open_fst_decode(graph, scores([0]))
        assert size() - loaded == pytest.approx(10_000 * (16 + 8), rel=0.01)
