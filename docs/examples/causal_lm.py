"""Tokenise text with GPT-2, pack it into blocks and, if asked, train on them for a few steps.

python causal_lm.py corpus.txt --num-proc 16 [--train-steps 10]
"""

import argparse
import time
from itertools import chain

from transformers import AutoTokenizer

import maponce as datasets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+")
parser.add_argument("--encoding", default="utf-8")
parser.add_argument("--model", default="openai-community/gpt2")
parser.add_argument("--block-size", type=int, default=1024)
parser.add_argument("--num-proc", type=int)
parser.add_argument("--train-steps", type=int, default=0)
parser.add_argument("--save", help="a folder for the packed blocks")
args = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(args.model)


def tokenize(batch):
    return tokenizer(batch["text"])


def pack(batch):
    size = args.block_size
    blocks = {}
    for name, rows in batch.items():
        flat = list(chain.from_iterable(rows))
        blocks[name] = [flat[end - size : end] for end in range(size, len(flat) + 1, size)]
    return {**blocks, "labels": blocks["input_ids"]}


started = time.perf_counter()
text = datasets.load_dataset(
    "text", data_files=args.files, split="train", keep_linebreaks=True, encoding=args.encoding
)
tokens = text.map(tokenize, batched=True, remove_columns=["text"], num_proc=args.num_proc)
blocks = tokens.map(pack, batched=True, num_proc=args.num_proc)
print(f"{len(text)} lines made {len(blocks)} blocks in {time.perf_counter() - started:.2f} s")

if args.save:
    blocks.save_to_disk(args.save)

if args.train_steps:
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

    set_seed(0)
    config = GPT2Config(n_layer=2, n_head=2, n_embd=32, n_positions=args.block_size)
    settings = TrainingArguments(
        "trained",
        max_steps=args.train_steps,
        per_device_train_batch_size=2,
        report_to=[],
        save_strategy="no",
    )
    trainer = Trainer(GPT2LMHeadModel(config), settings, train_dataset=blocks)
    print(f"loss {trainer.train().training_loss:.4f}")
