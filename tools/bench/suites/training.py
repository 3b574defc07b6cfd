"""Training a model with a custom op in it, against PyTorch's eager step, on one thread."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from halving import HALVE
from harness import Row, Side, Workspace, added_bytes, close, require_module, timed, weighed

BATCH, STEPS, WIDTH, RATE = 32, 50, 100, 0.1


def our_trainer(language: str, device: str | None = None) -> tuple[Any, list[Any]]:
    ophost = require_module("ophost")
    layers, host = ophost.layers, ophost.Host(threads=1)
    if language == "C":
        halve = host.load_op_library(ophost.compile(HALVE).path).halve
    elif language == "ONNX":
        halve = partial(host.load_op_library("std").mul, np.float32(0.5))
    else:
        signature = "Halve(x: float32[*S]) -> (y: float32[*S])"
        halve = ophost.op(signature, backward=lambda y_grad: y_grad / 2, host=host)(lambda x: x / 2)
    f = halve(ophost.placeholder())
    dense, cell = (kind(WIDTH, WIDTH, seed=0, host=host) for kind in (layers.Dense, layers.LSTM))
    model = layers.Sequential([dense, f, layers.Recurrence(f >> cell)])
    if device:
        model.to_device(device)
    return layers.Trainer(model, layers.squared_error, learning_rate=RATE), model.parameters()


def make_batch(steps: int) -> list[Any]:
    random = np.random.default_rng(0)
    return [random.standard_normal((BATCH, steps, WIDTH), np.float32) for _ in ("x", "target")]


def step(language: str, is_ragged: bool, device: str | None = None) -> tuple[Side, Side]:
    """On a device, each side uploads the batch and downloads the loss in each step."""
    torch = require_module("torch")
    torch.set_num_threads(1)
    trainer, parameters = our_trainer(language, device)
    dense, lstm = torch.nn.Linear(WIDTH, WIDTH), torch.nn.LSTM(WIDTH, WIDTH, batch_first=True)
    peers = [*dense.parameters(), *lstm.parameters()]
    weight, bias, w, r, b = map(np.asarray, parameters)
    gates = np.arange(4 * WIDTH).reshape(4, WIDTH)[[0, 2, 3, 1]].ravel()  # in PyTorch's order
    values = [weight.T, bias, w[0, gates], r[0, gates], b[0, gates], b[0, 4 * WIDTH + gates]]
    for parameter, value in zip(peers, values, strict=True):
        parameter.data = torch.tensor(value).contiguous()
    dense.to(device), lstm.to(device)
    optimizer = torch.optim.SGD(peers, RATE)

    batch = make_batch(STEPS)
    on_host = [*map(torch.from_numpy, batch)]
    lengths = np.linspace(STEPS, STEPS // 2, BATCH).astype(int)
    if is_ragged:
        batch = [[row[:n] for row, n in zip(each, lengths, strict=True)] for each in batch]
    pack = partial(torch.nn.utils.rnn.pack_padded_sequence, lengths=lengths, batch_first=True)

    def peer_step() -> float:
        x, target = (each.to(device) for each in on_host) if device else on_host
        optimizer.zero_grad()
        if is_ragged:
            packed = pack(x)
            y = lstm(packed._replace(data=dense(packed.data) / 2 / 2))[0].data
        else:
            y = lstm(dense(x) / 2 / 2)[0]
        loss = torch.nn.functional.mse_loss(y, pack(target).data if is_ragged else target)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    def side(work: Any) -> Side:
        """The later losses show that both sides took the same steps."""
        return Side(lambda: [work() for _ in range(3)], timed(work).measure)

    return side(lambda: trainer.step(*batch)), side(peer_step)


def weigh_steps(steps: int) -> tuple[float, int]:
    """The result is the loss of the small first step, which is all that two lengths share."""
    trainer, batch = our_trainer("C")[0], make_batch(steps)
    loss = trainer.step(*make_batch(2))
    return loss, added_bytes(lambda: [trainer.step(*batch) for _ in range(2)])[1]


def memory() -> tuple[Side, Side]:
    require_module("ophost")
    return weighed(weigh_steps, 1000, items=1000), weighed(weigh_steps, 100, items=100)


def rows(workspace: Workspace) -> Iterator[Row]:
    for name, language, is_ragged, target in [
        (f"{STEPS} steps, halve in C", "C", False, 1),
        (f"{STEPS} steps, halve in Python", "Python", False, 1),
        (f"{STEPS // 2} to {STEPS} steps, halve in C", "C", True, None),
    ]:
        yield Row(
            f"Training step, batch {BATCH}, {name}",
            peer="PyTorch",
            target=target,
            sides=partial(step, language, is_ragged),
            same=close(1e-5),
        )
    yield Row(
        "Training memory for each time step, at 1,000 steps",
        peer="ours at 100 steps",
        target=1 / 1.2,
        sides=memory,
        unit="B",
        rounds=3,
    )
