"""An algorithm of your own, in a simulation and then between processes.

python examples/own_algorithm.py
colme run --plugin examples/own_algorithm.py --algorithm one-hop --agents 200
"""

import numpy as np

import colme


@colme.register_algorithm("one-hop")
class OneHop(colme.Algorithm):
    """Pool with the neighbours that have not been cut, and with nobody further away."""

    def step(self, round_number: int, own: colme.Summary, inbox: colme.Inbox) -> colme.Step:
        totals = own.totals() + inbox.total(inbox.neighbours().totals())
        sums, counts = totals[:, :-1], totals[:, -1:]
        return colme.Step(estimate=sums / np.where(counts > 0, counts, np.nan), outbox={})


if __name__ == "__main__":
    simulated = colme.simulate(algorithm="one-hop", agents=40, means=[0, 5], rounds=100)
    networked = colme.run(algorithm="one-hop", agents=40, means=[0, 5], rounds=100, nodes=2)
    for label, result in (("simulate", simulated), ("run", networked)):
        together, alone = result.metrics["mse"][-1], result.metrics["mse_local"][-1]
        print(f"{label}: squared error {together:.6f}, against {alone:.6f} alone")
