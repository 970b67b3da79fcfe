import pytest

from colme import InputError
from colme.node.io.ingest.topics import TopicPattern
from colme.protocol.series import Series


@pytest.mark.parametrize(
    ("pattern", "topic", "wildcards", "names"),
    [
        ("plant/{agent}/{metric}", "plant/b7/temp", "plant/+/+", ("b7", "temp")),
        ("{metric}/{agent}/{agent}", "temp/hall/7", "+/+/+", ("hall/7", "temp")),
        ("+/{agent}/#", "north/b7/in/temp", "+/+/#", ("north/b7", "in/temp")),
        ("{_}/{agent}/up", "north/b7/up", "+/+/up", ("b7", "")),
        ("plant/#", "plant/b7/temp", "plant/#", ("plant/b7/temp", "")),
        ("$share/all/b7/{metric}", "b7/temp", "$share/all/b7/+", ("b7", "temp")),
        ("$queue/a/{agent}/{metric}", "a/b7/temp", "$queue/a/+/+", ("b7", "temp")),
    ],
)
def test_levels_name_the_series(pattern, topic, wildcards, names):
    parsed = TopicPattern(pattern, is_gateway=True)
    assert (parsed.filter, parsed.naming(topic, 0)) == (wildcards, names)


@pytest.mark.parametrize(
    ("pattern", "is_gateway", "cause"),
    [
        ("a/{agent}", False, "needs --gateway"),
        ("a/{sensor}", True, "no level of a pattern"),
        ("a/b+", False, "alone between"),
        ("#/a", False, "# ends"),
        ("$share/all", False, "begins one"),
    ],
)
def test_a_bad_pattern_is_refused(pattern, is_gateway, cause):
    with pytest.raises(InputError, match=cause):
        TopicPattern(pattern, is_gateway=is_gateway)


@pytest.mark.parametrize(
    ("pattern", "taken", "left"),
    [
        ("a/+", ["a/b", "a/"], ["a", "a/b/c", "b/b"]),
        ("a/#", ["a", "a/b", "a/b/c"], ["b", "ab/c"]),
        ("a/{agent}/#", ["a/b", "a/b/c"], ["a"]),
        ("$share/all/a/+", ["a/b"], ["all/a/b"]),
        ("$queue/a/{agent}", ["a/b", "$queue/a/b"], ["b/b"]),
    ],
)
def test_only_the_patterns_topics_match(pattern, taken, left):
    assert list(filter(TopicPattern(pattern, is_gateway=True).matches, taken + left)) == taken


def test_an_agent_of_a_plain_node_takes_one_topic():
    pattern = TopicPattern("plant/#", is_gateway=False)
    for topic, agent in (("plant/a/temp", 0), ("plant/a/temp", 0), ("plant/b/temp", 1)):
        pattern.admit(topic, agent)
    with pytest.raises(ValueError, match=r"reads 'plant/a/temp'.*'plant/\{agent}/\{metric}'"):
        pattern.admit("plant/a/humidity", 0)


def test_an_ignored_level_asks_for_the_average():
    pattern = TopicPattern("{_}/+", is_gateway=False)
    pattern.admit("north/temp", 0)
    pattern.admit("south/temp", 0)
    with pytest.raises(ValueError, match="this agent reads"):
        pattern.admit("south/load", 0)


def test_a_gateway_points_out_once_that_payloads_join_topics(caplog):
    pattern = TopicPattern("plant/#", is_gateway=True)
    for topic in ("plant/temp", "plant/temp", "plant/humidity", "plant/load"):
        pattern.admit(topic, Series("b7"))
    (warning,) = caplog.messages
    assert "'plant/temp' and 'plant/humidity'" in warning
