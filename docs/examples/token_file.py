"""Write train.bin and val.bin, flat files of GPT-2 token ids, as nanoGPT reads them.

python token_file.py corpus.txt --num-proc 16
"""

import argparse

import numpy as np
import tiktoken
from huggingface_hub import hf_hub_download
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str

import maponce as datasets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+")
parser.add_argument("--num-proc", type=int)
args = parser.parse_args()

# The same as tiktoken.get_encoding("gpt2"), from the files of the model on the Hub.
files = [hf_hub_download("openai-community/gpt2", name) for name in ("merges.txt", "vocab.json")]
encoding = tiktoken.Encoding(
    "gpt2",
    pat_str=r50k_pat_str,
    mergeable_ranks=data_gym_to_mergeable_bpe_ranks(*files),
    special_tokens={"<|endoftext|>": 50256},
)


def encode(row):
    ids = [*encoding.encode_ordinary(row["text"]), encoding.eot_token]
    return {"ids": ids, "len": len(ids)}


text = datasets.load_dataset("text", data_files=args.files, split="train", sample_by="paragraph")
# Map before splitting: new text then costs only itself, though it moves the split.
tokens = text.map(encode, remove_columns=["text"], num_proc=args.num_proc)
splits = tokens.train_test_split(test_size=0.05, seed=0)

for name, split in (("train", splits["train"]), ("val", splits["test"])):
    with open(f"{name}.bin", "wb") as file:
        for batch in split.with_format("numpy").iter(batch_size=10_000):
            np.concatenate(batch["ids"]).astype(np.uint16).tofile(file)
    print(f"{name}.bin: {sum(split['len'])} tokens")
