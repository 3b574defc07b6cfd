"""Sends a module with handles to spawned processes, which load no plugin themselves.

Usage: torch_workers.py HELD_SO FST"""

import multiprocessing
import sys

import torch


class Counting(torch.nn.Module, torch.utils.data.Dataset):
    def __init__(self, ops, fst, filename):
        super().__init__()
        self.turn, self.fst = ops.turn, fst
        self.dial, self.graph = ops.dial(step=10), fst.open_fst_load(filename=filename)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return int(self.turn(self.dial, 1)), int(self.fst.open_fst_state_count(self.graph))


def visit(module, connection):
    module[0]
    connection.send(module)


if __name__ == "__main__":
    import ophost.torch

    module = Counting(*map(ophost.torch.load_op_library, (sys.argv[1], "fst")), sys.argv[2])
    assert module[0] == (10, 2)
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=visit, args=(module, theirs))
    process.start()
    theirs.close()
    options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": spawn}
    assert list(torch.utils.data.DataLoader(module, **options)) == [[20, 2], [30, 2]]
    assert ours.recv()[0] == (30, 2)
    process.join()
    assert module[0] == (20, 2)
    print("done")
