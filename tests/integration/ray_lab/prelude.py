"""Copied beside each driver script. Far nodes cannot import it, so it has to be sent to them."""

import json
import os
import sys
import time

import maponce

SHARED = sys.argv[1]  # a folder that every node sees
NEAR = maponce.RayExecutor()
FAR = maponce.RayExecutor(num_cpus=0, num_gpus=1)  # only the far node has GPUs, in name
ONE_FAR = maponce.RayExecutor(num_workers=1, num_cpus=0, num_gpus=1)
RAY = {"near": NEAR, "far": FAR}[sys.argv[2]]


def report(value):
    print("report", json.dumps(value), flush=True)


def numbers(count):
    with open("numbers.jsonl", "w") as file:
        file.writelines(json.dumps({"n": n, "text": f"row {n}"}) + "\n" for n in range(count))
    return maponce.load_dataset("json", data_files="numbers.jsonl", split="train")


def failure(call):
    """The class, message and notes of the exception that a call raises."""
    try:
        call()
    except Exception as error:
        return "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    raise AssertionError("it did not fail")


def place():
    """Tells near from far."""
    return os.stat("/proc/self/ns/mnt").st_ino


def note_call(n):
    with open(os.path.join(SHARED, "calls"), "a") as log:
        log.write(f"{n} {os.getpid()} {place()}\n")


@maponce.transform(ignore=[SHARED])
def dawdle(row):
    """Slow until the test says otherwise."""
    note_call(row["n"])
    if not os.path.exists(os.path.join(SHARED, "hurry")):
        time.sleep(0.05)
    return {"square": row["n"] ** 2}
