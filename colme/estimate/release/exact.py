"""The live runs in which peers hear exact figures."""

from colme.estimate.algorithm import Algorithm
from colme.estimate.family import Gossiping
from colme.settings.experiment import Settings


def what_peers_learn(settings: Settings, kind: type[Algorithm]) -> str | None:
    """A warning, for a live run in which nothing hides the samples."""
    is_hidden = settings.estimates.privacy or (settings.blurs and issubclass(kind, Gossiping))
    if is_hidden or not settings.schedule.live or kind.traits.topology == "none":
        return None
    cause = "--release exact" if issubclass(kind, Gossiping) else settings.method.algorithm
    if kind.traits.takes_rows:
        return f"With {cause}, peers hear each agent's exact model, which can give its rows away."
    return (
        f"With {cause}, peers hear each agent's exact count and mean, and can work out its samples "
        "from them. By default, mix-colme sends only blurred sums."
    )
