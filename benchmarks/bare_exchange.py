"""The floor for a message's cost: aiohttp and msgpack in lockstep, with no algorithm or checks."""

import asyncio
import multiprocessing
import socket
import sys

import aiohttp
import msgpack
import networkx
import uvloop
from aiohttp import web

DEPTH = 5


async def exchange(me: int, peers: list[int], listeners: list[socket.socket], rounds: int) -> None:
    accepted: asyncio.Queue[web.WebSocketResponse] = asyncio.Queue()

    async def accept(request: web.Request) -> web.WebSocketResponse:
        link = web.WebSocketResponse(compress=False)
        await link.prepare(request)
        accepted.put_nowait(link)
        return await asyncio.Future()

    app = web.Application()
    app.router.add_get("/", accept)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listeners[me]).start()
    async with aiohttp.ClientSession() as session:
        ports = [listeners[peer].getsockname()[1] for peer in peers if peer > me]
        links = [await session.ws_connect(f"http://127.0.0.1:{port}/") for port in ports]
        links += [await accepted.get() for peer in peers if peer < me]
        table = [[0.5 + hop, 10 + hop] for hop in range(DEPTH)]
        for round_number in range(rounds):
            for link in links:
                await link.send_bytes(msgpack.packb({"round": round_number, "table": table}))
            for link in links:
                assert msgpack.unpackb((await link.receive()).data)["round"] == round_number


def work(*arguments: object) -> None:
    uvloop.run(exchange(*arguments))


def main(processes: int, degree: int, rounds: int) -> None:
    graph = networkx.random_regular_graph(degree, processes, seed=0)
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(processes)]
    context = multiprocessing.get_context("fork")
    workers = [
        context.Process(target=work, args=(me, list(graph[me]), listeners, rounds))
        for me in range(processes)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
