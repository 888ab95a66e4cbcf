"""The workloads of sdk_script.py, on shannon's Python API: api_script.py JOBS < prompts"""

import sys

from shannon_cli import Client

prompts = sys.stdin.read().splitlines() or ["hi"]
with Client() as client:
    if len(prompts) == 1:
        print(client.send_prompt(prompts[0]).answer)
    else:
        for result in client.run_batch(prompts, jobs=int(sys.argv[1])):
            print(result.answer)
