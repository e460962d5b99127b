"""How long a promotion takes to reach each of many watchers."""

import asyncio
import time

import grpc

from playgate import v1 as pb
from tests.benchmarks import timing

WATCHERS, CONNECTIONS = 1000, 20


async def p99(address, token, resource, next_change):
    """Over all watchers and five promotions, counted from just before the call that promotes."""
    metadata = (("authorization", f"Bearer {token}"),)
    options = [("grpc.use_local_subchannel_pool", 1)]
    channels = [grpc.aio.insecure_channel(address, options) for _ in range(CONNECTIONS)]
    request = pb.WatchRequest(resources=[resource]).SerializeToString()
    path, parse = "/playgate.v1.ServingService/Watch", pb.WatchResponse.FromString
    watches = [
        channels[n % CONNECTIONS].unary_stream(path, None, parse)(request, metadata=metadata)
        for n in range(WATCHERS)
    ]

    async def next_entry(watch):
        while not (await watch.read()).entries:
            pass
        return time.perf_counter()

    await asyncio.gather(*map(next_entry, watches))
    promote, delays = channels[0].unary_unary("/playgate.v1.ChangeCommandService/Promote"), []
    for _ in range(5):
        arrivals = asyncio.gather(*map(next_entry, watches))
        promotion = pb.PromoteRequest(change_id=await asyncio.to_thread(next_change))
        await asyncio.sleep(0.2)
        began = time.perf_counter()
        await promote(promotion.SerializeToString(), metadata=metadata)
        delays += [arrival - began for arrival in await arrivals]
    for channel in channels:
        await channel.close()
    return timing.p99(delays)
