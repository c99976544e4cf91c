import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maponce._io.files import problems
from maponce.exceptions import DatasetGenerationError

TEXT = "".join(f"line {n}\n" for n in range(500))


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("./a.txt")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "gzip in two members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": lambda data: zipped({"a.txt": data}),
    "tar": tarred,
}


@given(
    st.text("ab é猫😀\n\n\r\x0c\u2028", max_size=60),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.integers(1, 20),
)
def test_rows_are_those_of_python_wherever_blocks_are_cut(load, monkeypatch, text, encoding, size):
    monkeypatch.setattr("maponce._io.read.lines.BLOCK_BYTES", size)
    lines = io.StringIO(text, newline=None).readlines()
    whole = "".join(lines)

    def rows(**options):
        return [row["text"] for row in load.parse("t.txt", text.encode(encoding), **options)[1]]

    assert rows() == [line.removesuffix("\n") for line in lines]
    assert rows(keep_linebreaks=True) == lines
    assert rows(sample_by="paragraph") == list(filter(None, whole.split("\n\n")))
    assert rows(sample_by="document") == [whole]


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_compression_is_known_by_content_and_checked(load, pack):
    packed = pack(TEXT.encode())
    assert load.column("t.txt", packed) == repr(TEXT.splitlines())
    with pytest.raises(DatasetGenerationError, match=r"t\.txt: .*cut short"):
        load.table("t.txt", packed[: len(packed) * 3 // 4])


def test_an_archive_gives_its_data_files_in_order(load):
    members = {"b.csv": "n\n2.5\n", "a.csv": "n\n1\n", "LICENSE": "x", "__MACOSX/a.csv": "x"}
    assert load.column("t.csv.zip", zipped(members)) == "[1.0, 2.5]"


def test_encodings(load, small_blocks):
    content = (TEXT + "café").encode("cp1252")
    with pytest.raises(DatasetGenerationError, match=r"t\.txt, line 501: .*encoding="):
        load.table("t.txt", content)
    assert load.rows("t.txt", content, encoding="cp1252")[-1] == {"text": "café"}
    assert load.rows("t.txt", content, encoding_errors="replace")[-1] == {"text": "caf\ufffd"}


def test_a_line_over_the_limit_is_refused(load, small_blocks, monkeypatch):
    monkeypatch.setattr(problems, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(DatasetGenerationError, match="line 501: this line is over the limit"):
        load.table("t.txt", TEXT + "x" * 2000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (zipped({"xl/workbook.xml": "<workbook/>"}), "Excel workbook"),
    ],
    ids=["pointer", "workbook"],
)
def test_files_that_only_look_like_data(load, content, message):
    with pytest.raises(DatasetGenerationError, match=message):
        load.table("t.csv", content)


def test_a_zero_byte_does_not_make_a_file_utf_16(load):
    assert load.rows("t.txt", "a\0bcdefg\n") == [{"text": "a\0bcdefg"}]


def test_a_bad_byte_in_a_wide_encoding_is_placed_on_its_line(load):
    content = b"\xfe\xff" + ("line\n" * 9).encode("utf-16-be") + b"\xdc\0\0a"
    with pytest.raises(DatasetGenerationError, match="line 10: "):
        load.table("t.txt", content)
