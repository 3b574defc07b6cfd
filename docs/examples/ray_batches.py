"""Steps an FST over a Ray dataset. Usage: ray_batches.py MODEL"""

import sys

import ophost
import ray.data
from ophost.ray import Predictor

steps = ray.data.from_items([{"states": 2, "phone": "T"}, {"states": 2, "phone": "B"}])
steps = steps.map_batches(lambda batch: {**batch, "states": batch["states"].astype("int32")})

session = ophost.Session(sys.argv[1], threads=1)
results = steps.map_batches(Predictor(session, columns={"phones": "phone"}))
print(sorted(row["words"] for row in results.take_all()))
