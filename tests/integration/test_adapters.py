"""Objects of the real libraries: edits miss, use does not, and workers get what was hashed."""

import pytest
from fresh import Interpreter, Lab, cases

PRELOAD = ["torch._dynamo", "transformers.modeling_utils", "spacy", "sklearn.pipeline", "tiktoken"]


@pytest.fixture(scope="module")
def interpreters():
    pair = [Interpreter(seed, preload=PRELOAD) for seed in (1, 2)]
    yield pair
    for interpreter in pair:
        interpreter.close()


@pytest.fixture
def lab(interpreters, tmp_path):
    return Lab(interpreters, tmp_path)


def programs(setup, result, edits):
    """One case for each `name: (before, after)`, where those are statements that follow `setup`."""
    template = f"{setup}\n$\ndef f(row): return {result}"
    return {name: (template, *pair) for name, pair in edits.items()}


TORCH = """
import torch
torch.manual_seed(0)
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.drop, self.k = torch.nn.Linear(2, 2), torch.nn.Dropout(1.0), 1
        self.register_buffer("shift", torch.zeros(2), persistent=False)
    def forward(self, x):
        return self.drop(self.layer(x)) * self.k + self.shift
model = Net().eval()
def double(x): return x * 2
def triple(x): return x * 3
"""
FORWARD = "model(torch.ones(2)).tolist()"
BERT = """
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
"""
TOKENISE = "tokenizer(row['text'] + '[SEP]', padding='max_length', max_length=8)['input_ids']"
GPT = """
import torch, transformers
torch.manual_seed(0)
config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=50, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config).eval()
model.generation_config.max_new_tokens = 2
"""
GENERATE = "model.generate(torch.tensor([[row['n']]])).tolist()"
SPACY = """
import spacy
from spacy.language import Language
from spacy.tokens import Doc
nlp = spacy.blank("en")
Doc.set_extension("k", default=0)
def mark(k):
    @Language.component("mark")
    def component(doc):
        doc._.k = k
        return doc
    nlp.add_pipe("mark")
def tokens(doc):
    return [(t.text, t.norm_, t.is_stop, t.is_sent_start, t.ent_type_) for t in doc], doc._.k
"""
PARSE = "tokens(nlp(row['text'] + '; x-y'))"
SKLEARN = """
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
def fit(clean=lambda texts: texts, labels=(0, 1)):
    steps = FunctionTransformer(clean), CountVectorizer(stop_words=["a"])
    pipeline = make_pipeline(*steps, DecisionTreeClassifier(random_state=0))
    return pipeline.fit(["one two", "three"], labels)
model = fit()
"""
PREDICT = "model.predict([row['text']]).tolist()"

EDITS = {
    **programs(
        TORCH,
        FORWARD,
        {
            "weight": ("", "model.layer.weight.data[0, 0] += 1"),
            "mode": ("", "model.train()"),
            "plain attribute": ("", "model.k = 2"),
            "buffer outside the state dict": ("", "model.shift += 1"),
            "hook": tuple(f"model.register_forward_hook(lambda m, x, y: y + {k})" for k in (1, 2)),
            "compiled module": tuple(
                f"model.k = {k}; model = torch.compile(model, backend='eager')" for k in (1, 2)
            ),
            "compiled function": tuple(
                f"model = torch.compile({name}, backend='eager')" for name in ("double", "triple")
            ),
            "no_grad": tuple(f"model = torch.no_grad()({name})" for name in ("double", "triple")),
            "traced": tuple(
                f"model.k = {k}; model = torch.jit.trace(model, torch.ones(2))" for k in (1, 2)
            ),
            "scripted function": tuple(
                f"model = torch.jit.script({name})" for name in ("double", "triple")
            ),
        },
    ),
    **programs(
        "import torch",
        "repr(V.get_state()[:4] if type(V) is torch.Generator else V)",
        {
            "same bytes": ("V = torch.zeros(2).bfloat16()", "V = torch.zeros(2).half()"),
            "transposed": ("V = torch.arange(4).view(2, 2)", "V = torch.arange(4).view(2, 2).T"),
            "one strided element": ("V = torch.arange(4)[1::3]", "V = torch.arange(4)[2::3]"),
            "end of a large one": (
                "V = torch.zeros(10_000_000)",
                "V = torch.zeros(10_000_000); V[-1] = 1",
            ),
            "conjugate": ("V = torch.tensor(1j)", "V = torch.tensor(1j).conj()"),
            "sparse": ("V = torch.eye(2).to_sparse()", "V = torch.ones(2, 2).to_sparse()"),
            "generator": tuple(f"V = torch.Generator().manual_seed({k})" for k in (1, 2)),
        },
    ),
    **programs(
        BERT,
        TOKENISE,
        {
            "added token": ("", "tokenizer.add_tokens(['one two'])"),
            "padding side": ("", "tokenizer.padding_side = 'left'"),
            "pad token": ("", "tokenizer.pad_token = '[MASK]'"),
            "split special tokens": ("tokenizer.split_special_tokens = True", ""),
            "normaliser": ("tokenizer.backend_tokenizer.normalizer.lowercase = False", ""),
        },
    ),
    **programs(
        BERT,
        "tokenizer.backend_tokenizer.encode(row['text']).ids",
        {"truncation left in the backend": ("tokenizer('a', truncation=True, max_length=3)", "")},
    ),
    **programs(
        GPT, GENERATE, {"generation config": ("", "model.generation_config.max_new_tokens = 3")}
    ),
    **programs(
        "import tiktoken\nranks = {bytes([n]): n for n in range(256)}",
        "encoding.encode(row['text'])",
        {
            "merge": tuple(
                f"ranks[b'{pair}'] = 256\n"
                "encoding = tiktoken.Encoding('e', pat_str='.+', mergeable_ranks=ranks, "
                "special_tokens={})"
                for pair in ("on", "tw")
            )
        },
    ),
    **programs(
        SPACY,
        PARSE,
        {
            "component": ("mark(1)", "mark(2)"),
            "extension": ("", "Doc.set_extension('k', default=1, force=True)"),
            "lexeme flag": ("nlp.vocab['x'].is_stop = True", ""),
            "norm": ("nlp.vocab['x'].norm_ = 'ex'", ""),
            "stop word": ("nlp.Defaults.stop_words.remove('two')", ""),
            "special case": ("nlp.tokenizer.add_special_case('x-y', [{'ORTH': 'x-y'}])", ""),
            "infixes": ("nlp.tokenizer.infix_finditer = None", ""),
            "sentence marks": tuple(
                f"nlp.add_pipe('sentencizer', config={{'punct_chars': list('{marks}')}})"
                for marks in (";!?", ".!?")
            ),
            "ruler": tuple(
                f"nlp.add_pipe('entity_ruler').add_patterns([dict(label='A', pattern={pattern})])"
                for pattern in ("'one two'", "[{'LOWER': 'three'}]")
            ),
        },
    ),
    **programs(
        SKLEARN,
        PREDICT,
        {
            "fit": ("", "model = fit(labels=(1, 0))"),
            "function in a pipeline": ("", "model = fit(lambda texts: ['one'] * len(texts))"),
        },
    ),
    "regex": (
        "import regex\nV = regex.compile(r'[$]')\nf = lambda row: V.findall(row['text'])",
        "o",
        "e",
    ),
    "pydantic model": (
        """
        import pydantic
        class Inner(pydantic.BaseModel):
            "$"
            n: int = pydantic.Field(gt=0)
        class Outer(pydantic.BaseModel):
            inner: Inner
            @pydantic.model_validator(mode="after")
            def check(self): return self
        def main(example=Outer(inner={"n": 1})):
            return lambda row: (Outer(inner=row), example, Outer.model_json_schema())
        f = main()
        """,
        "Old.",
        "New.",
    ),
    "pydantic dataclass and adapter": (
        """
        import pydantic, typing
        @pydantic.dataclasses.dataclass
        class Record:
            n: typing.Annotated[int, pydantic.AfterValidator(lambda n: n + $)]
        adapter = pydantic.TypeAdapter(list[Record])
        f = lambda row: adapter.validate_python([row])
        """,
        "1",
        "2",
    ),
}

USE = {
    **programs(
        TORCH,
        FORWARD,
        {
            "other hooks came first": tuple(
                f"{other}model.register_forward_hook(lambda m, x, y: y)"
                for other in ("", "Net().register_forward_hook(print); ")
            ),
            "compiled and called": tuple(
                f"model = torch.compile(model, backend='eager'); {use}" for use in ("", FORWARD)
            ),
        },
    ),
    **programs(
        BERT,
        TOKENISE,
        {"tokenizer": ("", "tokenizer(['a ' * 600, 'b'], padding=True, truncation=True)")},
    ),
    **programs(
        GPT, GENERATE, {"model that has generated": ("", "model.generate(torch.tensor([[1]]))")}
    ),
    **programs(
        SPACY + "nlp = spacy.load('en_core_web_sm')",
        PARSE,
        {"pipeline": ("", "nlp('Zyxwv ran off.')")},
    ),
    **programs(SKLEARN, PREDICT, {"estimator": ("", "model.predict(['a'])")}),
}


@cases(EDITS)
def test_an_edit_is_a_miss(lab, case):
    lab.check_edit(*case)


@cases(USE)
def test_use_is_not(lab, case):
    lab.check_harmless(*case)


@pytest.mark.parametrize(
    ("setup", "changed"),
    [
        ("model = torch.nn.BatchNorm1d(2)", ("model",)),
        ("model = torch.nn.BatchNorm1d(2).eval()", ()),
        ("inner = Net(); model = lambda x: inner.eval().to('cpu')(x)", ()),
    ],
)
def test_a_module_is_state_only_if_running_it_changes_it(lab, setup, changed):
    assert lab.run(f"{TORCH}{setup}\nf = lambda row: model(torch.eye(2))").changed == changed


def test_a_draw_from_torch_is_seen(lab):
    assert lab.run("import torch\nf = lambda row: torch.rand(1)").drew_random == "torch"
