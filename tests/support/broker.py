"""A real mosquitto on loopback, with its default limits."""

import asyncio
import getpass
import shutil
import signal
import socket
import subprocess
from dataclasses import astuple
from time import monotonic

import aiomqtt

from colme.deploy.credentials import issue
from support.live import free_port, until

USER, PASSWORD = "sensor", "correct horse"


class Broker:
    def __init__(self, folder, settings="", tls_settings=""):
        self.port, self.tls_port = free_port(), free_port()
        self.url = f"mqtt://{USER}@127.0.0.1:{self.port}"
        self.password_file, self.ca = folder / "password", folder / "ca.pem"
        self.cert, self.key = folder / "cert.pem", folder / "key.pem"
        self._config = folder / "mosquitto.conf"
        self.password_file.write_text(f"{PASSWORD}\n")
        users = folder / "users"
        users.touch(0o600)
        subprocess.run(["mosquitto_passwd", "-b", users, USER, PASSWORD], check=True)
        issued = astuple(issue(["localhost"]))
        for name, pem in zip(("ca", "cert", "key"), issued, strict=True):
            (folder / f"{name}.pem").write_text(pem)
        self._config.write_text(
            f"user {getpass.getuser()}\npassword_file {users}\nlog_dest none\n"
            f"persistence true\npersistence_location {folder}/\n"
            f"listener {self.port} 127.0.0.1\n{settings}listener {self.tls_port} 127.0.0.1\n"
            f"certfile {folder}/cert.pem\nkeyfile {folder}/key.pem\ncafile {self.ca}\n"
            f"{tls_settings}"
        )

    async def start(self):
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self._process = subprocess.Popen([program, "-c", self._config])
        await until(self._answers)

    def _answers(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.tls_port)) == 0

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def stall(self, seconds):
        self._process.send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(seconds, self._process.send_signal, signal.SIGCONT)

    def streams(self, topic):
        return {"input": f"{self.url}/{topic}", "mqtt_password_file": self.password_file}

    async def publish(self, topic, *payloads, retain=False):
        async with aiomqtt.Client(
            "127.0.0.1", self.port, username=USER, password=PASSWORD
        ) as client:
            for payload in payloads:
                await client.publish(topic, payload, qos=1, retain=retain)

    async def retained(self):
        """By topic. They come before any message that is published after subscribing."""
        kept = {}
        async with aiomqtt.Client(
            "127.0.0.1", self.port, username=USER, password=PASSWORD
        ) as client:
            await client.subscribe("#")
            await client.publish("end")
            async for message in client.messages:
                if message.topic.value == "end":
                    break
                if message.retain:
                    kept[message.topic.value] = message.payload.decode()
        return kept

    async def pour(self, topic, messages, rate):
        """At QoS 1, as raw MQTT 3.1.1 packets, since a client library would set the pace."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        login = b"".join(map(_text, ("pourer", USER, PASSWORD)))
        writer.write(_packet(0x10, _text("MQTT") + b"\x04\xc2\x00\x00" + login))
        assert await reader.readexactly(4) == b"\x20\x02\x00\x00"
        acknowledged = asyncio.create_task(reader.readexactly(4 * messages))
        began = monotonic()
        for number in range(1, messages + 1):
            writer.write(_packet(0x32, _text(topic) + number.to_bytes(2) + b"%d" % (number % 7)))
            if number % 100 == 0:
                await asyncio.sleep(began + number / rate - monotonic())
        await acknowledged
        writer.close()
        await writer.wait_closed()


def _text(text):
    return len(text).to_bytes(2) + text.encode()


def _packet(kind, body):
    return bytes((kind, len(body))) + body
