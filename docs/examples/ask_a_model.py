"""Ask a chat model about each line of a JSON Lines file, and pay for no answer twice.

    OPENAI_API_KEY=... python ask_a_model.py prompts.jsonl --model NAME

Each line has a "prompt". OPENAI_BASE_URL chooses another server, such as vLLM. Stop the script at
any time, add or reorder prompts, or change the key: it asks only for the answers that it lacks.
"""

import argparse

import openai

import maponce

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("--model", required=True)
parser.add_argument("--concurrency", type=int, default=32)
parser.add_argument("--timeout", type=float, default=120)
parser.add_argument("--use-async", action="store_true", help="tasks, in place of threads")
args = parser.parse_args()

# The map does the retrying, so that the bar counts it and no wait is taken for a hang.
client = (openai.AsyncOpenAI if args.use_async else openai.OpenAI)(max_retries=0)


def request(row):
    messages = [{"role": "user", "content": row["prompt"]}]
    return client.chat.completions.create(model=args.model, messages=messages)


def ask(row):
    return {"answer": request(row).choices[0].message.content}


async def ask_async(row):
    return {"answer": (await request(row)).choices[0].message.content}


prompts = maponce.load_dataset("json", data_files=args.file, split="train")
answers = prompts.map(
    ask_async if args.use_async else ask,
    max_concurrency=args.concurrency,
    timeout=args.timeout,
    num_proc=1,  # a worker can be replaced, whatever a call is stuck in
    retries=3,
    on_error="skip",
    max_errors=0.2,
)
answers.to_json("answers.jsonl")
answers.failures().to_json("failures.jsonl")
print(f"{len(answers)} answers, and {len(answers.failures())} prompts without one")
