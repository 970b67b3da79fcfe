import asyncio

from colme.node.io.ingest.http import GroupCommit


async def test_requests_share_a_write_and_a_later_one_gets_its_own():
    taken, writes = [], []
    commit = GroupCommit(lambda: writes.append(list(taken)))

    async def post(sample):
        taken.append(sample)
        await commit.written()
        assert sample in writes[-1]

    await asyncio.gather(post(1), post(2), post(3))
    await post(4)
    assert writes == [[1, 2, 3], [1, 2, 3, 4]]


async def test_a_failed_write_fails_all_who_wait_even_if_the_first_has_hung_up():
    def write():
        raise OSError("the disk is full")

    commit = GroupCommit(write)
    first, *others = (asyncio.create_task(commit.written()) for _ in range(3))
    await asyncio.sleep(0)
    first.cancel()
    outcomes = await asyncio.gather(*others, return_exceptions=True)
    assert list(map(str, outcomes)) == ["the disk is full"] * 2
