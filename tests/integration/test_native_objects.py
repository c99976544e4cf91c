"""Objects whose state is native: edits miss, use does not, and workers get what was hashed."""

import pytest
from fresh import Interpreter, Lab, cases
from kit import records, run, write_rows


@pytest.fixture(scope="module")
def interpreters():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
        patch.setenv("NLTK_DATA", ".")
        preload = ["albumentations", "numba", "nltk.corpus", "onnx.parser"]
        pair = [Interpreter(seed, preload=preload) for seed in (1, 2)]
    yield pair
    for interpreter in pair:
        interpreter.close()


@pytest.fixture
def lab(interpreters, tmp_path):
    return Lab(interpreters, tmp_path)


def edit(setup, result, before, after):
    return f"{setup}\ndef f(row): return {result}\n", before, after


ONNX = """
import numpy, onnx.parser, onnxruntime
onnxruntime.disable_telemetry_events()
text = '<ir_version: 8, opset_import: ["" : 13]> g (float[1] x) => (float[1] y) { y = $(x, x) }'
session = onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
"""
FASTTEXT = """
import fasttext
open("train.txt", "w").write("__label__$ one two\\n__label__z Three\\n" * 20)
model = fasttext.train_supervised("train.txt", dim=4, thread=1, verbose=0, bucket=0, epoch=1)
"""
FAISS = """
import faiss, numpy
points = numpy.random.default_rng(0).random((400, 2), "float32")
index = faiss.index_factory(2, "IVF8,Flat")
index.train(points); index.add(points)
index.nprobe, index.max_codes = 8, $
"""
LXML = "from lxml import etree\n"
EDITS = {
    "numba function": edit(
        "import numba\nK = $\n@numba.njit\ndef g(n): return n * K", "g(row['n'])", "2", "3"
    ),
    "numba ufunc": edit(
        "import numba\n@numba.vectorize(['i8(i8)'])\ndef g(n): return n * $",
        "g(row['n'])",
        "2",
        "3",
    ),
    "a setting that a native pickle lacks": edit(
        FAISS, "index.search(points[:1], 90)[1]", "0", "5"
    ),
    "rdkit property": edit(
        "from rdkit import Chem\nwater = Chem.MolFromSmiles('O'); water.SetProp('label', '$')",
        "water.GetProp('label')",
        "a",
        "b",
    ),
    "shapely precision": edit(
        "import shapely\nshape = shapely.set_precision(shapely.Point(0, 0), $)",
        "shape.buffer(3.3).area",
        "1",
        "2",
    ),
    "ahocorasick": edit(
        "import ahocorasick\nA = ahocorasick.Automaton(); A.add_word('o', $); A.make_automaton()",
        "list(A.iter(row['text']))",
        "1",
        "2",
    ),
    "a frame that SQL names": edit(
        "import duckdb, pyarrow\nprices = pyarrow.table({'a': [$]})",
        "duckdb.sql('select a from prices').fetchall()",
        "1",
        "2",
    ),
    "lxml strings": edit(
        LXML + "find = etree.XPath('//a/text()', smart_strings=$)",
        "type(find(etree.XML('<a>b</a>'))[0])",
        "True",
        "False",
    ),
    "onnxruntime": edit(ONNX, "session.run(None, {'x': numpy.float32([row['n']])})", "Add", "Mul"),
    "fasttext": edit(FASTTEXT, "sorted(model.predict([row['text']], k=2)[0][0])", "a", "b"),
    "lxml path": edit(
        LXML + "find = etree.XPath('//x:a/text()', namespaces={'x': '$'})",
        "find(etree.XML('<a xmlns=\"one\">b</a>'))",
        "one",
        "two",
    ),
    "lxml parser": edit(
        LXML + "parser = etree.HTMLParser(remove_comments=$)",
        "etree.tostring(etree.fromstring('<p><!-- a --></p>', parser))",
        "True",
        "False",
    ),
    "lxml element": edit(LXML + "node = etree.XML('<a><b/>$</a>')[0]", "node.tail", "x", "y"),
    "loguru": edit(
        "from loguru import logger\nlogger.add('run.log', enqueue=True)",
        "logger.info('row') or $",
        "1",
        "2",
    ),
    "albumentations": edit(
        "import albumentations as A, numpy\nstep = A.Compose([A.Resize($, 4), A.Normalize()])",
        "step(image=numpy.zeros((8, 8, 3), 'uint8'))['image'].shape",
        "4",
        "6",
    ),
}


@cases(EDITS)
def test_an_edit_is_a_miss_and_use_is_not(lab, case):
    original, _ = lab.check_edit(*case)
    used = lab.run(case[0].replace("$", case[1]) + "f({'n': 1, 'text': 'one'})")
    assert used.digest == original.digest


def test_a_typed_list_counts_by_its_items(lab):
    source = """
    from maponce._identity import digest_of_value, identify
    from maponce._shipping import receive, ship
    import numba
    lists = [numba.typed.List([n]) for n in (1, 1, 2)]
    sent = receive(ship(identify(lambda row, items=lists[2]: items[0], {})))
    found = len(set(map(digest_of_value, lists))), sent.function({})
    f = lambda row: found
    """
    assert lab.run(source).rows[0] == "(2, 2)"


def test_a_lazy_corpus_counts_by_its_files_whether_or_not_it_is_loaded(lab):
    def digest(use, word):
        source = "from nltk.corpus import stopwords\nf = lambda row: stopwords.words('english')\n"
        result = lab.run(f"{source}{use}\n# file: corpora/stopwords/english\n{word}\n")
        assert (result.rows[0], result.changed) == (repr([word]), ())
        return result.digest

    assert digest("", "the") == digest("f({})", "the") != digest("", "and")


@pytest.mark.parametrize(
    ("made", "use"),
    [
        ("table prices as select 1", "sql('from prices')"),
        ("table prices as select 1", "sql('from main.PRICES')"),
        ("view prices as select 1", "view('prices')"),
        ("macro prices(n) as n * 2", "sql('select prices(3)')"),
        ("macro prices() as table select 1", "execute('select * from prices()')"),
    ],
)
def test_what_was_made_on_duckdb_s_default_connection_is_warned_of(lab, made, use):
    source = f"""
    import duckdb, maponce
    duckdb.execute("create table other as select 1; create {made}")
    @maponce.transform($)
    def f(row): return duckdb.{use}.fetchall()
    """
    assert 'ignore=["prices"]' in lab.run(source.replace("$", "")).doubts[0]
    assert lab.run(source.replace("$", "ignore=['prices']")).doubts == []


def test_an_engine_that_has_not_connected_is_a_database_all_the_same(lab):
    source = (
        "import sqlalchemy\nengine = sqlalchemy.create_engine('sqlite://')\nf = lambda row: engine"
    )
    assert lab.run(source).failure.startswith("engine (a sqlalchemy.Engine) cannot be hashed")


def test_a_model_that_has_used_openmp_works_in_forked_workers():
    write_rows(records(4))
    script = """
    import numpy
    from sklearn.ensemble import HistGradientBoostingClassifier
    points = numpy.random.default_rng(0).random((2000, 4))
    model = HistGradientBoostingClassifier(max_iter=3).fit(points, points[:, 0] > 0.5)
    count = lambda row: {"out": int(model.predict(points).sum())}
    print(json.dumps(load().map(count, num_proc=2)["out"] == [count({})["out"]] * 4))
    """
    assert run(script, OMP_NUM_THREADS="2")
