"""Equalises a batch of photographs: first with a Python function as the op, then natively.

Usage: python equalize.py [PICTURE.png]
"""

import sys

import numpy as np
import ophost
from numpy.typing import NDArray
from PIL import Image, ImageOps
from skimage import data, exposure

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")  # these come with scikit-image
SHAPE = (224, 224, 3)


def load_photograph(name: str) -> NDArray[np.uint8]:
    photograph = Image.fromarray(getattr(data, name)())
    return np.asarray(ImageOps.fit(photograph, SHAPE[:2]))


def equalize(image: NDArray[np.uint8]) -> NDArray[np.float64]:
    return np.asarray(exposure.equalize_adapthist(image))


def equalize_as_float32(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    return equalize(image).astype(np.float32)


def run(result: ophost.Symbol, batch: NDArray[np.uint8]) -> NDArray[np.floating]:
    with ophost.Session({"result": result}) as session:
        return np.asarray(session.run({"images": batch})["result"])


def main(picture: str = "before-and-after.png") -> None:
    batch = np.stack([load_photograph(name) for name in PHOTOGRAPHS])
    images = ophost.input("images", "uint8", ("N", *SHAPE))

    print("1. The function returns float64, but float32 was declared:")
    wrong = ophost.map_fn(lambda image: ophost.py_func(equalize, [image], "float32", SHAPE), images)
    try:
        run(wrong, batch)
    except ophost.Error as error:
        print(error)

    fixed = ophost.map_fn(
        lambda image: ophost.py_func(equalize_as_float32, [image], "float32", SHAPE), images
    )
    from_python = run(fixed, batch)
    print(f"2. With .astype(np.float32) it runs, and gives {fixed.type}.")

    native = ophost.map_fn(ophost.load_op_library("image").equalize_adapt_hist, images)
    equalized = run(native, batch)
    difference = np.abs(equalized - from_python).max()
    print(f"3. The native op gives {native.type}, and differs by at most {difference:.1e}.")

    after = (equalized * 255).round().astype(np.uint8)
    Image.fromarray(np.vstack([np.hstack(list(batch)), np.hstack(list(after))])).save(picture)
    print(f"4. Wrote {picture}: before above, after below.")

    lost = np.mean(batch // 255 == 0)
    print(
        f"Warning: scale with img / 255. Here img // 255 would turn {lost:.1%} of all values to 0."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
