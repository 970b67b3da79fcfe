"""Estimates for a table in memory. Needs pandas."""

import numpy as np
import pandas as pd

import colme

# Sixty shops of two kinds, with thirty noisy days each.
rng = np.random.default_rng(0)
typical = pd.Series(rng.choice([100.0, 130.0], 60), [f"shop-{n}" for n in range(60)])
sales = pd.DataFrame(
    {"shop": typical.index.repeat(30), "sales": rng.normal(typical.repeat(30), 20)}
)

result = colme.simulate(data=sales, agent_column="shop", value_column="sales")

shops = result.to_frame().set_index("agent")
print(shops[["samples", "local_mean", "estimate"]].head())
for label, column in (("alone", "local_mean"), ("together", "estimate")):
    print(f"mean error {label}: {(shops[column] - typical).abs().mean():.2f}")
