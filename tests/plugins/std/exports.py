"""Small models with random weights, as PyTorch exports them. They are kept in the cache folder."""

import warnings

import numpy as np

WORDS = 200
SMALL = {
    "vocab_size": WORDS,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "attn_implementation": "sdpa",
}
SCENE = (3, 320, 320)


def tokens(batch, length):
    """Each sentence after the first is padded a little more."""
    ids = np.random.default_rng(0).integers(1, WORDS, (batch, length))
    mask = np.arange(length) < np.maximum(length - 2 * np.arange(batch), 1)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype("int64")}


def scene():
    return np.random.default_rng(0).random(SCENE, "float32")


def export_transformer(build, path):
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = build()

        def forward(self, input_ids, attention_mask):
            return self.network(input_ids=input_ids, attention_mask=attention_mask)[0]

    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            FirstOutput().eval(),
            tuple(map(torch.from_numpy, tokens(2, 7).values())),
            path,
            opset_version=23,
            dynamic_shapes=[{0: "batch", 1: "length"}] * 2,
            external_data=False,
            verbose=False,
        )


def llama(path):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(**SMALL, num_key_value_heads=2, use_cache=False)
    export_transformer(lambda: LlamaForCausalLM(config), path)


def bert(path):
    from transformers import BertConfig, BertModel

    export_transformer(lambda: BertModel(BertConfig(**SMALL)), path)


def export_detector(name, path, **options):
    """Normalizations take their statistics from random images, or else all scores would tie."""
    import torch
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=4, **options)
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum, module.eps = 1, 0.1
            module.train()
        else:
            module.training = False
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        network(torch.rand(2, *SCENE))
        torch.onnx.export(
            network.eval(),
            ([torch.from_numpy(scene())],),
            path,
            input_names=["image"],
            output_names=list(network([torch.rand(SCENE)])[0]),
            opset_version=17,
            dynamo=False,
        )


def ssdlite(path):
    export_detector("ssdlite320_mobilenet_v3_large", path)


def faster_rcnn(path):
    export_detector("fasterrcnn_mobilenet_v3_large_320_fpn", path)
