"""The nodes that gradients add count against the limit, so a short file cannot fill the memory."""

import pytest

LENGTH = 1100


@pytest.mark.full
def test_a_thousand_gradients_of_a_thousand_nodes_are_refused(cli, tmp_path):
    chain = (f"v{i + 1} = Tanh(v{i})" for i in range(LENGTH))
    gradients = (
        f'd{i} = ai.onnx.preview.training.Gradient<xs = ["v0"], y = "v{LENGTH}">(v0)'
        for i in range(LENGTH)
    )
    model = tmp_path / "m.onnxtxt"
    model.write_text("\n".join(["g (float v0) => (float d0) {", *chain, *gradients, "}"]))
    assert "past the limit of 1000000 nodes" in cli("inspect", model, status=1).stderr
