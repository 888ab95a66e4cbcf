"""A minimal aiohttp client with no validation: aiohttp_script.py MODEL JOBS < prompts"""

import asyncio
import json
import os
import sys

import aiohttp

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"


async def main(model, jobs):
    semaphore = asyncio.Semaphore(jobs)

    async def send_prompt(session, prompt):
        body = {"model": model, "messages": [{"role": "user", "content": prompt}], "stream": True}
        deltas = []
        async with semaphore, session.post(URL, json=body) as response:
            async for line in response.content:
                if line.startswith(b"data: {"):
                    deltas.append(json.loads(line[6:])["choices"][0]["delta"].get("content", ""))
        return "".join(deltas)

    async with aiohttp.ClientSession() as session:
        answers = await asyncio.gather(*(send_prompt(session, line) for line in sys.stdin))
    print(*answers, sep="\n")


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
