"""The image plugin against scikit-image, on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Row, Side, Workspace, close, require_module, timed


def equalize(workspace: Workspace, photograph: str, size: int, dtype: str) -> tuple[Side, Side]:
    ophost = require_module("ophost")
    peer = require_module("skimage.exposure").equalize_adapthist
    original = getattr(require_module("skimage.data"), photograph)()
    resized = require_module("skimage.transform").resize(original, (size, size))
    image = np.ascontiguousarray(resized * 255 if dtype == "uint8" else resized, dtype)

    op = ophost.load_op_library("image").equalize_adapt_hist
    result = op(ophost.input("image", dtype, image.shape))
    session = workspace.cleanup.enter_context(ophost.Session({"result": result}, threads=1))
    return timed(lambda: session.run({"image": image})["result"]), timed(lambda: peer(image))


def rows(workspace: Workspace) -> Iterator[Row]:
    for name, photograph, size, dtype, target in [
        ("float32 224x224x3", "astronaut", 224, "float32", 80),
        ("uint8 224x224x3", "astronaut", 224, "uint8", None),
        ("uint8 512x512 grey", "camera", 512, "uint8", None),
    ]:
        yield Row(
            f"EqualizeAdaptHist, {name}",
            peer="scikit-image",
            target=target,
            sides=partial(equalize, workspace, photograph, size, dtype),
            same=close(1e-5),
        )
