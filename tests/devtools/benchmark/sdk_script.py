"""A typical client on the OpenAI SDK: sdk_script.py MODEL JOBS < prompts"""

import asyncio
import sys

from openai import AsyncOpenAI, DefaultAioHttpClient


async def main(model, jobs):
    semaphore = asyncio.Semaphore(jobs)

    async def send_prompt(client, prompt):
        async with semaphore:
            messages = [{"role": "user", "content": prompt}]
            stream = await client.chat.completions.create(
                model=model, messages=messages, stream=True
            )
            return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

    async with AsyncOpenAI(http_client=DefaultAioHttpClient()) as client:
        print(*await asyncio.gather(*(send_prompt(client, line) for line in sys.stdin)), sep="\n")


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
