"""Runs plugins' ops in TensorFlow. Run it in a folder that has halve.so and walk.txt."""

import ophost.tensorflow
import tensorflow as tf

ops = ophost.tensorflow.load_op_library("halve.so")
x = tf.Variable([1.0, 2.0])
with tf.GradientTape() as tape:
    y = ops.halve(x)
print(tape.gradient(y, x).numpy())  # [0.5 0.5]

fst = ophost.tensorflow.load_op_library("fst")


@tf.function
def step(states, inputs):
    handle = fst.open_fst_load(filename="walk.txt")
    return fst.open_fst_transition(handle=handle, states=states, inputs=inputs)


new_states, scores = step(tf.constant([0]), tf.constant([7]))
print(new_states.numpy(), scores.numpy())  # [1] [1.5]
