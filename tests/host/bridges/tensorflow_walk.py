"""Walks an FST in each of TensorFlow's modes, and prints what came of each as JSON.

Usage: tensorflow_walk.py PLUGIN FST FOLDER_TO_SAVE [FOLDER_TO_LOAD]
"""

import gc
import json
import sys

import ophost.tensorflow
import tensorflow as tf

plugin, filename, to_save, *to_load = sys.argv[1:]
fst = ophost.tensorflow.load_op_library(plugin)


def step(handle):
    return fst.open_fst_transition(handle=handle, states=[0], inputs=[0]), fst.open_fst_transition(
        handle=handle, states=[0], inputs=[7]
    )


def walk():
    return step(fst.open_fst_load(filename=filename))


def plain(results):
    return [float(result[0]) for result in tf.nest.flatten(results)]


def refusal(function):
    try:
        function()
    except tf.errors.InvalidArgumentError as error:
        return error.message
    return ""


def live():
    gc.collect()
    return len(ophost.tensorflow.ledger())


def in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        handle = fst.open_fst_load(filename=filename)
        fed = tf.compat.v1.placeholder(tf.int64, [])
        results, fetched = session.run([step(handle), handle])
        report = {"session": plain(results), "fed": plain(session.run(step(fed), {fed: fetched}))}
        report["live while open"] = live()
    return {**report, "live after close": live(), "stale": refusal(lambda: step(fetched))}


def save():
    handle, module = fst.open_fst_load(filename=filename), tf.Module()
    number = int(handle)
    module.walk = tf.function(walk, input_signature=[])
    module.with_captured_id = tf.function(lambda: step(handle), input_signature=[])
    module.with_number = tf.function(lambda: step(number), input_signature=[])
    tf.saved_model.save(module, to_save)
    return {"function": plain(module.walk()), "captured": plain(module.with_captured_id())}


def load(folder):
    module = tf.saved_model.load(folder)
    report = {"saved": plain(module.walk()), "carried": plain(module.with_captured_id())}
    return {**report, "foreign": refusal(module.with_number)}


report = {"eager": plain(walk()), **in_a_session(), **save()}
for folder in to_load:
    report |= load(folder)
print(json.dumps({**report, "live at the end": live()}))
# What is still open when Python ends must do no harm either.
left_open = tf.compat.v1.Session(graph=tf.Graph()), fst.open_fst_load(filename=filename)
with left_open[0].graph.as_default():
    left_open[0].run(walk())
