"""Real models, against ONNX Runtime."""

import importlib

import numpy as np
import onnxruntime
import ophost
import pytest

pytestmark = pytest.mark.full


@pytest.fixture
def networks(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "tools" / "bench")
    return importlib.import_module("networks")


def assert_agreement(path, all_feeds, peer_path=None, **options):
    peer = onnxruntime.InferenceSession(peer_path or path)
    names = [output.name for output in peer.get_outputs()]
    with ophost.Session(path, threads=2, **options) as session:
        for feeds in all_feeds:
            ours = session.run(feeds)
            for name, theirs in zip(names, peer.run(None, feeds), strict=True):
                np.testing.assert_allclose(ours[name], theirs, rtol=0, atol=1e-4, strict=True)


def test_minilm_at_several_batch_sizes_and_lengths(networks):
    sizes = [(1, 1), (1, 7), (3, 33), (8, 128), (1, 512), (2, 5)]
    assert_agreement(networks.minilm(), [networks.minilm_feeds(*size) for size in sizes])


def test_resnet18_as_pytorch_exports_it(networks):
    assert_agreement(networks.resnet18(), [networks.resnet18_feeds(batch) for batch in (1, 3)])


def test_linear_lstm_linear(networks):
    sizes = [(1, 1), (32, 1), (1, 32), (9, 32)]
    assert_agreement(networks.lstm(), [networks.lstm_feeds(*size) for size in sizes])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_a_pytorch_decoder_that_upsamples(tmp_path):
    import torch
    from torch import nn

    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.ELU()),
        *(nn.ConvTranspose2d(8, 8, 3, 2, 1, 1), nn.InstanceNorm2d(8, affine=True), nn.PReLU(8)),
        *(nn.Upsample(scale_factor=2), nn.PixelShuffle(2), nn.Upsample((31, 50), mode="bicubic")),
    )
    path, images = tmp_path / "decoder.onnx", torch.randn(3, 3, 6, 9)
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}, "dynamo": False}
    torch.onnx.export(network.eval(), (images[:2],), path, **options)
    assert_agreement(path, [{"x": images.numpy()}])


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
def test_a_pytorch_model_runs_around_a_custom_node(halve_so, tmp_path):
    """ONNX Runtime gets the same model with a division where the custom node is."""
    import onnx
    import torch

    def halve_node(x):
        return torch.onnx.ops.symbolic(
            "example::Halve", [x], dtype=x.dtype, shape=x.shape, version=1
        )

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            nn = torch.nn
            self.before = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2))
            self.after = nn.Sequential(
                nn.Flatten(), nn.Linear(16 * 7 * 7, 32), nn.LayerNorm(32), nn.GELU(), nn.Softmax(1)
            )
            self.halve = halve_node

        def forward(self, image):
            return self.after(self.halve(self.before(image)))

    torch.manual_seed(0)
    network, image = Network().eval(), torch.randn(4, 3, 16, 16)
    custom, plain = tmp_path / "custom.onnx", tmp_path / "plain.onnx"
    torch.onnx.export(network, (image,), custom, output_names=["y"], verbose=False)
    network.halve = lambda x: x / 2
    torch.onnx.export(network, (image,), plain, output_names=["y"], verbose=False)

    assert [node.op_type for node in onnx.load(custom).graph.node if node.domain] == ["Halve"]
    assert_agreement(custom, [{"image": image.numpy()}], plain, plugins=[halve_so])
