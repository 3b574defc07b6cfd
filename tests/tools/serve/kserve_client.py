"""Asks the server at the URL in its argument, with KServe's client, and prints what it learnt."""

import asyncio
import json
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput


async def infer(client, url, model, feeds, binary, outputs):
    inputs = []
    for name, (datatype, array) in feeds.items():
        inputs.append(InferInput(name, list(array.shape), datatype))
        inputs[-1].set_data_from_numpy(array, binary_data=binary)
    wanted = [RequestedOutput(name, {"binary_data": binary}) for name in outputs]
    request = InferRequest(model, inputs, request_id="7", request_outputs=wanted)
    response = await client.infer(url, request, model)
    assert (response.id, response.model_name) == ("7", model)
    return {output.name: output.as_numpy().tolist() for output in response.outputs}


async def ask(url):
    feeds = {
        "states": ("INT32", np.array([2, 2], "int32")),
        "phones": ("BYTES", np.array([b"T", b"B"], object)),
    }
    config = RESTConfig(httpx.AsyncHTTPTransport(), protocol="v2")  # a transport takes no proxy
    async with InferenceRESTClient(config) as client:
        found = {
            "live": await client.is_server_live(url),
            "ready": await client.is_server_ready(url),
            "models": [await client.is_model_ready(url, name) for name in ("lexicon", "other")],
            "json": await infer(client, url, "lexicon", feeds, False, ["words", "costs"]),
            "binary": await infer(client, url, "lexicon", feeds, True, ["words", "costs"]),
        }
        try:
            await infer(client, url, "fail", {}, False, [])
        except httpx.HTTPStatusError as error:
            found["error"] = str(error)
    return found


print(json.dumps(asyncio.run(ask(sys.argv[1])), default=bytes.decode))
