import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maponce._arrow.features import NULL, ClassLabel, List, Value
from maponce._arrow.infer import infer
from maponce._io.read.csv.cells import parse_grid
from maponce._io.read.csv.dialect import Dialect
from maponce._io.read.csv.values import Spelling
from maponce._io.read.options import CsvOptions
from maponce.exceptions import DatasetGenerationError, DataWarning, MaponceWarning, UnsupportedError

CLEAN = 'sku,note,price\n1,"tea, green",2.5\n2,café,10.25\n3,jam,0.5\n'
ROWS = [
    {"sku": 1, "note": "tea, green", "price": 2.5},
    {"sku": 2, "note": "café", "price": 10.25},
    {"sku": 3, "note": "jam", "price": 0.5},
]
SEMICOLONS = "sku;note;price\n1;tea, green;2,5\n2;café;10,25\n3;jam;0,5\n"
TABS = "sku\tnote\tprice\n1\ttea, green\t2.5\n2\tcafé\t10.25\n3\tjam\t0.5\n"
SAVED_AS = {
    "clean": CLEAN,
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": TABS.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "semicolons and points": TABS.replace("\t", ";"),
    "tabs": TABS,
    "pipes": TABS.replace("\t", "|"),
    "sep line": "sep=;\r\n" + SEMICOLONS,
    "blank rows": "\n" + CLEAN.replace("\n2", "\n\n  \n2") + "\n\n",
    "trailing separators in rows": CLEAN.replace("5\n", "5,\n"),
    "spaced": 'sku, note, price\n1, "tea, green", 2.5\n2, café, 10.25\n3, jam, 0.5\n',
    "spaced but for quotes": CLEAN.replace(",", ", ").replace(' "tea,  ', '"tea, '),
    "padded quotes": CLEAN.replace('green"', 'green"  '),
    "padded names": CLEAN.replace("sku,note,price", "sku ,note ,price "),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("small", [False, True])
def test_files_as_people_save_them(load, request, content, small):
    if small:
        request.getfixturevalue("small_blocks")
    assert repr(load.rows("t.csv", content)) == repr(ROWS)


@pytest.mark.parametrize(
    "content",
    [
        "Stock\n" + CLEAN,
        "Stock list,,\n,,\n" + CLEAN,
        "Stock, by price\n\n" + SEMICOLONS,
        "Shop,North\nDay,2024-01-31\nBy,Ada\nPage,1\n\n" + CLEAN,
        "Item,,Money\n" + CLEAN,
    ],
)
def test_title_rows_are_left_out_with_a_warning(load, content):
    with pytest.warns(MaponceWarning, match=r"t\.csv, line \d.*skiprows="):
        assert load.rows("t.csv", content) == ROWS


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",text\n0,a\n1,b\n", ["Unnamed: 0", "text"]),
        ("text,\nab,cd\nef,gh\n", ["text", "Unnamed: 1"]),
        ("text\nred;green;blue\nx;y;z\n", ["text"]),
        ("a,a,a.1\n1,2,3\n4,5,6\n", ["a", "a.2", "a.1"]),
        ("id,tags\n1,a|b|c\n2,d|e|f\n", ["id", "tags"]),
    ],
)
def test_a_header_is_not_taken_for_a_title(load, content, names):
    table = load.table("t.csv", content)
    assert (list(table.features), len(table)) == (names, 2)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["None", "NA", "good", ""], ["None", "NA", "good", None]),
        (["None", "null"], ["None", "null"]),
        (["1", "NA", "", "+2", " 3 "], [1, None, None, 2, 3]),
        (["1", "2.5", "1e3", "-inf", ".5"], [1.0, 2.5, 1000.0, float("-inf"), 0.5]),
        (["0.1234567890123456789"], [0.1234567890123456789]),
        (["True", "false", ""], [True, False, None]),
        (["True", "1"], ["True", "1"]),
        (["+4915112345678"], ["+4915112345678"]),
        (["1", str(2**64 - 1)], [1, 2**64 - 1]),
        (["-1", str(2**64 - 1)], ["-1", str(2**64 - 1)]),
        (["0.5", str(2**53 + 1)], ["0.5", str(2**53 + 1)]),
        (["2024-03-14", "0x10"], ["2024-03-14", "0x10"]),
        (["", ""], [None, None]),
    ],
)
def test_types_lose_nothing(load, cells, values):
    content = "k,v\n" + "".join(f"k,{cell}\n" for cell in cells)
    assert load.column("t.csv", content) == repr(values)


def test_a_type_that_changes_late(load, small_blocks):
    rows = "".join(f"{n},{n}.50,NA,\n" for n in range(40))
    with pytest.warns(MaponceWarning, match="line 42: the column 'b' .* 'soon'"):
        found = load.rows("t.csv", f"a,b,c,\n{rows}0.5,soon,3,extra\n")
    assert repr(found[7]) == repr({"a": 7.0, "b": "7.50", "c": None, "Unnamed: 3": None})
    assert found[40] == {"a": 0.5, "b": "soon", "c": 3, "Unnamed: 3": "extra"}


def test_decimal_commas(load):
    assert load.column("t.csv", "a;b\n0,5;1,250\n") == "[1.25]"
    assert load.column("t.csv", "a;b\nx;1.234,5\ny;2.000\n") == "[1234.5, 2000.0]"
    assert load.column("t.csv", "a;b\nx;1.250\n", decimal=",", thousands=".") == "[1250]"
    assert load.column("t.csv", 'a,b\nx,"1,250"\n', thousands=",") == "[1250]"
    with pytest.warns(MaponceWarning, match="decimal=','"):
        assert load.column("t.tsv", "a\tb\nx\t8,20\n") == "['8,20']"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\nx;7\ny;1,250\n", r"line 3: '1,250' .* decimal=','"),
        ("a;b\n0,5;1.250\n", r"line 2: '1.250' .* thousands='\.'"),
        ('a,b\n1,"x\ny"\n2,3,4\n5,6\n', "line 4: the row has 3 fields.*on_bad_lines="),
        ('a,b\n1,x\n2,"open\n3,y\n', "line 3: .* never closed.*quoting=3"),
        ('a,b\n1,"open\n2,y\n3,"z"\n', "line 2: .* closed mid-field"),
        (CLEAN.encode("cp1252"), "line 3: the byte 0xe9 .*encoding='cp1252'"),
        (f"```csv\n{CLEAN}```\n", "line 1: .*Markdown"),
        ("text\nhello, world\nfine, thanks\n", "line 2: the row has 2 fields"),
    ],
)
def test_what_is_ambiguous_names_the_line_and_the_option(load, content, message):
    with pytest.raises(DatasetGenerationError, match=rf"t\.csv, {message}"):
        load.table("t.csv", content)


def tabs(*texts):
    return "id\ttext\tlabel\n" + "".join(f"{n}\t{text}\t0\n" for n, text in enumerate(texts))


def texts_in(load, content, **options):
    return [row["text"] for row in load.rows("t.tsv", content, **options)]


PLAIN = ["plain words"] * 300


@pytest.mark.parametrize(
    "texts",
    [
        ['"Great" film', '"so it begins', 'the end"'],
        [*PLAIN, '"Sure," she said.'],
        [*PLAIN, '"never closed', "more"],
        ['a 5" disk', *PLAIN],
    ],
)
def test_tabs_without_quoting_keep_their_quotes(load, small_blocks, texts):
    assert texts_in(load, tabs(*texts)) == texts


@pytest.mark.parametrize(
    ("texts", "line"),
    [
        (['"An opening quote', "the middle", 'and its end"'], 2),
        ([*PLAIN, '"opens', *PLAIN, 'closes"'], 302),
        (['"7"', *PLAIN, '"Sure," she said.'], 303),
    ],
)
def test_quotes_that_could_be_read_both_ways_stay_text(load, small_blocks, texts, line):
    with pytest.warns(DataWarning, match=f"line {line}: .*quoting=3.*quoting=0"):
        assert texts_in(load, tabs(*texts)) == texts
    assert texts_in(load, tabs(*texts), quoting=3) == texts


def test_stray_quotes_do_not_join_cells(load):
    assert load.rows("t.tsv", 'a\tb\tc\n"x\ty"\tz\n') == [{"a": '"x', "b": 'y"', "c": "z"}]


def test_tabs_with_quoting_keep_it(load, small_blocks):
    texts = ["a\t0\n1\tb", *PLAIN, 'say "hi"', "two\nlines", "a\ttab"]
    rows = [("id", "text", "label"), *((n, text, 0) for n, text in enumerate(texts))]
    csv.writer(written := io.StringIO(), delimiter="\t").writerows(rows)
    assert texts_in(load, written.getvalue()) == texts
    with pytest.raises(DatasetGenerationError, match="never closed"):
        texts_in(load, written.getvalue() + '9\t"cut sho')
    with pytest.warns(DataWarning, match="bare quotes.*quoting=3"):
        assert texts_in(load, tabs('"Yes"', 'a 5" disk')) == ["Yes", 'a 5" disk']


@pytest.mark.parametrize(
    ("content", "message", "rows"),
    [
        ("a,b\n1,2\n,\n3,4\n", "line 3: .*skip_blank_lines=False", [[1, 2], [3, 4]]),
        ("a\n1\n\n3\n", "line 3: .*skip_blank_lines=False", [[1], [3]]),
        ("a,,b,\n1,,2,\n", "Unnamed: 1.*Unnamed: 3.*usecols=", [[1, 2]]),
        ("a,b\n1,NA\n2,US\n", r"\['b'\].*na_values=", [[1, "NA"], [2, "US"]]),
    ],
)
def test_what_is_left_out_or_in_doubt_is_said_on_each_load(load, content, message, rows):
    for name in ("t.csv", "renamed.csv"):
        with pytest.warns(DataWarning, match=f"{name}.*{message}"):
            assert [list(row.values()) for row in load.rows(name, content)] == rows


@pytest.mark.parametrize("sep", ",;\t")
def test_r_writes_a_missing_text_as_na_without_quotes(load, small_blocks, sep):
    content = '"","s","none"\n"1","NA",NA\n"2",NA,NA\n"3","x,NA,\nNA\n",NA\n'.replace(",", sep)
    assert load.rows("t.csv", content) == [
        {"Unnamed: 0": n, "s": text, "none": None}
        for n, text in enumerate(["NA", None, f"x{sep}NA{sep}\nNA\n"], 1)
    ]
    assert load.column("t.csv", content, keep_default_na=False) == "['NA', 'NA', 'NA']"


def test_r_writes_no_name_above_the_names_of_rows(load):
    content = '"x"\t"s"\n"r1"\t1\tNA\n"r2"\t2\t"b"\n'
    with pytest.raises(DatasetGenerationError, match="index_col=0"):
        load.table("t.tsv", content.replace('"', ""))
    assert load.rows("t.tsv", content, index_col=0) == [
        {"x": 1, "s": None, "__index_level_0__": "r1"},
        {"x": 2, "s": "b", "__index_level_0__": "r2"},
    ]


def test_a_line_terminator_is_seen_across_reads(load, small_blocks):
    texts = ["x" * n + "\r." for n in range(70)]
    content = "text\r\n" + "".join(f"{text}\r\n" for text in texts)
    assert texts_in(load, content, lineterminator="\n") == texts


def test_short_rows_are_filled_with_a_warning(load):
    with pytest.warns(MaponceWarning, match="line 3: the row has 1 fields"):
        assert load.column("t.csv", "a,b\n1,2\n3\n") == "[2, None]"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1,x\n2,y\n", {"header": None}),
        ("1,x\n2,y\n", {"column_names": ["n", "s"]}),
        ("a,b\n1,x\n", {"names": ["n", "s"], "header": 0}),
        ("junk\n\na,b\n1,x\n", {"header": 1}),
        ("junk\n\na,b\n1,x\n", {"skiprows": 2}),
        ("a,b\nkg,m\n1,x\n2,y\n3,z\n", {"skiprows": [1, 3]}),
        ("a,b,c\n1,x,2\n", {"usecols": ["c", "a"]}),
        ("a,b,c\n1,x,2\n", {"usecols": [1]}),
        ("a,b\n1,x\n2,y\nbad,row,here\n", {"nrows": 2}),
        ("a,b\n1,x\n2,y\nTotal\n", {"skipfooter": 1, "engine": "python"}),
        ('# about\na,b\n1,x# why\n2,"#y"\n', {"comment": "#"}),
        ("a,b\n1,'x,y'\n", {"quotechar": "'"}),
        ('a,b\n1,"x\n', {"quoting": 3}),
        ('a,b\n1,"x\\"y"\n', {"escapechar": "\\"}),
        ('a  b\n 1 \t"x y"\n', {"sep": r"\s+"}),
        ("a::b\n1::x\n", {"sep": "::", "engine": "python"}),
        ("a,b\n1,?\n2,x\n", {"na_values": "?"}),
        ("a,b\n?,?\n2,x\n", {"na_values": {"a": ["?"]}}),
        ("a,b\n1,\n2,x\n", {"keep_default_na": False}),
        ("a,b\n1,\n2,x\n", {"na_filter": False}),
        ("a,b\n1,yes\n2,no\n", {"true_values": ["yes"], "false_values": ["no"]}),
        ("a,b\n1,x\n2,y,z\n3,w\n", {"on_bad_lines": "skip"}),
        ("a,b\n1,x\n\n2,y\n", {"skip_blank_lines": False}),
        ("a,b\n1,x\n,\n2,y\n", {"skip_blank_lines": False}),
        ("a,b\n1,x \r y\n2,z\n", {"lineterminator": "\n"}),
        ('a,b\nc\r1,x\ny\r2,"z\n"\r', {"lineterminator": "\r"}),
        ('1,"two\nlines"\n2,y\n', {"skiprows": 1, "header": None}),
        ("a,b\n-999.0,-999\n0.5,1\n", {"na_values": [-999]}),
        ("a,b\n?,?\nx,y\n", {"na_values": {1: ["?"]}}),
        ("a,,b\n1,,x\n", {"usecols": [0, 1]}),
        ("a,b\n1,  x\n2, y \n", {"skipinitialspace": True}),
    ],
)
def test_options_act_as_in_pandas(load, content, options):
    pd = pytest.importorskip("pandas")
    theirs = {"names" if name == "column_names" else name: v for name, v in options.items()}
    frame = pd.read_csv(io.StringIO(content), **theirs).rename(columns=str)
    expected = frame.astype(object).where(frame.notna(), None).to_dict("records")
    assert load.rows("t.csv", content, **options) == expected


def test_an_index_column_comes_last(load):
    assert (
        repr(load.rows("t.csv", ",a\n0,x\n", index_col=0)) == "[{'a': 'x', '__index_level_0__': 0}]"
    )
    assert list(load.table("t.csv", CLEAN, index_col="sku").features) == ["note", "price", "sku"]
    assert load.rows("t.csv", CLEAN, index_col=False) == ROWS


def test_a_title_that_cannot_be_told_from_a_header_gives_a_warning(load):
    with pytest.warns(MaponceWarning, match="line 1: .*unnamed.*skiprows="):
        assert len(load.table("t.csv", "Words,,\na,b,c\nd,e,f\n")) == 2


def test_options_are_never_ignored(load):
    with pytest.raises(UnsupportedError, match="converters"):
        load.table("t.csv", CLEAN, converters={"sku": str})
    with pytest.raises(ValueError, match="no option 'seperator'"):
        load.table("t.csv", CLEAN, seperator=";")


def test_features_decide_how_text_is_read(load):
    features = {
        "label": ClassLabel(names=["None", "some"]),
        "zip": Value("string"),
        "n": Value("int8"),
        "ok": Value("bool"),
        "ids": List(Value("int32")),
    }
    content = 'n,zip,label,ok,ids\n007,1.50,None,1,"[1, 2]"\n2.0,NA,some,0,\n'
    assert load.rows("t.csv", content, features=features) == [
        {"label": 0, "zip": "1.50", "n": 7, "ok": True, "ids": [1, 2]},
        {"label": 1, "zip": "NA", "n": 2, "ok": False, "ids": None},
    ]
    with pytest.raises(DatasetGenerationError, match="line 5: the column 'n' has '300'"):
        load.table("t.csv", content + "\n300,a,some,0,\n", features=features)


def test_a_file_with_no_rows_keeps_its_columns(load):
    with pytest.warns(MaponceWarning, match="no rows"):
        table = load.table("t.csv", "a,b\n")
    assert (list(table.features), len(table)) == (["a", "b"], 0)


@given(st.text(',,"""\n\n\r aé\0', max_size=24), st.integers(1, 3), st.sampled_from(['"', None]))
def test_pyarrow_takes_only_what_it_splits_as_python_does(text, width, quote):
    dialect = Dialect(",", quote, True, None, False, None)
    if (columns := parse_grid(text.encode(), dialect, width)) is not None:
        lines = map(bytes.decode, text.encode().splitlines(keepends=True))
        expected = [record.cells for record in dialect.records(lines) if not record.blank]
        assert [
            list(row) for row in zip(*(c.to_pylist() for c in columns), strict=True)
        ] == expected


CELLS = st.one_of(
    st.sampled_from(["", "NA", "1", "-2", "007", "2.5", "True", str(2**63), "x" * 80]),
    st.text(',"\n\r aé', max_size=6),
)


@given(st.lists(st.tuples(st.integers(0, 9), CELLS, CELLS), min_size=1, max_size=30))
def test_rows_do_not_depend_on_where_blocks_are_cut(load, monkeypatch, rows):
    csv.writer(text := io.StringIO()).writerows([("n", "a", "b"), *rows])
    with monkeypatch.context() as patch:
        whole = load.parse("t.csv", text.getvalue())
        patch.setattr("maponce._io.read.lines.BLOCK_BYTES", 24)
        cut = load.parse("t.csv", text.getvalue())
    assert repr(cut) == repr(whole)
    assert [row["n"] for row in whole[1]] == [row[0] for row in rows]


@given(st.lists(st.lists(st.text(',"" \n\ra', max_size=8), min_size=2, max_size=3), max_size=4))
def test_well_formed_records_are_split_unchanged(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    lines = io.StringIO(text.getvalue(), newline="")
    records = Dialect(",", '"', True, None, False, None).records(lines)
    assert [record.cells for record in records] == rows


NUMBER_LIKE = st.one_of(
    st.text("0019-+.,eE", max_size=7),
    st.integers(-(2**64), 2**64).map(str),
    st.floats().map(str),
    st.sampled_from(["", "0", "-0", "1e5", "0e1234", "1e-1234", "2,5"]),
)


@settings(max_examples=600)
@given(st.lists(NUMBER_LIKE, min_size=1, max_size=3), st.sampled_from([None, ","]), st.booleans())
def test_the_quick_way_to_numbers_agrees_with_the_patterns(cells, decimal, is_float):
    spelling, raw = Spelling("a", 0, CsvOptions(decimal=decimal)), infer(["x", *cells]).array[1:]
    known = Value("float64") if is_float else NULL
    if quick := spelling.parse_common(spelling.text(raw), known):
        array, feature = spelling.parse(spelling.bare(raw), known)
        assert (repr(quick[0].to_pylist()), quick[1]) == (repr(array.to_pylist()), feature)


def test_the_row_names_of_write_table(load):
    content = '"x" "y"\n"a" 1 "p"\n"b" NA NA\n'
    with pytest.warns(MaponceWarning, match="index_col=0"):
        rows = load.rows("t.csv", content, sep=" ")
    assert rows == [
        {"Unnamed: 0": "a", "x": 1, "y": "p"},
        {"Unnamed: 0": "b", "x": None, "y": None},
    ]


def test_names_for_the_chosen_columns_alone(load):
    assert load.rows("t.csv", "1,2,3\n", usecols=[0, 2], names=["a", "c"]) == [{"a": 1, "c": 3}]
