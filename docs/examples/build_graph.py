"""Builds a graph, runs it, and saves it as affine.onnx."""

import ophost

std = ophost.load_op_library("std")
x = ophost.input("x", "float32", ["N", 2])
weights = ophost.Parameter([[1, 0], [0, -1]], "float32")
y = std.relu(x @ weights + 1)
print(y.type)  # float32[N, 2]

graph = ophost.Graph({"y": y})
with ophost.Session(graph) as session:
    print(session.run({"x": [[3, 4]]})["y"])  # [[4. 0.]]
graph.save("affine.onnx")
