"""Decoding a real acoustic model's output, against kaldi-decoder."""

import subprocess
import sys

import numpy as np
import pytest

from .graphs import unpadded

pytestmark = [pytest.mark.full, pytest.mark.parametrize("isolation", ["in process"], indirect=True)]


@pytest.fixture(scope="module")
def speech(data_dir):
    return data_dir / "speech"


@pytest.fixture(scope="module")
def batch(speech):
    """All the utterances, padded, and their lengths."""
    with np.load(speech / "logp.npz") as arrays:
        utterances = list(arrays.values())
    longest = max(map(len, utterances))
    padded = [np.pad(it, [(0, longest - len(it)), (0, 0)]) for it in utterances]
    return np.stack(padded), np.array(list(map(len, utterances)))


@pytest.fixture(scope="module")
def folder(speech, openfst, tmp_path_factory):
    """Has TLG.fst, G.fst and words.txt."""
    folder = tmp_path_factory.mktemp("tlg")
    subprocess.run([sys.executable, speech / "make_graph.py", speech, folder], check=True)
    return folder


@pytest.fixture(scope="module")
def tlg(fst, folder):
    return fst.open_fst_load(filename=str(folder / "TLG.fst"), osymbols=str(folder / "words.txt"))


@pytest.mark.parametrize(
    "limits",
    [
        {"beam": 16, "max_active": 1000},
        {"beam": 16, "max_active": 7000},
        {"beam": 20, "max_active": 3000},
        {"beam": 8, "max_active": 200},
        {"beam": 2},
    ],
    ids=str,
)
def test_a_tlg_gives_kaldi_decoders_words(fst, tlg, folder, batch, limits):
    import kaldi_decoder
    import kaldifst

    graph = kaldifst.StdConstFst.read(str(folder / "TLG.fst"))
    peer = kaldi_decoder.FasterDecoder(graph, kaldi_decoder.FasterDecoderOptions(**limits))
    labels, _ = fst.open_fst_decode(tlg, *batch, **limits)
    for row, log_probs, length in zip(labels, *batch, strict=True):
        peer.decode(kaldi_decoder.DecodableCtc(log_probs[:length]))
        assert unpadded(row) == kaldifst.get_linear_symbol_sequence(peer.get_best_path()[1])[2]


def test_a_lexicon_and_an_arpa_file_give_the_words_of_their_tlg(fst, tlg, speech, folder, batch):
    lexicon = fst.open_fst_load(
        filename=str(speech / "lexicon.txt"), isymbols=str(speech / "tokens.txt")
    )
    lm = fst.open_fst_load(filename=str(speech / "lm.arpa.gz"))

    def decode(graph, **arguments):
        labels, costs = fst.open_fst_decode(graph, *batch, max_active=2000, **arguments)
        names = fst.open_fst_labels_to_symbols(graph, labels)
        return [" ".join(row[label > 0]) for row, label in zip(names, labels, strict=True)], costs

    (words, costs), (expected, least_costs) = decode(lexicon, lm=lm, ctc_blank=0), decode(tlg)
    assert words == expected
    # A TLG may back off even where the model has the n-gram, if that is cheaper.
    assert min(costs - least_costs) > -0.01 and np.median(costs - least_costs) < 0.01

    names = str(folder / "words.txt")
    kaldis = fst.open_fst_load(filename=str(folder / "G.fst"), isymbols=names)
    backoff_label = int(fst.open_fst_symbols_to_labels(kaldis, "#0"))
    same = decode(lexicon, lm=kaldis, backoff_label=backoff_label, ctc_blank=0)
    assert same == (words, pytest.approx(costs, abs=0.01))
