"""What nodes have tracked through time, side by side. The coordinator computes none of it."""

from colme.coordinator.store.database import Database
from colme.estimate.tracking.tracks import Track, by_urgency, unpacked
from colme.protocol.tracking import Alert, Alerts


def read_tracks(database: Database) -> list[Track]:
    """An experiment's, once its nodes have ended. They know their agents only by number."""
    tracks = []
    for node, data in database.tracked("tracks"):
        placement = database.placement(node)
        series = dict(zip(map(str, placement.agents.tolist()), placement.series, strict=True))
        for track in unpacked(data):
            agents = [series[number].agent for number in track.agents]
            tracks.append(track._replace(metric=series[track.agents[0]].metric, agents=agents))
    return tracks


def read_alerts(database: Database) -> list[Alert]:
    alerts: list[Alert] = []
    for track in read_tracks(database):
        unit = database.facts.units.get(track.metric, "")
        alerts += track.alerts(dict.fromkeys(track.agents, unit))
    for node, data in database.tracked("alerts"):
        own = set(database.placement(node).series)
        told = Alerts.model_validate_json(data).root
        alerts += [alert for alert in told if (alert.agent, alert.metric or "") in own]
    return by_urgency(alerts)
