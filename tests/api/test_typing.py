"""What a type checker, and so an editor, makes of a user's script."""

import re
import subprocess
import sys
from pathlib import Path

SETTING = """
import maponce
from maponce import Dataset, DatasetDict, load_dataset

splits = load_dataset("json", data_files="a.jsonl")
ds = load_dataset("json", data_files="a.jsonl", split="train")
stream = load_dataset("owner/name", split="train", streaming=True)
"""
TYPES = {
    "splits": "DatasetDict",
    "ds": "Dataset",
    "stream": "IterableDataset",
    "load_dataset('owner/name', 'config', streaming=True)['train']": "IterableDataset",
    "load_dataset('folder', None, None, None, 'test')": "Dataset",
    "load_dataset('folder', split=maponce.Split.TEST, num_proc=2)": "Dataset",
    "load_dataset('folder', split=['train', 'test'])": "list[Dataset]",
    "load_dataset('folder', split={'small': 'train[:5]'})": "DatasetDict",
    "maponce.load_from_disk('saved')": "Dataset | DatasetDict",
    "Dataset.load_from_disk('saved')": "Dataset",
    "DatasetDict.from_csv({'train': 'a.csv'})": "DatasetDict",
    "maponce.from_hf(ds)": "Dataset",
    "maponce.from_hf(splits)": "DatasetDict",
    "maponce.concatenate_datasets([ds, ds])": "Dataset",
    "maponce.interleave_datasets([ds, ds], seed=0)": "Dataset",
    "maponce.interleave_datasets([stream, stream])": "IterableDataset",
    "ds.map(lambda row: row, num_proc=2).filter(bool).shuffle(0).select([0])": "Dataset",
    "ds.train_test_split(0.1)['test']": "Dataset",
    "ds['text']": "Column",
    "list(ds[0])": "list[str]",
    "list(ds.to_dict())": "list[str]",
    "splits.map(lambda row: row, batched=True).remove_columns('text').sort('n')": "DatasetDict",
    "splits.with_format('numpy')['train']": "Dataset",
    "splits.num_rows": "dict[str, int]",
    "splits.column_names": "dict[str, list[str]]",
}
MISTAKES = ["splits.rename_column('only one')", "splits.sort('n', reverse=1.5)", "ds.select()"]


def test_results_have_real_types_and_mistakes_are_found():
    lines = [*SETTING.splitlines(), *(f"reveal_type({code})" for code in TYPES), *MISTAKES]
    Path("script.py").write_text("\n".join(lines))
    # Other libraries are left unread, which would take a minute.
    Path("mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = skip\n[mypy-maponce.*]\nfollow_imports = silent\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "script.py"], capture_output=True, text=True
    )
    revealed = re.findall(r'Revealed type is "(.*)"', done.stdout)
    found = [re.sub(r"[\w.]+\.", "", name) for name in revealed]
    assert dict(zip(TYPES, found, strict=False)) == TYPES, done.stdout + done.stderr
    faulty = re.findall(r"script.py:(\d+): error", done.stdout)
    assert [lines[int(number) - 1] for number in faulty] == MISTAKES
