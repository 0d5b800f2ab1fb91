"""Times MDP for `benchmarks/sfa.py`, in an environment of its own, since it needs an old NumPy.

Usage: python mdp_peer.py batch|incremental ROWS.npy. Prints the least time in seconds.
"""

import sys
import timeit

import mdp
import numpy as np

CHUNKS = (1000, 10_000)  # MDP is given the size that suits it better


def batch(X, chunk):
    node = mdp.nodes.SFANode(output_dim=3)
    for start in range(0, len(X), chunk):
        node.train(X[start : start + chunk])
    node.stop_training()


def incremental(X):
    node = mdp.nodes.IncSFANode(output_dim=3)
    for t in range(len(X)):
        node.train(X[t : t + 1])
        node.execute(X[t : t + 1])


if __name__ == "__main__":
    X = np.load(sys.argv[2])
    jobs = {
        "batch": [lambda chunk=chunk: batch(X, chunk) for chunk in CHUNKS],
        "incremental": [lambda: incremental(X)],
    }
    print(min(min(timeit.repeat(job, number=1, repeat=3)) for job in jobs[sys.argv[1]]))
