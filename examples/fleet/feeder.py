"""Replay half a year of Chicago's L to a broker, with turnstiles that fail at one station."""

import asyncio
import csv
import json
import sys
from pathlib import Path

import aiomqtt

LOOP = {"Quincy_Wells", "Clark_Lake", "Clinton", "Merchandise_Mart", "Washington_Wells", "Monroe"}
NORTH = {"Belmont", "Western", "Irving_Park", "Addison", "Jefferson_Park"}
# These two really leave their peers, by over a tenth of their riders, and may be flagged for it.
LEFT_OUT = {"California", "Montrose"}
FAULTY, FAULTY_FROM, STILL_COUNTED = "Belmont", "2015-11-02", 0.6
SECONDS_A_DAY = 0.3


async def wait_for_gateways(host: str) -> None:
    """Each month waits for them all, or one restart could take as long as the whole replay."""
    awaited = {f"colme/nodes/{name}/status" for name in ("north", "loop", "west")}
    async with aiomqtt.Client(host) as client:
        await client.subscribe("colme/nodes/+/status")
        async for message in client.messages:
            if message.payload == b"online":
                awaited.discard(message.topic.value)
            if not awaited:
                await asyncio.sleep(1)  # Its input is another connection, made at the same time.
                return


async def replay(host: str) -> None:
    with (Path(__file__).parents[1] / "data/riders.csv").open() as file:
        days = [{k: v for k, v in day.items() if k not in LEFT_OUT} for day in csv.DictReader(file)]
    async with aiomqtt.Client(host) as client:
        for day in days:
            date = day.pop("date")
            if day is days[0] or date.endswith("-01"):
                await wait_for_gateways(host)
                print(date, flush=True)
            if date == FAULTY_FROM:
                print(f"{date}: {FAULTY} counts too few from now on", flush=True)
            for station, riders in day.items():
                share = STILL_COUNTED if station == FAULTY and date >= FAULTY_FROM else 1
                # With its time to the second, a reading that is replayed twice counts once.
                reading = {"time": f"{date}T00:00:00Z", "value": round(int(riders) * share)}
                gateway = "loop" if station in LOOP else "north" if station in NORTH else "west"
                await client.publish(f"{gateway}/{station}/riders", json.dumps(reading), qos=1)
            await asyncio.sleep(SECONDS_A_DAY)


if __name__ == "__main__":
    asyncio.run(replay(sys.argv[1]))
