"""What is heard of a run that uses real libraries."""

from kit import run

COMPILED = """
import torch

def scale(tensor):
    return tensor * int(os.environ.get("scale".upper(), "2"))

compiled = torch.compile(scale, backend="eager", fullgraph=True)
data = maponce.Dataset.from_dict({"n": [1, 2]})
function = lambda row: {"v": int(compiled(torch.tensor(row["n"])))}
rows = list(data.map(function)["v"])
with open(__file__, "a") as script:
    script.write("# an unrelated edit")
hits = [data.explain(function).hit]
os.environ["SCALE"] = "3"
print(json.dumps([rows, [*hits, data.explain(function).hit]]))
"""

OFFLOADED = """
import torch, transformers

config = transformers.LlamaConfig(
    vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=32, num_attention_heads=1
)
data, agrees = maponce.Dataset.from_dict({"n": [1]}), []
for seed in (0, 1):
    torch.manual_seed(seed)
    transformers.LlamaModel(config).save_pretrained("checkpoint")
    model = transformers.LlamaModel.from_pretrained(
        "checkpoint", device_map={"": "disk"}, offload_folder="offload"
    )
    function = lambda row: {"v": model(torch.tensor([[row["n"]]]))[0][0, 0, 0].item()}
    agrees.append(data.map(function)[0]["v"] == function(data[0])["v"])
print(json.dumps(agrees))
"""


def test_a_compiled_function_keeps_its_graph_and_its_variable_counts_but_not_its_source(cache):
    assert run(COMPILED) == [[2, 4], [True, False]]


def test_weights_that_stay_on_disk_count(cache):
    assert run(OFFLOADED) == [True, True]
