"""A sensor's own program, with an agent inside it.

colme coordinator --live --agents 3
python examples/embedded_agent.py boiler-7     # and boiler-8, and so on
"""

import argparse
import asyncio
import random

import colme


def read_thermometer() -> float:
    return random.gauss(21.0, 2.0)


async def main(name: str, coordinator: str, rounds: int) -> None:
    async with colme.Agent(coordinator, name=name) as agent:
        for _ in range(rounds):
            agent.observe(read_thermometer())
            estimate = await agent.next_estimate()
            print(f"{estimate:.2f} with {agent.samples} of its own samples")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Estimate a made-up temperature.")
    parser.add_argument("name")
    parser.add_argument("--coordinator", default="http://127.0.0.1:7400")
    parser.add_argument("--rounds", type=int, default=60)
    asyncio.run(main(**vars(parser.parse_args())))
