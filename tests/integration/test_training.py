"""torch, Trainer and TRL take our datasets as they take those of `datasets`."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
import torch
import transformers
import trl
from kit import calls, load, measured, on_disk, peek, records, write_rows

import maponce


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers(method):
    ds = on_disk(10).map(lambda row: {"v": [row["id"], 0.5]}).filter(lambda row: row["id"] % 2)
    loader = torch.utils.data.DataLoader(
        ds.with_format("torch", columns=["v"]),
        batch_size=3,
        num_workers=2,
        multiprocessing_context=method,
    )
    rows = torch.cat([batch["v"] for batch in loader])
    assert (rows.dtype, rows.tolist()) == (torch.float32, [[n, 0.5] for n in (1, 3, 5, 7, 9)])


def test_the_torch_format_matches():
    def read(lib):
        ds = lib.Dataset.from_dict(
            {"a": [[1, 2], [3, 4]], "r": [[1], []], "s": ["x", "y"], "d": [{"f": 0.5}] * 2}
        )
        return repr(
            [ds.with_format("torch")[key] for key in (0, [0, 1])]
            + [ds.with_format("pt", dtype=torch.float16)[0]["a"]]
        )

    assert read(maponce) == read(datasets)


def train(lib, trainer, config, rows, **options):
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        "openai-community/gpt2", pad_token="<|endoftext|>"
    )
    shape = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8)
    settings = config(
        f"{lib.__name__}-run",
        max_steps=2,
        per_device_train_batch_size=2,
        use_cpu=True,
        bf16=False,
        report_to=[],
        save_strategy="no",
        max_length=32,
        dataset_num_proc=2,
        gradient_checkpointing=False,
        **options,
    )
    write_rows(rows)
    data = lib.load_dataset(
        "json", data_files="rows.jsonl", split="train", cache_dir=f"{lib.__name__}-cache"
    )
    extra = {"ref_model": transformers.GPT2LMHeadModel(shape)} if trainer is trl.DPOTrainer else {}
    made = trainer(
        model=transformers.GPT2LMHeadModel(shape),
        args=settings,
        train_dataset=data,
        processing_class=tokenizer,
        **extra,
    )
    return made.train_dataset.with_format(None)[:], round(made.train().training_loss, 5)


@pytest.mark.filterwarnings("error::maponce.exceptions.MaponceWarning")
@pytest.mark.parametrize("strategy", ["bfd", "wrapped"])
def test_sft_with_packing(strategy):
    options = {"packing": True, "packing_strategy": strategy}
    ours, theirs = (
        train(lib, trl.SFTTrainer, trl.SFTConfig, records(30), **options)
        for lib in (maponce, datasets)
    )
    assert len(ours[0]["input_ids"]) < 30
    # With workers, `datasets` cuts its batches at their edges; ours are those of a serial run.
    assert sorted(t for row in ours[0]["input_ids"] for t in row) == sorted(
        t for row in theirs[0]["input_ids"] for t in row
    )
    assert ours[0].keys() == theirs[0].keys()
    assert ours[1] == pytest.approx(theirs[1], abs=0.1)


def test_dpo_with_precomputed_reference():
    rows = [
        {"prompt": f"Question {n}:", "chosen": " yes", "rejected": " no" * (n + 1)}
        for n in range(6)
    ]
    ours, theirs = (
        train(lib, trl.DPOTrainer, trl.DPOConfig, rows, precompute_ref_log_probs=True)
        for lib in (maponce, datasets)
    )
    assert ours == theirs


def test_a_dpo_sweep_computes_the_reference_once():
    write_rows(
        [{"prompt": f"Question {n}:", "chosen": " yes", "rejected": " no"} for n in range(4)]
    )
    batches = []

    class Trainer(trl.DPOTrainer):
        def compute_ref_log_probs(self, *arguments):
            batches[-1] += 1
            return super().compute_ref_log_probs(*arguments)

    for trial, (rate, length) in enumerate([(0.1, 32), (0.2, 32), (0.2, 16)]):
        transformers.set_seed(0)
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8))
        settings = trl.DPOConfig(
            f"trial-{trial}",
            learning_rate=rate,
            seed=trial,
            max_length=length,
            precompute_ref_log_probs=True,
            use_cpu=True,
            bf16=False,
            report_to=[],
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
        batches.append(0)
        Trainer(model, args=settings, train_dataset=load(), processing_class=tokenizer)
    assert batches == [1, 0, 1]


def test_two_ranks_of_torchrun_compute_each_row_once():
    write_rows(records(1500))
    Path("train.py").write_text(
        f"""
import json, sys, time
import torch.distributed as dist
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from kit import load, measure

dist.init_process_group("gloo")
dist.barrier()
rows = list(load().map(lambda row: time.sleep(0.002) or measure(row)))
json.dump(rows, open(f"rank{{dist.get_rank()}}.json", "w"))
dist.destroy_process_group()
"""
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    subprocess.run(
        [*command, "train.py"],
        check=True,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        timeout=300,
    )
    assert [json.loads(Path(f"rank{n}.json").read_text()) for n in (0, 1)] == [
        measured(records(1500))
    ] * 2
    assert len({pid for _, pid in peek()}) == 2
    assert calls() == list(range(1500))
