"""Streams in a form that is easy to compare."""


def by_agent(streams):
    """Each agent's samples as a list: of numbers, or of lists for vectors."""
    values = streams.values[:, 0] if streams.values.shape[1] == 1 else streams.values
    bounds = zip(streams.names, streams.offsets[:-1], streams.offsets[1:], strict=True)
    return {name: values[start:end].tolist() for name, start, end in bounds}
