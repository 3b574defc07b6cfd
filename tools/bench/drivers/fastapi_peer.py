"""The peer of `ophost serve`: FastAPI on ONNX Runtime, with the FST plugin through the bridge.

It is FastAPI in a quick form: no validation by Pydantic, and no hop to a thread. PEER_MODEL names
the model.
"""

import importlib
import os

import numpy as np
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

DTYPES = {"INT32": "int32", "INT64": "int64", "FP32": "float32"}
DATATYPES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}

onnxruntime = importlib.import_module("onnxruntime")
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
importlib.import_module("ophost.onnxruntime").register(options, "fst")
session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
names = [output.name for output in session.get_outputs()]
app = FastAPI()


@app.post("/v2/models/{model}/infer")
async def infer(model: str, request: Request) -> JSONResponse:
    feeds = {
        tensor["name"]: np.array(tensor["data"], DTYPES[tensor["datatype"]]).reshape(
            tensor["shape"]
        )
        for tensor in (await request.json())["inputs"]
    }
    outputs = [
        {
            "name": name,
            "datatype": DATATYPES[array.dtype],
            "shape": array.shape,
            "data": array.ravel().tolist(),
        }
        for name, array in zip(names, session.run(names, feeds), strict=True)
    ]
    return JSONResponse({"model_name": model, "model_version": "1", "outputs": outputs})
