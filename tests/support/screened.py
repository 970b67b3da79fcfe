"""A node's samples, outside any run."""

import numpy as np

from colme.estimate.samples import Samples
from colme.protocol.readings import Readings
from colme.settings.experiment import Settings


def samples_for(hosted=1, dimensions=1, *, for_prior=True, drift=False, **settings):
    chosen = Settings(
        algorithm="local",
        agents=hosted,
        degree=0,
        depth=1,
        dimensions=dimensions,
        drift=drift,
        interval=0,
        **settings,
    )
    return Samples(chosen, hosted, for_prior=for_prior)


def given(stream, **settings):
    rows = np.array(stream, float).reshape(len(stream), -1)
    samples = samples_for(1, rows.shape[1], **settings)
    samples.add(Readings.of(0, rows))
    return samples
