import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import aiomqtt
import pytest
from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from colme import InputError
from colme.node.io.broker import Connection
from colme.node.io.state import State
from support.broker import PASSWORD, USER, Broker
from support.live import crash, free_port, kill, until

pytestmark = pytest.mark.system


@pytest.fixture
async def broker(tmp_path, site, caplog):
    caplog.set_level("INFO", "colme")
    broker = Broker(tmp_path)
    await broker.start()
    await site.start_coordinator()
    yield broker
    broker.stop()


def subscribed(caplog, times=1):
    return until(lambda: caplog.text.count("subscribed to") == times)


async def test_topics_name_agents_and_the_broker_may_restart(site, broker, caplog):
    await broker.publish("plant/1", "1000", retain=True)
    node = await site.start_node("hub", broker.streams("plant/#"), agents=2)
    await subscribed(caplog)
    await broker.publish("plant/1", "1", "junk", '{"value": 2}', b"\xff", "[3, 4]", "")
    await node.shows({"agent": "1"}, samples=4, local_mean=2.5)
    assert "topic 'plant/1', line 1: 'junk' is not a number" in caplog.text
    broker.stop()
    await until(lambda: "waiting for the MQTT broker" in caplog.text)
    await broker.start()
    await broker.publish("plant/0", "7")
    await subscribed(caplog, 2)
    await node.shows({"agent": "0"}, samples=1, local_mean=7.0)
    assert (await node.get(agent="1"))["samples"] == 4


async def test_what_could_not_be_stored_comes_again(site, broker, caplog, monkeypatch, tmp_path):
    options = {"streams": broker.streams("boiler"), "state": tmp_path / "state"}
    node = await site.start_node("boiler", **options)
    await subscribed(caplog)
    with monkeypatch.context() as patch:

        def lose_power(*_):
            raise asyncio.CancelledError

        patch.setattr("colme.node.io.state.State.put", lose_power)
        await broker.publish("boiler", "1", "2")
        await crash(node)
    node = await site.start_node("boiler", **options)
    await broker.publish("boiler", "6")
    await node.shows(samples=3, local_mean=3.0)


async def test_a_node_process_loses_nothing_to_sigterm_or_sigkill(site, broker, tmp_path):
    async def start(subscriptions):
        flags = ("--input", f"{broker.url}/boiler", "--state", tmp_path / "state")
        node = await site.start_process("b", *flags, variables={"COLME_MQTT_PASSWORD": PASSWORD})
        await until(lambda: node.log.read_text().count("subscribed to") == subscriptions)
        return node

    node = await start(1)
    publishing = asyncio.create_task(broker.publish("boiler", *range(500)))
    await until(lambda: '"samples"' in node.log.read_text())
    node.process.terminate()
    assert await node.process.wait() == 0
    await publishing
    node = await start(2)
    await node.shows(samples=500, local_mean=pytest.approx(249.5))
    await kill(node)
    await broker.publish("boiler", 500)
    node = await start(3)
    await node.shows(samples=501, local_mean=pytest.approx(250))
    assert PASSWORD not in node.log.read_text() and "Traceback" not in node.log.read_text()


async def test_leaving_a_slow_broker_counts_nothing_twice(site, broker, tmp_path, caplog):
    options = {"streams": broker.streams("boiler"), "state": tmp_path / "state"}
    node = await site.start_node("boiler", **options)
    await subscribed(caplog)
    # This blocks the node, so the broker has more for it than it may send unacknowledged.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, broker.publish("boiler", *range(900))).result()
    broker.stall(0.3)
    await until(lambda: node.node.intake.driver.core.view.received >= 10)
    node.node.leave()
    await node.task
    node = await site.start_node("boiler", **options)
    await broker.publish("boiler", 900)
    await node.shows(samples=901, local_mean=pytest.approx(450))


async def test_tls(site, broker, caplog):
    streams = broker.streams("") | {"input": f"mqtts://{USER}@localhost:{broker.tls_port}/boiler"}
    node = await site.start_node("boiler", streams | {"mqtt_ca": broker.ca})
    await subscribed(caplog)
    await broker.publish("boiler", "5")
    await node.shows(samples=1)
    with pytest.raises(InputError, match="--mqtt-ca"):
        await (await site.start_node("doubter", streams)).task


async def test_a_wrong_password_ends_the_node_with_the_remedy(site, broker):
    broker.password_file.write_text("wrong")
    with pytest.raises(InputError, match="refused the login"):
        await (await site.start_node("boiler", broker.streams("boiler"))).task


@pytest.mark.parametrize("rate", [2000, 1e6], ids=["steady", "burst"])
async def test_a_default_broker_has_to_drop_nothing(site, broker, tmp_path, rate):
    flags = ("--input", f"{broker.url}/boiler", "--state", tmp_path / "state")
    node = await site.start_process("b", *flags, variables={"COLME_MQTT_PASSWORD": PASSWORD})
    await until(lambda: "subscribed to" in node.log.read_text())
    await broker.pour("boiler", 5000, rate)
    await node.shows(received=5000)


async def test_a_lower_qos_and_a_lost_session_are_warned_of(site, tmp_path, caplog):
    caplog.set_level("INFO", "colme")
    broker = Broker(tmp_path, "max_qos 0\n")
    await broker.start()
    try:
        await site.start_node("boiler", broker.streams("boiler"))
        await subscribed(caplog)
        assert "grants only QoS 0" in caplog.text and "session" not in caplog.text
        broker.stop()
        (tmp_path / "mosquitto.db").unlink()
        await broker.start()
        await subscribed(caplog, 2)
        assert "has lost this node's session" in caplog.text
    finally:
        broker.stop()


@contextlib.asynccontextmanager
async def relay(broker, greet):
    """Its own port in front of the broker. `greet` may delay or answer a client's first packet."""

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(4096):
                writer.write(data)

    async def serve(reader, writer):
        first = await reader.read(4096)
        if (answer := await greet(first[first.index(b"MQTT") + 4])) is not None:
            writer.write(answer)
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", broker.port)
        far_writer.write(first)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        yield broker.streams("") | {"input": f"mqtt://{USER}@127.0.0.1:{port}/boiler"}


@pytest.mark.parametrize("answer", [b"\x20\x02\x00\x01", b""], ids=["says so", "hangs up"])
async def test_a_broker_that_knows_no_mqtt_5_is_asked_again(site, broker, caplog, answer):
    async def greet(version):
        return answer if version == 5 else None

    async with relay(broker, greet) as streams:
        node = await site.start_node("boiler", streams)
        await subscribed(caplog)
        await broker.publish("boiler", 21)
        await node.shows(samples=1)
        assert "uses 3.1.1" in caplog.text and "waiting for the MQTT" not in caplog.text
        await crash(node)


async def test_a_slow_broker_is_asked_for_mqtt_5_again(site, broker, caplog, monkeypatch):
    versions = []

    async def greet(version):
        versions.append(version)
        if len(versions) == 1:
            await until(lambda: "has not answered" in caplog.text)
            return b""
        return None

    monkeypatch.setattr("colme.node.io.broker.ANSWER_SECONDS", 0.5)
    async with relay(broker, greet) as streams:
        node = await site.start_node("boiler", streams)
        await subscribed(caplog)
        assert set(versions) == {5}
        await crash(node)


async def test_a_working_node_outlasts_a_refused_subscription(site, broker, caplog, monkeypatch):
    node = await site.start_node("boiler", broker.streams("boiler"))
    await subscribed(caplog)
    broker.stop()
    with monkeypatch.context() as patch:
        # mosquitto's access lists deny messages, and never a subscription.
        patch.setattr(Connection, "answer_to", denied)
        await broker.start()
        await until(lambda: "does not let this user read boiler" in caplog.text)
    await subscribed(caplog, 2)
    await broker.publish("boiler", 1)
    await node.shows(samples=1)


async def denied(*_):
    return ReasonCode(PacketTypes.SUBACK, "Not authorized")


async def test_a_plain_node_keeps_to_one_topic_across_a_restart(site, broker, caplog, tmp_path):
    options = {"streams": broker.streams("plant/+/+"), "state": tmp_path / "state"}
    node = await site.start_node("boiler", **options)
    await subscribed(caplog)
    await broker.publish("plant/b7/status", "running")
    await broker.publish("plant/b7/temp", 21)
    await node.shows(samples=1)
    await crash(node)
    await broker.publish("plant/b7/humidity", 60)
    await broker.publish("plant/b7/temp", 23)
    node = await site.start_node("boiler", **options)
    await node.shows(samples=2, local_mean=22.0)
    assert "'plant/{agent}/{metric}'" in caplog.text


async def test_an_earlier_filter_leaves_the_session(site, broker, caplog, tmp_path):
    options = {"state": tmp_path / "state", "gateway": True}
    node = await site.start_node("shop", broker.streams("shop/#"), **options)
    await subscribed(caplog)
    await crash(node)
    await broker.publish("shop/f7/power", 1)
    node = await site.start_node("shop", broker.streams("shop/{agent}/{metric}"), **options)
    await subscribed(caplog, 2)
    await broker.publish("shop/f7/power", 2, 6)
    await broker.publish("shop/last/power", 0)
    await node.shows({"agent": "last"}, samples=1)
    await node.shows({"agent": "f7"}, samples=3, local_mean=3.0)


async def test_a_session_of_the_last_release_is_resumed_with_no_copies(
    site, broker, caplog, tmp_path
):
    with contextlib.closing(State(tmp_path / "state")) as state:
        state.put({"name": b"shop", "mqtt session": b"yes"})
    login = {"username": USER, "password": PASSWORD, "identifier": "colme-shop"}
    async with aiomqtt.Client("127.0.0.1", broker.port, clean_session=False, **login) as old:
        await old.subscribe("shop/#", qos=1)
    await broker.publish("shop/f7/power", 1)
    streams = broker.streams("shop/{agent}/{metric}")
    node = await site.start_node("shop", streams, state=tmp_path / "state", gateway=True)
    await subscribed(caplog)
    await broker.publish("shop/f7/power", 2, 6)
    await broker.publish("shop/last/power", 0)
    await node.shows({"agent": "last"}, samples=1)
    await node.shows({"agent": "f7"}, samples=3, local_mean=3.0)


async def test_what_was_stored_and_not_acknowledged_counts_once(
    site, broker, caplog, monkeypatch, tmp_path
):
    options = {"streams": broker.streams("boiler"), "state": tmp_path / "state"}
    with monkeypatch.context() as patch:
        patch.setattr(Client, "ack", lambda *_: None)
        node = await site.start_node("boiler", **options)
        await subscribed(caplog)
        await broker.pour("boiler", 700, 1e6)
        await node.shows(received=700)
        # The same payloads as before, which reach the node and are never stored.
        patch.setattr("colme.node.io.ingest.intake.Intake.is_open", False)
        await broker.pour("boiler", 70, 1e6)
        await crash(node)
    node = await site.start_node("boiler", **options)
    await broker.publish("boiler", 3, "end")
    await until(lambda: "'end'" in caplog.text)
    await node.shows(received=771, local_mean=pytest.approx(3))


async def test_two_runs_may_have_a_node_of_one_name(site, broker, caplog, tmp_path):
    first = await site.start_node("boiler", broker.streams("a"), state=tmp_path / "a")
    site.url = f"http://127.0.0.1:{free_port()}"
    second = await site.start_node("boiler", broker.streams("b"), state=tmp_path / "b")
    await subscribed(caplog, 2)
    for node, topic in ((first, "a"), (second, "b")):
        await broker.publish(topic, 1, 2)
        await node.shows(samples=2)
    assert "waiting for the MQTT" not in caplog.text


@pytest.mark.parametrize(
    ("given", "topic"), [("$share/all/a/+", "a/b"), ("$queue/a/+", "$queue/a/b")]
)
async def test_shared_subscriptions(site, broker, caplog, given, topic):
    node = await site.start_node("boiler", broker.streams(given))
    await subscribed(caplog)
    await broker.publish(topic, 1)
    await node.shows(samples=1)


async def test_a_payload_past_the_limit_is_skipped(site, broker, caplog):
    node = await site.start_node("boiler", broker.streams("boiler"))
    await subscribed(caplog)
    await broker.publish("boiler", "1\n" * 100_001, "1" + " " * 5_000_000, 7)
    await node.shows(samples=1, local_mean=7.0)
    assert caplog.text.count("may hold 100,000 numbers and 4 MiB") == 2


async def test_a_subscription_that_brings_nothing_is_pointed_out(site, broker, caplog, monkeypatch):
    monkeypatch.setattr("colme.node.io.ingest.mqtt.QUIET_SECONDS", 0.05)
    await site.start_node("boiler", broker.streams("Boiler"))
    await until(lambda: "Boiler has brought nothing" in caplog.text)


async def test_the_wrong_port_for_tls_is_named(site, broker, caplog):
    for name, place, hint in (
        ("a", f"mqtts://{USER}@localhost:{broker.port}", "has no TLS, write mqtt://"),
        ("b", f"mqtt://{USER}@localhost:{broker.tls_port}", "asks for TLS, write mqtts://"),
    ):
        await site.start_node(name, broker.streams("") | {"input": f"{place}/boiler"})
        await until(lambda hint=hint: hint in caplog.text)


async def test_client_certificates(site, tmp_path, caplog):
    caplog.set_level("INFO", "colme")
    broker = Broker(
        tmp_path, tls_settings="require_certificate true\nuse_identity_as_username true\n"
    )
    await broker.start()
    try:
        streams = {"input": f"mqtts://localhost:{broker.tls_port}/boiler", "mqtt_ca": broker.ca}
        with pytest.raises(InputError, match=r"refused TLS.*--mqtt-cert"):
            await (await site.start_node("stranger", streams)).task
        node = await site.start_node(
            "b", streams | {"mqtt_cert": broker.cert, "mqtt_key": broker.key}
        )
        await subscribed(caplog)
        await broker.pour("boiler", 500, 1e6)
        await node.shows(received=500)
    finally:
        broker.stop()
