"""Real programs, unedited, with and without `maponce run`."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import transformers
from kit import calls, measured, peek, records, write_rows

# One process runs all three, since importing them takes longer than their work.
PROGRAMS = """
import glob, json, runpy, shutil, sys
import transformers

rate, seen = sys.argv[1], {}


def run(module, *arguments):
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def train(self, train=transformers.Trainer.train, **options):
    rows = self.train_dataset
    seen[type(self).__name__] = [str(type(rows)), repr(rows.features), rows.to_list()]
    return train(self, **options)


transformers.Trainer.train = train
shared = f"--model_name_or_path model --output_dir out --learning_rate {rate} --max_steps 1"
shared += " --use_cpu --bf16 false --report_to none --per_device_train_batch_size 2"
run("trl.scripts.sft", *shared.split(), *"--dataset_name chats --packing --max_length 32".split())
run("trl.scripts.dpo", *shared.split(), "--dataset_name", "pairs", "--precompute_ref_log_probs")

shutil.rmtree("samples", ignore_errors=True)
run("lm_eval", *"--model dummy --tasks sums --include_path task -s --output_path samples".split())
(samples,) = glob.glob("samples/*/samples_*.jsonl")
seen["lm_eval"] = [[row["doc"], row["arguments"]] for row in map(json.loads, open(samples))]
json.dump(seen, open("seen.json", "w"))
"""
TASK = """
task: sums
dataset_path: json
dataset_kwargs: {data_files: {test: sums.jsonl}}
test_split: test
output_type: multiple_choice
process_docs: !function utils.process_docs
doc_to_text: "{{query}}"
doc_to_choice: choices
doc_to_target: 0
metric_list: [{metric: acc}]
"""
TASK_CODE = """
def process_docs(dataset):
    def prepare(doc):
        return {"query": f"{doc['id']} + 1 =", "choices": [str(doc["id"] + n) for n in (1, 2)]}

    return dataset.filter(lambda doc: doc["id"] % 3).map(prepare)
"""
SUMMARY = r"^maponce: (\d+) hit, (\d+) reused, (\d+) computed, (\d+) handed back"


def python(*words):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": os.path.abspath("hf"), "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [sys.executable, *words],
        env={**os.environ, **offline},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stderr


def counts_in(log):
    (found,) = re.findall(SUMMARY, log, re.MULTILINE)
    return list(map(int, found))


def write_inputs():
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    tokenizer.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    tokenizer.save_pretrained("model")
    shape = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8)
    transformers.GPT2LMHeadModel(shape).save_pretrained("model")
    for folder in ("chats", "pairs", "task"):
        Path(folder).mkdir()
    turns = [[{"role": "user", "content": row["text"]}] * 2 for row in records(20)]
    write_rows([{"messages": messages} for messages in turns], "chats/train.jsonl")
    pairs = [{"prompt": f"Is {n} odd?", "chosen": " Yes", "rejected": " No"} for n in (1, 3, 5, 7)]
    write_rows(pairs, "pairs/train.jsonl")
    write_rows(records(9), "sums.jsonl")
    Path("task/sums.yaml").write_text(TASK)
    Path("task/utils.py").write_text(TASK_CODE)
    Path("programs.py").write_text(PROGRAMS)


def test_trl_and_lm_eval_get_the_same_rows_and_then_compute_nothing():
    def run(*words):
        return python(*words), json.loads(Path("seen.json").read_text())

    write_inputs()
    _, expected = run("programs.py", "0.1")
    assert [len(expected[name][2]) > 3 for name in ("SFTTrainer", "DPOTrainer")] == [True, True]
    assert len(expected["lm_eval"]) == 6

    log, rows = run("-m", "maponce", "run", "programs.py", "0.1")
    _, _, computed, handed_back = counts_in(log)
    assert (rows, handed_back) == (expected, 0), log
    assert computed >= 6
    assert "Warning" not in "".join(line for line in log.splitlines() if "maponce" in line)

    log, rows = run("-m", "maponce", "run", "programs.py", "0.2")
    assert (rows, counts_in(log)[1:]) == (expected, [0, 0, 0]), log
    assert "reference log probs" not in log


def test_two_ranks_of_torchrun_compute_each_row_once():
    write_rows(records(1500))
    Path("train.py").write_text("""
import json, os, time
import datasets
import torch.distributed as dist

def measure(row):
    time.sleep(0.003)
    with open("calls.log", "a") as log:
        log.write(f"{row['id']} {os.getpid()}\\n")
    return {"size": len(row["text"])}

dist.init_process_group("gloo")
rows = datasets.load_dataset("json", data_files="rows.jsonl", split="train")
dist.barrier()
json.dump(rows.map(measure).to_list(), open(f"rank{dist.get_rank()}.json", "w"))
dist.destroy_process_group()
""")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    log = python("-m", "maponce", "run", "torchrun", "--nproc-per-node=2", *address, "train.py")
    ranks = [json.loads(Path(f"rank{n}.json").read_text()) for n in (0, 1)]
    assert ranks == [measured(records(1500))] * 2
    assert len({pid for _, pid in peek()}) == 2
    assert calls() == list(range(1500))
    assert sum(counts_in(log)) == 2
