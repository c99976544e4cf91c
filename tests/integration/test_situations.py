"""Five situations that defeat `datasets`, each through the public API and with no help.

Each script runs twice. The first run maps with workers and checks them against a plain loop. The
second has another hash seed and must be a hit. Any warning from maponce is an error.
"""

import os
import subprocess
import sys

import pytest
from fresh import write_project

MAIN = """
import multiprocessing, sys, warnings
import maponce
from maponce.exceptions import MaponceWarning

warnings.simplefilter("error", MaponceWarning)
method, run = sys.argv[1:]
multiprocessing.set_start_method(method, force=True)
rows = [{"text": text} for text in ("Ada lives in London.", "Two words", "a b c d e", "Hello")]
dataset = maponce.Dataset.from_list(rows)
for f in functions:
    assert dataset.explain(f).hit == (run == "second"), dataset.explain(f)
    mapped = dataset.map(f, num_proc=2)
    if run == "first":
        assert list(mapped) == [{**row, **f(row)} for row in rows]
        assert dataset.explain(f).hit, dataset.explain(f)  # using it has changed nothing
"""

WHISPER = """
import numpy as np, torch, transformers

name = "openai/whisper-tiny"
processor = transformers.AutoProcessor.from_pretrained(name)
model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
model = torch.compile(model, backend="eager")

def listen(row):
    sound = np.cos(np.arange(8000) / len(row["text"]))
    inputs = processor(sound, sampling_rate=16000, return_tensors="pt")
    tokens = model.generate(inputs.input_features, language="en", max_new_tokens=2)
    return {"heard": processor.batch_decode(tokens)[0]}

functions = [listen]
"""

TIKTOKEN = """
import json, tiktoken
from huggingface_hub import hf_hub_download

with open(hf_hub_download("openai-community/gpt2", "vocab.json")) as file:
    words = [word.replace("\\u0120", " ") for word in json.load(file)]
pieces = [bytes([n]) for n in range(256)] + [word.encode() for word in words if word.isascii()]
ranks = {piece: rank for rank, piece in enumerate(dict.fromkeys(pieces))}
encoding = tiktoken.Encoding("gpt2", pat_str=r" ?\\S+", mergeable_ranks=ranks, special_tokens={})

class Encoder:
    def __init__(self):
        self.encoding = encoding

    def __call__(self, row):
        return {"ids": self.encoding.encode(row["text"])}

functions = [lambda row: {"ids": encoding.encode(row["text"])}, Encoder()]
"""

SPACY = """
import functools, spacy

nlp = spacy.load("en_core_web_sm")

def entities(pipeline, row):
    return {"found": [f"{token.lemma_} {token.ent_type_}" for token in pipeline(row["text"])]}

class Annotator:
    def __init__(self):
        self.pipeline = nlp

    def annotate(self, row):
        return entities(self.pipeline, row)

by_language = {"en": [nlp]}
functions = [
    Annotator().annotate,
    functools.partial(entities, nlp),
    lambda row: entities(by_language["en"][0], row),
]
"""

LOGGER = """
import transformers
from transformers.testing_utils import CaptureLogger

tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", model_max_length=2)
logger = transformers.utils.logging.get_logger("transformers.tokenization_utils_base")

def tokenize(row):
    with CaptureLogger(logger) as captured:
        encoded = tokenizer(row["text"])
    if captured.out:
        logger.warning("A long row will be split.")
    return {"ids": encoded["input_ids"]}

functions = [tokenize]
"""

POLARS = """
import reports

functions = [lambda row: {"title": reports.title(row["text"])}]
"""

REPORTS = """
# file: reports.py
import polars as pl

shuffled = pl.DataFrame({"n": range(100)}).sample(fraction=1, shuffle=True)

def title(text):
    return text.title()
"""

SITUATIONS = {
    "compiled Whisper": WHISPER,
    "tiktoken": TIKTOKEN,
    "spaCy": SPACY,
    "captured logger": LOGGER,
    "module with a polars frame": POLARS,
}


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("script", SITUATIONS.values(), ids=SITUATIONS)
def test_situation(script, method, tmp_path):
    write_project(tmp_path, script + MAIN + REPORTS)
    for seed, run in enumerate(["first", "second"], 1):
        done = subprocess.run(
            [sys.executable, "main.py", method, run],
            env={**os.environ, "PYTHONHASHSEED": str(seed)},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
