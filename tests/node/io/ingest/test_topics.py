import pytest

from colme import InputError
from colme.node.io.ingest.topics import TopicPattern


@pytest.mark.parametrize(
    ("pattern", "topic", "wildcards", "names"),
    [
        ("plant/{agent}/{metric}", "plant/b7/temp", "plant/+/+", ("b7", "temp")),
        ("{metric}/{agent}/{agent}", "temp/hall/7", "+/+/+", ("hall/7", "temp")),
        ("+/{agent}/#", "north/b7/in/temp", "+/+/#", ("north/b7", "in/temp")),
        ("{_}/{agent}/up", "north/b7/up", "+/+/up", ("b7", None)),
        ("plant/#", "plant/b7/temp", "plant/#", ("plant/b7/temp", None)),
        ("$share/all/b7/{metric}", "b7/temp", "$share/all/b7/+", ("b7", "temp")),
    ],
)
def test_levels_name_the_series(pattern, topic, wildcards, names):
    parsed = TopicPattern(pattern, is_gateway=True)
    assert (parsed.filter, parsed.naming(topic, 0)) == (wildcards, names)


@pytest.mark.parametrize(
    ("pattern", "is_gateway", "cause"),
    [("a/{agent}", False, "needs --gateway"), ("a/{sensor}", True, "no level of a pattern")],
)
def test_a_bad_pattern_is_refused(pattern, is_gateway, cause):
    with pytest.raises(InputError, match=cause):
        TopicPattern(pattern, is_gateway=is_gateway)


def test_merged_topics_are_pointed_out_once_with_a_pattern(caplog):
    pattern = TopicPattern("plant/#", is_gateway=False)
    for topic, agent in (("plant/a/temp", 0), ("plant/a/temp", 0), ("plant/b/temp", 1)):
        pattern.note(topic, agent)
    assert not caplog.records
    for topic in ("plant/a/humidity", "plant/a/load"):
        pattern.note(topic, 0)
    (warning,) = caplog.messages
    assert "'plant/a/humidity'" in warning and "'plant/{agent}/{metric}'" in warning
