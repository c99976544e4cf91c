"""Transcribe a folder of speech with Whisper, into transcripts.jsonl.

python transcribe.py recordings/ --num-proc 2
"""

import argparse
import os

import torch
from transformers import AutoProcessor, WhisperForConditionalGeneration

import maponce as datasets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--model", default="openai/whisper-tiny")
parser.add_argument("--num-proc", type=int)
args = parser.parse_args()

processor = AutoProcessor.from_pretrained(args.model)
model = WhisperForConditionalGeneration.from_pretrained(args.model)


def transcribe(row):
    audio = row["audio"]
    inputs = processor(audio["array"], sampling_rate=audio["sampling_rate"], return_tensors="pt")
    with torch.no_grad():
        ids = model.generate(inputs.input_features, language="en", max_new_tokens=100)
    text = processor.batch_decode(ids, skip_special_tokens=True)[0].strip()
    return {"file": os.path.basename(audio["path"]), "text": text}


clips = datasets.load_dataset("audiofolder", data_dir=args.folder, split="train")
clips = clips.cast_column("audio", datasets.Audio(sampling_rate=16_000))
clips.map(transcribe, remove_columns=["audio"], num_proc=args.num_proc).to_json("transcripts.jsonl")
