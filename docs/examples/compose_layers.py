"""Puts a custom op in a model, trains it and saves it. Run it from the root of the checkout."""

import numpy as np
import ophost
from ophost.layers import LSTM, Dense, Recurrence, Sequential, Trainer, squared_error

halve = ophost.compile("sdk/examples/halve.c").halve

f = halve(ophost.placeholder())
model = Sequential([Dense(100), f, Recurrence(f >> LSTM(100))])

x = [np.ones((length, 8), "float32") for length in (5, 2)]
print([y.shape for y in model(x)])  # [(5, 100), (2, 100)]

targets = [np.full((len(each), 100), 0.5, "float32") for each in x]
trainer = Trainer(model, squared_error, learning_rate=5)
losses = [trainer.step(x, targets) for _ in range(20)]
print(losses[-1] < losses[0] / 4)  # True

model.save("m.onnx")
print(ophost.Session("m.onnx").inputs)  # {'x': float32[batch, time, 8], 'lengths': int64[?]}
