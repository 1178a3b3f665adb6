"""Plays replies through OpenEnv's own client and validator: python -m ... URL < PLAYS"""

import asyncio
import json
import sys

from openenv import GenericEnvClient
from openenv.cli._validation import validate_running_environment

URL = sys.argv[1]


async def play(index, replies, together):
    async with GenericEnvClient(base_url=URL, message_timeout_s=300) as client:
        first = await client.reset(split="rl", index=index)
        await together.wait()
        for reply in replies:
            if (last := await client.step({"reply": reply})).done:
                break
        return {"first": first.observation, "state": await client.state(), **vars(last)}


async def errors():
    async def error_of(call):
        try:
            await call
        except Exception as error:
            return str(error)

    async with GenericEnvClient(base_url=URL) as client:
        calls = [client.step({"reply": ""}), client.reset(idx=3), client.reset(split="train")]
        said = [await error_of(call) for call in calls]
    page = GenericEnvClient(base_url=URL, headers={"Origin": "https://example.org"})
    return [*said, await error_of(page.connect())]


async def main(plays):
    together = asyncio.Barrier(len(plays))
    played = await asyncio.gather(*(play(*each, together) for each in plays))
    return {"played": played, "errors": await errors(), "report": validate_running_environment(URL)}


print(json.dumps(asyncio.run(main(json.load(sys.stdin)))))
