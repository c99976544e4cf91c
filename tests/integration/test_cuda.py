"""Workers on a real GPU. Each script is a new process, since CUDA cannot be stopped again."""

import shutil

import pytest
from kit import records, run, write_rows

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")

SCRIPT = """
import multiprocessing, warnings
import torch
from maponce.exceptions import MaponceWarning

def started_by():
    return "fork" if b"job.py" in Path("/proc/self/cmdline").read_bytes() else "spawn"

{setup}

def f(row):
    return {{"out": {result}, "by": started_by()}}

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", MaponceWarning)
    made = load().map(f, num_proc={num_proc})
kinds = [each.category.__name__ for each in caught if issubclass(each.category, MaponceWarning)]
print(json.dumps([made["out"][:], made["by"][0], kinds]))
"""
ON_THE_GPU = "int(torch.tensor(row['id'], device='cuda') * 2)"
MODEL = """
model = torch.nn.Linear(1, 1, bias=False).requires_grad_(False).cuda()
model.weight.fill_(2)
"""


def outcome(setup, result, num_proc=2):
    write_rows(records(4))
    return run(SCRIPT.format(setup=setup, result=result, num_proc=num_proc))


@pytest.mark.parametrize(
    ("setup", "result", "method"),
    [
        ("", ON_THE_GPU, "fork"),
        ("torch.cuda.device_count()", ON_THE_GPU, "fork"),
        ("torch.cuda.is_available()", ON_THE_GPU, "spawn"),
        ("torch.cuda.is_available()", "row['id'] * 2", "fork"),
        ("torch.zeros(1, device='cuda')", ON_THE_GPU, "spawn"),
        (
            "multiprocessing.set_start_method('fork'); torch.cuda.is_available()",
            ON_THE_GPU,
            "spawn",
        ),
        (MODEL, "int(model(torch.tensor([float(row['id'])], device='cuda')))", "spawn"),
        ("two = torch.tensor(2, device='cuda')", "int(two * row['id'])", "spawn"),
        ("import cupy; cupy.zeros(1)", "int(cupy.array(row['id']) * 2)", "spawn"),
    ],
)
def test_workers_are_forked_unless_that_would_cost_them_the_gpu(setup, result, method):
    if "cupy" in setup:
        pytest.importorskip("cupy")
    assert outcome(setup, result) == [[0, 2, 4, 6], method, []]


@pytest.mark.parametrize("num_proc", [None, 2])
def test_starting_cuda_is_no_draw_but_a_draw_on_it_is(num_proc):
    assert outcome("", ON_THE_GPU, num_proc)[2] == []
    assert outcome("", "torch.rand(1, device='cuda').item()", num_proc)[2] == ["RandomnessWarning"]


def test_weights_on_the_gpu_count_by_content():
    result = "saw(0) or int(model(torch.ones(1, device='cuda')))"
    assert outcome(MODEL, result, None)[0] == [2] * 4
    assert outcome(MODEL + "model.weight += 1", result, None)[0] == [3] * 4
