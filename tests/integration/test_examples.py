"""The scripts in docs/examples, as they are and with only the import changed back."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoTokenizer

import maponce

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")


def example(name, *arguments, library="maponce"):
    script = Path(f"{library}_{name}")
    script.write_text(
        (EXAMPLES / name).read_text().replace("import maponce as", f"import {library} as")
    )
    environment = {**os.environ, "TIKTOKEN_CACHE_DIR": ""}
    done = subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert not any(word in done.stderr for word in ("FingerprintWarning", "StatefulWarning"))
    return done


@pytest.fixture
def corpus():
    assert DICTIONARY.exists(), "install Debian's dict-gcide"
    with gzip.open(DICTIONARY, "rt", encoding="latin-1") as dictionary:
        Path("corpus.txt").write_text(dictionary.read(600_000), "utf-8")
    return "corpus.txt"


def test_causal_lm_gives_the_rows_and_the_loss_of_datasets_and_then_hits(corpus):
    options = [corpus, "--block-size", "64", "--train-steps", "3", "--save"]
    ours = example("causal_lm.py", *options, "ours", "--num-proc", "16")
    theirs = example("causal_lm.py", *options, "theirs", library="datasets")
    assert maponce.load_from_disk("ours").data == maponce.load_from_disk("theirs").data
    assert ours.stdout.splitlines()[-1] == theirs.stdout.splitlines()[-1]
    assert "map(tokenize)" in ours.stderr
    assert "map(" not in example("causal_lm.py", corpus, "--block-size", "64").stderr


def test_the_token_file_holds_the_text(corpus):
    example("token_file.py", corpus, "--num-proc", "2")
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    ids = np.concatenate([np.fromfile(name, np.uint16) for name in ("train.bin", "val.bin")])
    paragraphs = tokenizer.decode(ids.tolist(), clean_up_tokenization_spaces=False).split(
        "<|endoftext|>"
    )[:-1]
    source = maponce.load_dataset("text", data_files=corpus, split="train", sample_by="paragraph")
    assert sorted(paragraphs) == sorted(source["text"])


def test_whisper_transcribes_a_folder_of_speech():
    def speak(name, sentence):
        subprocess.run(["espeak-ng", "-s", "130", "-w", f"speech/{name}.wav", sentence], check=True)

    def transcripts():
        return [
            json.loads(line)["text"].lower()
            for line in Path("transcripts.jsonl").read_text().splitlines()
        ]

    Path("speech").mkdir()
    speak("a", "Good morning, how are you today?")
    speak("b", "Thank you very much for your help.")
    example("transcribe.py", "speech", "--num-proc", "2")
    assert ("morning" in transcripts()[0], "thank you" in transcripts()[1]) == (True, True)
    speak("b", "What time is it in London?")
    assert "1 reused, 1 to run" in example("transcribe.py", "speech", "--num-proc", "2").stderr
    assert "time" in transcripts()[1]
